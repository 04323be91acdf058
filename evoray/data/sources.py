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
from evoray.data.formats import READERS, SPLIT_NAMES, Stored, check_size
from evoray.errors import InputError
from evoray.spec.common import Data, local_path
from evoray.words import listed

SAMPLE = 50_000
"""The rows of a table that are kept where every split has a limit, or 8 times the largest limit if that is more."""


class Source:
    def __init__(self, spec: Data, seed: int = 0) -> None:
        self.spec, self.seed = spec, seed
        self.notes: list[str] = []
        self.rows_read = 0
        self._spellings: dict[str, str] = {}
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
            return self._splits(_from_hub(source))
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

    def _sample(self, records: Iterable[Any]) -> list[tuple[int, Any]]:
        """With their numbers, in their order. Only the sample is held in memory."""
        limits, numbers, rng = self.spec.limit.model_dump().values(), count(1), random.Random(self.seed)
        numbered = ((next(numbers), record) for record in records)
        if all(limits):
            kept = sorted(heapq.nsmallest(max(SAMPLE, 8 * max(limits)), numbered, key=lambda _: rng.random()))
        else:
            kept = list(numbered)
        self.rows_read += (total := next(numbers) - 1)
        if len(kept) < total:
            self.notes.append(f"only a random {len(kept):,} of {total:,} rows are looked at, for data.limit")
        return kept

    def _row(self, numbered: tuple[int, Any]) -> dict[str, str]:
        number, record = numbered
        if not isinstance(record, Mapping):
            raise ValueError(f"expected an object for each row, but row {number} is a {type(record).__name__}")
        row = {self._spelled(column): cell(value) for column, value in record.items()}
        if len(row) < len(record):
            raise ValueError(f"row {number} has two columns whose names differ only in case or spaces")
        return row

    def _spelled(self, column: str) -> str:
        """As it was first met, in any row or split."""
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
        raise InputError(f"data.path: {source} is no file or folder, and the hub did not give it: {cause}") from error
    if "train" not in splits:
        raise InputError(f"data.path: {source} has no train split. It has {', '.join(splits)}.")
    return {name: _with_label_names(rows) for name, rows in splits.items()}


def _with_label_names(rows: Any) -> Iterator[dict[str, Any]]:
    """A label of -1 means that there is none."""
    names = {column: dict(enumerate(kind.names)) for column, kind in rows.features.items() if hasattr(kind, "names")}
    for batch in rows.with_format("arrow").iter(batch_size=4096):
        yield from (row | {column: names[column].get(row[column]) for column in names} for row in batch.to_pylist())
