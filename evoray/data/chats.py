"""Cells that hold a chat, and the tool calls in its turns."""

import json
from collections.abc import Sequence
from typing import Any

from evoray.data.cells import Table, answer_in, cell, folded, structure_in
from evoray.errors import InputError

ANSWER = "answer"
"""The column that a chat's last reply is moved to."""
ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}
ROLES |= {"function_call": "assistant", "function": "tool", "observation": "tool"}
CONTENTS = ("content", "value", "parts", "tool_calls", "function_call")


def unfold_chats(rows: Table, target_names: Sequence[str], for_calls: bool = False) -> str:
    """Convert each chat to plain text. Remove and return the system message that all chats share.

    A chat's last reply becomes the column `answer`, unless another column has one of the `target_names`. It then stays
    in the chat, unless most last replies are among that column's answers and would leak them. `for_calls`, a chat
    ends at the first tool call after the user's last message.
    """
    first, system = rows[0] if rows else {}, ""
    columns = [column for column in first if _turns_in(first[column])]
    targets = [name for name in first if folded(name) in map(folded, target_names)]
    targets = [name for name in targets if name.partition(".")[0] not in columns]
    for column in columns:
        chats = [_turns_in(row.get(column, "")) for row in rows]
        if odd := [number for number, chat in enumerate(chats, start=1) if not chat and rows[number - 1].get(column)]:
            raise InputError(f"{column!r} holds chats, but not in row {odd[0]}. Expected a list of role and content.")
        chats = list(map(_up_to_the_call, chats)) if for_calls and not targets else chats
        openings = {chat[0] for chat in chats if chat}
        if len(openings) == 1 and (opening := openings.pop())[0] == "system":
            system, chats = opening[1], [chat[1:] for chat in chats]
        replies = [_answer(chat[-1][1]) if chat and chat[-1][0] == "assistant" else None for chat in chats]
        answers = {folded(row.get(name, "")) for row in rows for name in targets}
        leaks = sum(folded(reply) in answers for reply in replies if reply) > len(rows) / 2
        is_answer = not targets and len(columns) == 1
        for row, chat, reply in zip(rows, chats, replies, strict=True):
            if is_answer:
                row[ANSWER] = reply or ""
            if reply is not None and len(columns) == 1 and (is_answer or leaks):
                chat.pop()
            row[column] = chat[0][1] if len(chat) == 1 else "\n".join(f"{role.title()}: {text}" for role, text in chat)
        if is_answer and for_calls:
            for row in (row for row in rows if row[ANSWER] and not is_calls(structure_in(row[ANSWER]))):
                row[ANSWER] = "[]"
        elif is_answer:
            _unwrap_single_calls(rows)
    return "\n".join(filter(None, [system, _shared_tools(rows) if columns else ""]))


def is_calls(value: Any) -> bool:
    """Whether a JSON value is a tool call, or a list of them."""
    calls = value if isinstance(value, list) and value else [value]
    return all(isinstance(call, dict) and call.keys() == {"name", "arguments"} for call in calls)


def calls_in(text: str) -> list[dict[str, Any]] | None:
    """The tool calls in a cell, each as its name and arguments, or None if it holds something else."""
    calls = structure_in(text)
    given = calls if isinstance(calls, list) else [calls]
    found = [_call(each) for each in given if isinstance(each, dict)]
    return found if len(found) == len(given) and all(isinstance(each["name"], str) for each in found) else None


def _up_to_the_call(chat: list[tuple[str, str]]) -> list[tuple[str, str]]:
    asked = max((place for place, (role, _) in enumerate(chat) if role == "user"), default=0)
    calls = (n for n, (role, text) in enumerate(chat) if role == "assistant" and is_calls(structure_in(_answer(text))))
    return chat[: next((place for place in calls if place > asked), len(chat)) + 1]


def _answer(reply: str) -> str:
    """The true answer in a last reply. Any text that introduces a tool call is dropped."""
    last = reply.rpartition("\n")[2]
    return last if is_calls(structure_in(last)) else answer_in(reply)


def _unwrap_single_calls(rows: Table) -> None:
    """Where each answer is one call, it becomes an object, whose name and arguments are then scored as fields."""
    calls = [structure_in(row[ANSWER]) for row in rows if row[ANSWER]]
    if all(isinstance(each, list) and len(each) == 1 and is_calls(each) for each in calls):
        for row in rows:
            row[ANSWER] = row[ANSWER][1:-1]


def _shared_tools(rows: Table) -> str:
    """Remove the tools that all chats share, and return them as a line for the system message."""
    if len(tools := {row.get("tools", "") for row in rows}) > 1 or not structure_in(schemas := tools.pop()):
        return ""
    for row in rows:
        del row["tools"]
    return f"Tools: {schemas}"


def _turns_in(text: str) -> list[tuple[str, str]]:
    """Each turn's role and text for a chat in OpenAI's or ShareGPT's layout, and none for any other cell."""
    messages, turns = structure_in(text), []
    for message in messages if isinstance(messages, list) else ():
        role = message.get("role", message.get("from")) if isinstance(message, dict) else None
        if not isinstance(role, str) or message.keys().isdisjoint(CONTENTS):
            return []
        turns.append((ROLES.get(role.lower(), role.lower()), _text_of(message)))
    return turns


def _text_of(message: dict[str, Any]) -> str:
    """A turn's words, and then a line with its calls as JSON."""
    content = message.get("content", message.get("value", message.get("parts")))
    parts = content if isinstance(content, list) else [content]
    calls = [each for each in parts if isinstance(each, dict) and each.get("type") == "tool_use"]
    words = "\n".join(filter(None, (_words(each) for each in parts if each not in calls)))
    given = message.get("tool_calls") or message.get("function_call") or []
    calls += given if isinstance(given, list) else [given]
    if not (calls := [_call(each) for each in calls if isinstance(each, dict)]):
        return words
    return f"{words}\n{json.dumps(calls, ensure_ascii=False)}".lstrip()


def _words(part: Any) -> str:
    """The text of a part of a turn. A tool's result may be an object of its own, and an image has no text."""
    if not isinstance(part, dict) or part.keys().isdisjoint(("type", "text")):
        return cell(part)
    return cell(part.get("text", part.get("value", part.get("content"))))


def _call(call: dict[str, Any]) -> dict[str, Any]:
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = function.get("arguments", function.get("input")) or {}
    parsed = structure_in(arguments.strip()) if isinstance(arguments, str) else None
    return {"name": function.get("name"), "arguments": arguments if parsed is None else parsed}
