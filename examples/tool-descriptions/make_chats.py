"""Write chats.jsonl. Praise needs no tool, and a complaint needs the one that the hotel's policy names."""

import csv
import json
from pathlib import Path

TOOLS = {"move": "change_room", "refund": "refund", "apologise": "apologise"}


def chat(row: dict[str, str]) -> dict:
    reply: dict = {"role": "assistant", "content": "Thank you!"}
    if tool := TOOLS.get(row["action"]):
        function = {"name": tool, "arguments": json.dumps({"topic": row["topic"]})}
        reply = {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}
    opening = {"role": "system", "content": "You handle the comments of hotel guests."}
    return {"messages": [opening, {"role": "user", "content": row["comment"]}, reply]}


with Path("../data/actions.csv").open(encoding="utf-8") as file:
    Path("chats.jsonl").write_text("".join(f"{json.dumps(chat(row))}\n" for row in csv.DictReader(file)))
