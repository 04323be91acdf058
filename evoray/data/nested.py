"""The fields within a cell, which a dotted path names."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evoray.data.cells import Table, cell, folded, structure_in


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


def _field_at(value: Any, steps: Sequence[str]) -> Any:
    for step in steps:
        try:
            value = value[int(step)] if isinstance(value, list) else value[step]
        except (LookupError, TypeError, ValueError):
            return None
    return value
