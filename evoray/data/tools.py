"""Rows whose true answers are tool calls."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from evoray.data.cells import Table, structure_in
from evoray.data.chats import calls_in
from evoray.errors import InputError
from evoray.formatting import listed, shortened
from evoray.search.candidates import digest
from evoray.spec.schemas import checked_tools

Tools = Sequence[Mapping[str, Any]]
CALL = re.compile(r'"(?:tool_calls|function_call)": [\[{][^\]}]')
COLUMNS = ("tools", "functions")
"""Where the rows of OpenAI's fine-tuning files have their tools, now and in the older format."""


def take_tools(rows: Table, given: Tools) -> Tools:
    """Remove the rows' own tools, and return them unless others are `given`. Chats without a call have none."""
    if not (given or any(CALL.search(row.get("messages", "")) for row in rows)):
        return ()
    texts = dict.fromkeys(row.pop(column, "") for row in rows for column in COLUMNS)
    own = list({digest(tools): tools for tools in map(structure_in, reversed(texts)) if tools}.values())
    if given or not own:
        return given
    if len(own) > 1:
        raise InputError("The rows offer different tools. Give all of them with tools=FILE, and every row gets those.")
    try:
        return checked_tools(own[0])
    except ValueError as error:
        raise InputError(f"The tools of the rows: {error}.") from None


def list_calls(rows: Table, target: str, tools: Tools) -> None:
    """Write each true answer as a list of calls, in place."""
    names = [each["function"]["name"] for each in tools]
    for row in (row for row in rows if row.get(target)):
        if (calls := calls_in(row[target])) is None:
            expected = '[{"name": "lookup", "arguments": {"id": 7}}], or [] for none'
            raise InputError(f"{target!r} has {shortened(row[target], 80)!r}. Expected tool calls, as in {expected}.")
        if unknown := [each["name"] for each in calls if each["name"] not in names]:
            raise InputError(f"{target!r} has a call of {unknown[0]!r}, and the tools are {listed(names)}.")
        row[target] = json.dumps(calls, ensure_ascii=False)
