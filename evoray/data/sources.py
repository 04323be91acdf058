"""Tables of text by split, from a file, a folder or the hub."""

import heapq
import random
import re
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from itertools import count
from pathlib import Path
from typing import Any

from evoray import recipes
from evoray.data.cells import Table, cell, folded
from evoray.data.chats import unfold_chats
from evoray.data.columns import TARGET_NAMES, columns_of
from evoray.data.formats import READERS, SPLIT_NAMES, Stored, check_size
from evoray.data.layouts import without_offsets
from evoray.data.nested import add_paths
from evoray.data.tools import Tools, take_tools
from evoray.errors import InputError
from evoray.formatting import listed
from evoray.spec.common import Data
from evoray.spec.fields import local_path

SAMPLE = 50_000
"""How many rows are sampled where every split has a limit. It grows to 8 times the largest limit if that is more."""
SPLIT_COLUMNS = ("split", "splits", "set", "subset", "partition")
SPLIT_VALUES = SPLIT_NAMES | {"training": "train", "testing": "test"}


class Records:
    """The records of `data.path` by split as they are stored, with notes for the user on how they were read."""

    def __init__(self, spec: Data, seed: int = 0) -> None:
        self.spec, self.seed = spec, seed
        self.notes: list[str] = []
        self.rows_read = 0
        self.tables = self._read(spec.path)

    def _read(self, source: str) -> dict[str, Table]:
        shipped = source.startswith("recipe:")
        path = recipes.FOLDER / source.removeprefix("recipe:") if shipped else local_path(source)
        if path.is_file():
            return self._file(path)
        if path.is_dir():
            return {split: self._file(file)["train"] for split, file in _files_in(path).items()}
        hub_id = re.fullmatch(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?", source)
        if hub_id and not (path.suffix in READERS or path.parent.exists()):
            return self._splits(self._with_train(_from_hub(source)))
        near = get_close_matches(path.name, [each.name for each in path.parent.glob("*")], 1, 0.8)
        hint = f"Did you mean {near[0]}?" if near else "A hub id has the form owner/name."
        raise InputError(f"data.path: there is no file or folder {path.absolute()}. {hint}")

    def _file(self, path: Path) -> dict[str, Table]:
        if path.suffix.lower() not in READERS:
            raise InputError(f"data.path: cannot read {path.name}. Expected one of {', '.join(READERS)}.")
        try:
            check_size(path.stat().st_size)
            tables = self._splits(READERS[path.suffix.lower()](path, self.spec, self.notes))
        except (OSError, ValueError, LookupError, SyntaxError, RecursionError, zipfile.BadZipFile) as error:
            raise InputError(f"data.path: cannot read {path}: {str(error).rstrip('.')}.") from error
        if not tables["train"]:
            raise InputError(f"data.path: {path} has no rows.")
        return tables

    def _splits(self, stored: Stored) -> dict[str, Table]:
        names = {SPLIT_NAMES[folded(name)]: name for name in stored if folded(name) in SPLIT_NAMES}
        if unused := [name for name in stored if name not in names.values()]:
            self.notes.append(f"{listed(unused)} not read: the splits are train, validation and test")
        return {split: list(map(self._row, self._sample(stored[name]))) for split, name in names.items()}

    def _with_train(self, stored: Stored) -> Stored:
        """The splits, with another one used as train if that is missing. The test split is the last resort."""
        if "train" in stored:
            return stored
        names = [name for name in stored if name != "test"] or list(stored)
        names = [name for name in names if SPLIT_NAMES.get(name)] or names
        if len(names) != 1:
            raise InputError(f"data.path: {self.spec.path} has no train split. It has {listed(list(stored))}.")
        self.notes.append(f"there is no train split, so the rows of {names[0]!r} are used instead")
        return {"train" if name == names[0] else name: rows for name, rows in stored.items()}

    def _sample(self, records: Iterable[Any]) -> list[tuple[int, Any]]:
        """The records with their row numbers. With `data.limit`, only a seeded sample is kept in memory."""
        limits, numbers, rng = self.spec.limit.model_dump().values(), count(1), random.Random(self.seed)
        numbered = ((next(numbers), record) for record in records)
        size = max(SAMPLE, 8 * max(limits)) if all(limits) else 0
        kept = sorted(heapq.nsmallest(size, numbered, key=lambda _: rng.random())) if size else list(numbered)
        self.rows_read += (total := next(numbers) - 1)
        if len(kept) < total:
            self.notes.append(f"only a random {len(kept):,} of {total:,} rows are used, because of data.limit")
        return kept

    def _row(self, numbered: tuple[int, Any]) -> Any:
        return numbered[1]


class Source(Records):
    """The tables of `data.path` by split, in which every cell is a text."""

    def __init__(self, spec: Data, seed: int = 0, tools: Tools | None = None) -> None:
        """With a list of `tools`, the answers are their calls. An empty one stands for any that the rows bring."""
        self._spellings: dict[str, str] = {}
        super().__init__(spec, seed)
        self.tables = self._by_split_column(self.tables)
        rows = [row for table in self.tables.values() for row in table]
        self.titles = add_paths(rows, [*spec.inputs, *spec.targets()])
        named = [name for target in spec.targets() for name in (target, target.partition(".")[0])]
        self.tools = () if tools is None else take_tools(rows, tools)
        self.system = unfold_chats(rows, named or TARGET_NAMES, for_calls=bool(self.tools))

    def _by_split_column(self, tables: dict[str, Table]) -> dict[str, Table]:
        """Split a single table by its column of `train`, `validation` and `test`, if it has one, and drop that."""
        table, named = tables["train"], set(map(folded, [*self.spec.inputs, *self.spec.targets()]))
        for column in (each for each in columns_of(table) if len(tables) == 1 and folded(each) not in named):
            values = {value: SPLIT_VALUES.get(folded(value)) for value in {row.get(column, "") for row in table}}
            if "train" not in values.values() or len(set(filter(None, values.values()))) < 2:
                continue
            unknown = sorted(value for value, split in values.items() if not split)
            if unknown and folded(column) in SPLIT_COLUMNS:
                raise InputError(
                    f"The column {column!r} gives the splits, but has {listed(unknown)}. "
                    "Make each value train, validation or test, or give the column another name."
                )
            if not unknown:
                self.notes.append(f"the column {column!r} gives the splits")
                cut: dict[str, Table] = {"train": []}
                for row in table:
                    cut.setdefault(str(values[row.pop(column)]), []).append(row)
                return cut
        return tables

    def _row(self, numbered: tuple[int, Any]) -> dict[str, str]:
        number, record = numbered
        if not isinstance(record, Mapping):
            raise ValueError(f"expected an object for each row, but row {number} is a {type(record).__name__}")
        row = {self._spelled(column): cell(without_offsets(value)) for column, value in record.items()}
        if len(row) < len(record):
            raise ValueError(f"row {number} has two columns whose names differ only in case or spaces")
        return row

    def _spelled(self, column: str) -> str:
        """A column's name as it was first spelled in any row or split."""
        if column not in self._spellings:
            self._spellings[column] = self._spellings.setdefault(folded(column), " ".join(column.split()))
        return self._spellings[column]


def _files_in(folder: Path) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        split = SPLIT_NAMES.get(path.stem.lower())
        if split and path.suffix.lower() in READERS and files.setdefault(split, path) != path:
            raise InputError(f"data.path: {files[split]} and {path.name} are both the {split} split. Keep one.")
    if "train" not in files:
        found = ", ".join(sorted(path.name for path in folder.iterdir())[:10]) or "nothing"
        raise InputError(f"data.path: {folder} has no train file ({', '.join(READERS)}). It holds {found}.")
    return {"train": files.pop("train")} | files


def _from_hub(source: str) -> Stored:
    import datasets

    datasets.disable_progress_bars()
    name, _, subset = source.partition(":")
    try:
        splits = datasets.load_dataset(name, subset or None)
    except Exception as error:  # datasets has no common base class for its errors.
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"data.path: {source} is not a file or folder, and loading it from the hub failed: {cause}"
        ) from error
    return {name: _with_label_names(rows) for name, rows in splits.items()}


def _with_label_names(rows: Any) -> Iterator[dict[str, Any]]:
    """Replace label numbers with their names, also inside lists. A label of -1 means no label."""
    kinds = {column: getattr(kind, "feature", kind) for column, kind in rows.features.items()}
    names = {column: dict(enumerate(kind.names)) for column, kind in kinds.items() if hasattr(kind, "names")}

    def named(column: str, value: Any) -> Any:
        return list(map(names[column].get, value)) if isinstance(value, list) else names[column].get(value)

    for batch in rows.with_format("arrow").iter(batch_size=4096):
        yield from (row | {column: named(column, row[column]) for column in names} for row in batch.to_pylist())
