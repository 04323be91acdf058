"""Tool calls as answers, and which description is to blame for a wrong one."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evoray.backends.chat import Reply
from evoray.prompts.schemas import name_of_tool
from evoray.search.outcomes import Outcome

Calls = Sequence[Mapping[str, Any]]


def as_calls(reply: Reply) -> Reply:
    """Only real calls count, since a program would not run one that the model has merely written out."""
    calls = [{"name": each["name"], "arguments": each["arguments"]} for each in reply.calls]
    return replace(reply, text="" if reply.cut_off else json.dumps(calls, ensure_ascii=False))


def with_blame(outcome: Outcome, said: Calls, expected: Calls) -> Outcome:
    ours, theirs = ({each["name"]: each["arguments"] for each in calls} for calls in (said, expected))
    remarks = {name_of_tool(name): "This tool should have been called." for name in theirs if name not in ours}
    for name, arguments in ours.items():
        if name not in theirs:
            remarks[name_of_tool(name)] = "This tool should not have been called."
        elif isinstance(arguments, dict) and isinstance(true := theirs[name], dict):
            wrong = (key for key in arguments | true if arguments.get(key) != true.get(key))
            remarks |= {name_of_tool(name, key): "This argument is wrong." for key in wrong}
    tools = [" + ".join(sorted(each)) or "no call" for each in (theirs, ours)]
    return replace(outcome, remarks={} if outcome.values["accuracy"] else remarks, fields={"tool": tools})
