"""Cells that hold more than a text: nested fields, which a dotted path names, and chats."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evoray.data.cells import Table, answer_in, cell, folded, structure_in
from evoray.errors import InputError

ANSWER = "answer"
"""The column that a chat's last reply is moved to."""
ROLES = {"human": "user", "gpt": "assistant", "model": "assistant", "developer": "system"}


def add_paths(rows: Table, paths: Sequence[str]) -> dict[str, str]:
    """Give the rows a column for each dotted path that leads into a cell, and return a short name for each."""
    columns = {folded(column): column for row in rows for column in row}
    names = {}
    for path in paths:
        root, *steps = path.split(".")
        if folded(path) in columns or folded(root) not in columns:
            continue
        values = [cell(_field_at(structure_in(row.get(columns[folded(root)], "")), steps)) for row in rows]
        if any(values):
            names[path] = next(step for step in reversed([root, *steps]) if not step.lstrip("-").isdigit())
            for row, value in zip(rows, values, strict=True):
                row[path] = value
    short = [*names.values(), *(path for path in paths if path not in names)]
    return {path: name for path, name in names.items() if short.count(name) == 1}


def paths_in(row: Mapping[str, str]) -> list[str]:
    """The dotted paths to the nested fields of a row, through the first item of each list."""

    def below(value: Any, path: str) -> Iterator[str]:
        if isinstance(value, list) and value and isinstance(value[0], dict | list):
            yield from below(value[0], f"{path}.0")
        elif isinstance(value, dict):
            for key, each in value.items():
                yield from below(each, f"{path}.{key}")
        else:
            yield path

    return [path for column, text in row.items() for path in below(structure_in(text), column) if path != column]


def unfold_chats(rows: Table, target_names: Sequence[str]) -> str:
    """Write each chat as plain text, and take out and return the system message that all chats share.

    A chat's last reply becomes the column `answer`, unless another column has one of the `target_names`. It then stays
    in the chat, except where most last replies are among that column's answers, which they would give away.
    """
    first, system = rows[0] if rows else {}, ""
    columns = [column for column in first if _turns_in(first[column])]
    targets = [name for name in first if folded(name) in map(folded, target_names)]
    targets = [name for name in targets if name.partition(".")[0] not in columns]
    for column in columns:
        chats = [_turns_in(row.get(column, "")) for row in rows]
        if odd := [number for number, chat in enumerate(chats, start=1) if not chat and rows[number - 1].get(column)]:
            raise InputError(f"{column!r} holds chats, but not in row {odd[0]}. Expected a list of role and content.")
        openings = {chat[0] for chat in chats if chat}
        if len(openings) == 1 and (opening := openings.pop())[0] == "system":
            system, chats = opening[1], [chat[1:] for chat in chats]
        replies = [answer_in(chat[-1][1]) if chat and chat[-1][0] == "assistant" else None for chat in chats]
        answers = {folded(row.get(name, "")) for row in rows for name in targets}
        leaks = sum(folded(reply) in answers for reply in replies if reply) > len(rows) / 2
        is_answer = not targets and len(columns) == 1
        for row, chat, reply in zip(rows, chats, replies, strict=True):
            if is_answer:
                row[ANSWER] = reply or ""
            if reply is not None and len(columns) == 1 and (is_answer or leaks):
                chat.pop()
            row[column] = chat[0][1] if len(chat) == 1 else "\n".join(f"{role.title()}: {text}" for role, text in chat)
    return system


def _field_at(value: Any, steps: Sequence[str]) -> Any:
    for step in steps:
        try:
            value = value[int(step)] if isinstance(value, list) else value[step]
        except (LookupError, TypeError, ValueError):
            return None
    return value


def _turns_in(text: str) -> list[tuple[str, str]]:
    """Each turn's role and text for a chat in OpenAI's or ShareGPT's layout, and none for any other cell."""
    messages, turns = structure_in(text), []
    for message in messages if isinstance(messages, list) else ():
        role = message.get("role", message.get("from")) if isinstance(message, dict) else None
        if not isinstance(role, str) or message.keys().isdisjoint(("content", "value", "tool_calls")):
            return []
        content = message.get("content", message.get("value"))
        if isinstance(content, list):
            content = "\n".join(cell(part.get("text") if isinstance(part, dict) else part) for part in content)
        turns.append((ROLES.get(role.lower(), role.lower()), cell(content)))
    return turns
