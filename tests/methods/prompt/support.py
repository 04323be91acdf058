"""A mock model for which the prompt matters, so that there is a front to find."""

import json
import zlib

from tests.support import TEAMS, is_operator, last_turn, tickets

TRUTH = {row["ticket"]: row["team"] for rows in tickets().splits.values() for row in rows}


def chance(*values):
    return zlib.crc32(json.dumps(values).encode()) / 2**32


def billed(body, text):
    """A token for each word."""
    read = sum(len(turn["content"].split()) for turn in body["messages"])
    usage = {"prompt_tokens": read, "completion_tokens": len(text.split())}
    return 200, {"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": usage}


def tokens_of(body):
    return sum(world(body)[1]["usage"].values())


def asked_ticket(prompt):
    return max((ticket for ticket in TRUTH if ticket in prompt), key=prompt.rindex, default=None)


def world(body):
    """Each ticket has a difficulty. Examples help a little, and the word "carefully" a lot."""
    prompt, luck = last_turn(body), chance(body["messages"], body.get("seed"))
    if is_operator(body):
        return billed(body, f"Route it {'carefully ' * (luck < 0.3)}in way {int(luck * 1e4)}.")
    if not (ticket := asked_ticket(prompt)):
        return billed(body, "OK")
    skill = 0.3 + 0.4 * ("carefully" in prompt) + 0.03 * prompt.count("Team: ")
    right = 0.8 * chance(ticket) + 0.2 * luck < skill
    return billed(body, f"{TRUTH[ticket].title()}." if right else TEAMS[TEAMS.index(TRUTH[ticket]) - 1])


def spec_of(endpoint, **overrides):
    endpoint.answer = world
    defaults = {"method": "prompt", "objectives": None, "data.limit": {"validation": 80, "test": 40}, "population": 6}
    return endpoint.spec(**defaults | overrides)
