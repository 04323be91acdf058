"""A file's records as they are stored, by split. A file without splits is the train split."""

import csv
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import chardet
import clevercsv

from evoray.data.cells import LARGEST_CELL, cell, folded
from evoray.data.header import records
from evoray.spec.common import Reading
from evoray.words import listed

Stored = Mapping[str, Iterable[Any]]

SPLIT_NAMES = {"train": "train", "validation": "validation", "valid": "validation", "val": "validation"}
SPLIT_NAMES |= {"dev": "validation", "test": "test"}
LARGEST_FILE = 2**31
"""In bytes. A workbook counts unpacked."""
DIALECT_CHARACTERS = 20_000
LIKE_ASCII = ("hz", "utf-7")
"""Encodings of which plain text with `~{` or `+` can be a valid example."""
STRAY_QUOTE = re.compile(r'(?:^|\t)"(?!(?:[^"\t]|"")*+"(?:\t|$))')


def check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise ValueError(f"it has {size / 2**30:.1f} GiB, and may have {LARGEST_FILE / 2**30:g}. Save a sample of it")


def encoding_of(path: Path) -> str:
    found = chardet.detect(path.read_bytes(), max_bytes=LARGEST_FILE, compat_names=False, exclude_encodings=LIKE_ASCII)
    if not found["encoding"]:
        raise ValueError("it does not look like text. Save it as UTF-8, or set data.encoding")
    return found["encoding"]


def lines_of(path: Path, encoding: str, skipped: int = 0) -> Iterator[str]:
    with path.open(encoding=encoding) as file:
        # Fixed-width exports pad their cells with NUL, and files that were joined have several byte-order marks.
        yield from (line.lstrip("\ufeff").replace("\0", "") for line in islice(file, skipped, None))


def _encoding(path: Path, spec: Reading, notes: list[str]) -> str:
    encoding = spec.encoding or encoding_of(path)
    if not spec.encoding and not encoding.startswith(("ascii", "utf")):
        notes.append(
            f"{path.name} is not UTF-8, and was read as {encoding}. If letters look wrong, save it as UTF-8 "
            "or set data.encoding, such as cp1252 for Western Europe and cp1250 for Central Europe"
        )
    return encoding


def _delimited(path: Path, spec: Reading, notes: list[str]) -> Stored:
    source = (path, _encoding(path, spec, notes), skipped := spec.skip_rows or 0)
    sample = "".join(islice(lines_of(*source), 200))[:DIALECT_CHARACTERS]
    dialect = clevercsv.Detector().detect(sample, delimiters=",;\t|")
    delimiter = spec.delimiter or (dialect and dialect.delimiter) or ","
    quote = None if delimiter == "\t" and _unquoted(lines_of(*source)) else '"'
    csv.field_size_limit(LARGEST_CELL)
    reader = csv.reader(lines_of(*source), delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=True)

    def numbered() -> Iterator[tuple[int, list[str]]]:
        number = skipped + 1
        try:
            for cells in reader:
                yield number, cells
                number = skipped + reader.line_num + 1
        except csv.Error as error:
            raise ValueError(f"in the row at line {number}: {error}. Check its quotation marks") from error

    return {"train": records(numbered(), spec, notes)}


def _unquoted(lines: Iterable[str]) -> bool:
    """Most TSV files quote nothing. There, a text that begins with a quotation mark would swallow the next rows."""
    table = dropwhile(lambda line: "\t" not in line and '"' not in line, lines)
    kinds = {(line.count("\t"), '"' in line and bool(STRAY_QUOTE.search(line))) for line in table if line.strip()}
    return len({tabs for tabs, _ in kinds}) == 1 and any(stray for _, stray in kinds)


def _workbook(path: Path, spec: Reading, notes: list[str]) -> Stored:
    import openpyxl
    from openpyxl.utils.escape import unescape

    def rows(sheet: Any) -> Iterator[tuple[int, list[str]]]:
        sheet.reset_dimensions()
        for number, values in islice(enumerate(sheet.values, start=1), spec.skip_rows, None):
            yield number, [unescape(cell(value)) for value in values]

    with zipfile.ZipFile(path) as archive:
        check_size(sum(each.file_size for each in archive.infolist()))
    with warnings.catch_warnings(action="ignore"):
        book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    visible = (each for each in book.worksheets if each.sheet_state == "visible" or spec.sheet)
    sheets = {each.title: each for each in visible if any(any(cells) for _, cells in rows(each))}
    chosen = [each for title, each in sheets.items() if folded(title) == folded(spec.sheet or title)]
    if len(chosen) == 1:
        return {"train": records(rows(chosen[0]), spec, notes)}
    if spec.sheet or "train" not in map(folded, sheets):
        raise ValueError(f"set data.sheet to one of the sheets that have rows: {listed(list(sheets)) or 'none has'}")
    return {title: records(rows(each), spec, notes) for title, each in sheets.items()}


def _json_lines(path: Path, spec: Reading, notes: list[str]) -> Stored:
    def parsed() -> Iterator[Any]:
        for number, line in enumerate(lines_of(path, _encoding(path, spec, notes)), start=1):
            try:
                if line.strip():
                    yield json.loads(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"line {number} is not JSON ({error.msg}). Expected one object a line") from error

    return {"train": parsed()}


def _json(path: Path, spec: Reading, notes: list[str]) -> Stored:
    """A list of objects, perhaps under a key or under the splits' names. `datasets` saves JSON Lines as .json."""
    text = "".join(lines_of(path, _encoding(path, spec, notes))).rstrip()
    value, end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
    if end < len(text):
        return _json_lines(path, spec, [])
    named = value if isinstance(value, dict) else {"train": value}
    lists = {name: each for name, each in named.items() if isinstance(each, list)}
    if "train" in map(folded, lists):
        return lists
    if len(lists) != 1:
        raise ValueError('expected a list of objects, as pandas writes with orient="records"')
    return {"train": lists.popitem()[1]}


def _parquet(path: Path, spec: Reading, notes: list[str]) -> Stored:
    import pyarrow.parquet

    batches = pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=4096)
    return {"train": (record for batch in batches for record in batch.to_pylist())}


READERS: dict[str, Callable[[Path, Reading, list[str]], Stored]] = {
    ".csv": _delimited,
    ".tsv": _delimited,
    ".txt": _delimited,
    ".xlsx": _workbook,
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".parquet": _parquet,
}
