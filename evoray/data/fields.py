"""Answers with several fields: columns that are joined into one JSON object, and the labels that a field may have."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from evoray.data.cells import Table, cell, folded, items_in, structure_in
from evoray.data.columns import are_labels

MOST_FIELDS = 40
"""Objects with more distinct keys than this are maps, whose keys are data and not a schema."""


def joined_name(inputs: Sequence[str]) -> str:
    """The name of the column that holds the joined answer."""
    return "JSON answer" if "answer" in map(folded, inputs) else "answer"


def join(rows: Table, columns: Mapping[str, str], target: str) -> None:
    """Write a JSON object into each row's `target`, in place. `columns` has the column of each of its keys."""
    values = {key: _typed([row.get(column, "") for row in rows]) for key, column in columns.items()}
    for place, row in enumerate(rows):
        answer = {key: column[place] for key, column in values.items()}
        row[target] = json.dumps(answer, ensure_ascii=False) if any(map(row.get, columns.values())) else ""


def fields_of(answers: Sequence[str], inputs: Sequence[str]) -> dict[str, list[str]]:
    """Where all answers are JSON objects, each key with its labels. A field of free text or of lists has none."""
    objects = [each for each in map(structure_in, answers) if isinstance(each, dict)]
    keys = dict.fromkeys(key for each in objects for key in each)
    if len(objects) < len(answers) or len(keys) > MOST_FIELDS:
        return {}
    return {key: [] if key in inputs else _labels([each.get(key) for each in objects]) for key in keys}


def label_of(value: Any) -> str:
    """A field's value as a label."""
    return cell(value) or "null"


def _labels(values: Sequence[Any]) -> list[str]:
    known = [cell(value) for value in values if cell(value)]
    if any(isinstance(value, list | dict) for value in values) or not are_labels(known):
        return []
    return sorted({folded(label): label for label in map(label_of, reversed(values))}.values())


def _typed(cells: Sequence[str]) -> list[Any]:
    """A column's values as numbers, booleans, lists or objects if all of them parse, and otherwise as text."""
    try:
        values = [_parsed(text) if text else None for text in cells]
    except (ValueError, RecursionError):
        return [text or None for text in cells]
    has_lists = any(isinstance(value, list) for value in values)
    return [[] if value is None and has_lists else value for value in values]


def _parsed(text: str) -> Any:
    if text in ("True", "False", "TRUE", "FALSE"):
        return text[0] == "T"
    if structure_in(text) is None and (items := items_in(text)) is not None:
        return items
    value = json.loads(text)
    if not isinstance(value, list | dict) and json.dumps(value, allow_nan=False) != text:
        raise ValueError("As a number, a price such as 10.50 or a version such as 3.10 would lose a digit.")
    return value
