"""Reading tables as they are stored: rows of text, by split."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import charset_normalizer
import clevercsv

from evoray import recipes
from evoray.errors import InputError
from evoray.spec.common import local_path

Table = list[dict[str, str]]

SPLIT_NAMES = {"train": "train", "validation": "validation", "valid": "validation", "val": "validation"}
SPLIT_NAMES |= {"dev": "validation", "test": "test"}
LARGEST_CELL = 10_000_000
STRAY_QUOTE = re.compile(r'(?m)(?:^|\t)"(?!(?:[^"\t\n]|"")*"(?:\t|\r?$))')


def read_tables(source: str) -> dict[str, Table]:
    """A single file is the train split."""
    shipped = source.startswith("recipe:")
    path = recipes.FOLDER / source.removeprefix("recipe:") if shipped else local_path(source)
    if path.is_file():
        return {"train": _read_file(path)}
    if path.is_dir():
        return _read_folder(path)
    if re.fullmatch(r"\w[\w.-]*/[\w.-]+(:[\w.-]+)?", source) and not (path.suffix in READERS or path.parent.exists()):
        return _read_hub(source)
    raise InputError(f"data.path: there is no file or folder {path.absolute()}. A hub id has the form owner/name.")


def _read_folder(folder: Path) -> dict[str, Table]:
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        split = SPLIT_NAMES.get(path.stem.lower())
        if split and path.suffix.lower() in READERS and files.setdefault(split, path) != path:
            raise InputError(f"data.path: {files[split]} and {path.name} are both the {split} split. Keep one.")
    if "train" not in files:
        found = ", ".join(sorted(path.name for path in folder.iterdir())[:10]) or "nothing"
        raise InputError(f"data.path: {folder} has no train file ({', '.join(READERS)}). It holds {found}.")
    return {split: _read_file(path) for split, path in files.items()}


def _read_file(path: Path) -> Table:
    if path.suffix.lower() not in READERS:
        raise InputError(f"data.path: cannot read {path.name}. Expected one of {', '.join(READERS)}.")
    try:
        table = _table(READERS[path.suffix.lower()](path))
    except (OSError, ValueError, csv.Error) as error:
        raise InputError(f"data.path: cannot read {path}: {error}") from error
    if not table:
        raise InputError(f"data.path: {path} has no rows.")
    return table


def _read_hub(source: str) -> dict[str, Table]:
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
    return {SPLIT_NAMES[name]: table_of(rows) for name, rows in splits.items() if name in SPLIT_NAMES}


def table_of(rows: Any) -> Table:
    """A hub data set with its label names. A label of -1 means that there is none."""
    names = {column: dict(enumerate(kind.names)) for column, kind in rows.features.items() if hasattr(kind, "names")}
    return _table(row | {column: names[column].get(row[column]) for column in names} for row in rows.to_list())


def _table(records: Iterable[Any]) -> Table:
    table = []
    for number, record in enumerate(records, start=1):
        if not isinstance(record, Mapping):
            raise ValueError(f"expected an object for each row, but row {number} is a {type(record).__name__}")
        table.append({column.strip(): _cell(value) for column, value in record.items()})
    return table


def _cell(value: object) -> str:
    if value is None or value != value:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    # Half an emoji, which JSON can hold, is no valid text for a tokenizer.
    return text.encode(errors="replace").decode().replace("\r\n", "\n").strip()


def decoded(path: Path) -> str:
    text = charset_normalizer.from_path(path).best()
    if text is None:
        raise ValueError("it is not a text file")
    return str(text)


def _delimited(path: Path) -> Iterable[dict[str, str]]:
    # Fixed-width exports pad their cells with NUL.
    text = decoded(path).replace("\0", "")
    dialect = clevercsv.Detector().detect(text[:20_000], delimiters=",;\t|")
    csv.field_size_limit(LARGEST_CELL)
    delimiter = (dialect and dialect.delimiter) or ","
    quote = None if delimiter == "\t" and _unquoted(text) else '"'
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, quotechar=quote, strict=True)
    lines = (cells for cells in reader if any(cell.strip() for cell in cells))
    header = next(lines, [])
    if twice := next((name for name in header if name and header.count(name) > 1), None):
        raise ValueError(f"the header names {twice!r} twice")
    for cells in lines:
        if any(cells[len(header) :]):
            raise ValueError(f"line {reader.line_num} has {len(cells)} cells, but the header has {len(header)}")
        yield {name: cell for name, cell in zip(header, cells, strict=False) if name}


def _unquoted(text: str) -> bool:
    """Most TSV files quote nothing. There, a text that begins with a quotation mark would swallow the next rows."""
    return bool(STRAY_QUOTE.search(text)) and len({line.count("\t") for line in text.split("\n") if line.strip()}) == 1


def _json_lines(path: Path) -> Iterable[Any]:
    for number, line in enumerate(io.StringIO(decoded(path), newline=None), start=1):
        try:
            if line.strip():
                yield json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {number} is not JSON ({error.msg})") from error


def _json(path: Path) -> Iterable[Any]:
    records = json.loads(path.read_bytes())
    if not isinstance(records, list):
        raise ValueError("expected a list of objects")
    return records


def _parquet(path: Path) -> Iterable[Any]:
    import pyarrow.parquet

    return pyarrow.parquet.read_table(path).to_pylist()


READERS: dict[str, Callable[[Path], Iterable[Any]]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".jsonl": _json_lines,
    ".json": _json,
    ".parquet": _parquet,
}
