"""A file's records as they are stored, by split. A file without splits is the train split."""

import csv
import json
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import Any

import chardet
from clevercsv import Detector
from clevercsv.dialect import SimpleDialect
from clevercsv.escape import is_potential_escapechar

from evoray.data.cells import LARGEST_CELL, cell, folded
from evoray.data.header import Line, records
from evoray.data.layouts import as_records
from evoray.formatting import listed
from evoray.spec.common import Reading

Stored = Mapping[str, Iterable[Any]]

SPLIT_NAMES = {"train": "train", "validation": "validation", "valid": "validation", "val": "validation"}
SPLIT_NAMES |= {"dev": "validation", "test": "test"}
LARGEST_FILE = 2**31  # bytes, after unpacking for a workbook
DIALECT_LINES, DIALECT_CHARACTERS = 200, 20_000
"""The size of each part of the sample from which a dialect is detected."""
STANDARD = SimpleDialect(",", '"', "")
LIKE_ASCII = ("hz", "utf-7")
"""Encodings that are never guessed, because plain ASCII text with `~{` or `+` is valid in them too."""
OTHER_FORMAT = "save the table as .xlsx or .jsonl"
"""The fix that always works for a file with ambiguous quoting."""


def check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise ValueError(
            f"it has {size / 2**30:.1f} GiB, but the limit is {LARGEST_FILE / 2**30:g}. Save a sample of it"
        )


def encoding_of(path: Path) -> str:
    """The encoding that chardet finds, or UTF-8 if most letters are valid in it, so that a bad byte is an error."""
    content = path.read_bytes()
    found = chardet.detect(content, max_bytes=LARGEST_FILE, compat_names=False, exclude_encodings=LIKE_ASCII)
    if not (encoding := found["encoding"]):
        raise ValueError("it does not look like text. Save it as UTF-8, or set data.encoding")
    text = "" if encoding.startswith(("ascii", "utf")) else content.decode(errors="ignore")
    broken, valid = len(content) - len(text.encode()), len(text) - len(text.encode("ascii", "ignore"))
    return "utf-8" if 0 < broken <= valid else encoding


def lines_of(path: Path, encoding: str, skipped: int = 0) -> Iterator[str]:
    try:
        with path.open(encoding=encoding) as file:
            # Fixed-width exports pad their cells with NUL, and files that were joined have several byte-order marks.
            yield from (line.lstrip("\ufeff").replace("\0", "") for line in islice(file, skipped, None))
    except UnicodeDecodeError as error:
        marked, cut = (path.read_text(encoding, errors).split("\n") for errors in ("replace", "ignore"))
        number = 1 + len(list(takewhile(bool, map(str.__eq__, marked, cut))))
        raise ValueError(
            f"line {number} has bytes that are not valid {encoding}. Retype that line and save the file as UTF-8. "
            "A table in another encoding needs data.encoding"
        ) from error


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
    dialect = _dialect(sample := _sample(lines_of(*source)), spec.delimiter)
    if dialect.quotechar == "'":
        _check_single_quotes(lines_of(*source), dialect, skipped)
    rows = _rows(lines_of(*source), dialect, skipped)
    spaced = f"{dialect.delimiter} " in sample.partition("\n")[0]
    return {"train": records(_checked_quotes(rows, dialect, spaced), spec, notes)}


def _sample(lines: Iterator[str]) -> str:
    """The first lines, plus as many from the next double quote on, since the first quoted cell may come late."""

    def part(lines: Iterator[str]) -> str:
        taken = ""
        for line in islice(lines, DIALECT_LINES):
            taken += line
            if len(taken) > DIALECT_CHARACTERS:
                break
        return taken[:LARGEST_CELL]

    return part(lines) + part(dropwhile(lambda line: '"' not in line, lines))


def _dialect(sample: str, delimiter: str | None) -> SimpleDialect:
    """The delimiter and the quote character that CleverCSV finds, or else those of standard CSV."""
    # CleverCSV has no option to limit what it tries, so escape characters and rare quotes are hidden from it.
    # So is the single quote if the delimiter is given, which lets a user say that single quotes are text.
    rare = {each for each in set(sample) if each in "'~`" or is_potential_escapechar(each, "utf-8")}
    hidden = dict.fromkeys(map(ord, rare - set(delimiter or "'")), "_")
    found = Detector().detect(sample.translate(hidden), delimiters=delimiter or ",;\t|") or STANDARD
    delimiter = delimiter or found.delimiter or ","
    # Only TSV may have no quoting. CleverCSV also finds none in a valid CSV file with many multi-line cells.
    return SimpleDialect(delimiter, found.quotechar or ("" if delimiter == "\t" else '"'), "")


def _rows(lines: Iterable[str], dialect: SimpleDialect, skipped: int) -> Iterator[Line]:
    csv.field_size_limit(LARGEST_CELL)
    reader = csv.reader(lines, dialect.to_csv_dialect(), skipinitialspace=True, strict=True)
    number = skipped + 1
    try:
        for cells in reader:
            yield number, cells
            number = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {number}: {error}. Check that row's quotation marks, or {OTHER_FORMAT}") from error


def _checked_quotes(rows: Iterable[Line], dialect: SimpleDialect, spaced: bool) -> Iterator[Line]:
    """Reject a file in which the detected quote character joins rows into one, or splits one into several.

    `spaced` says that the file's first line has a space after its delimiters, so that rows may have one too.
    """
    delimiter, quote = dialect.delimiter or ",", dialect.quotechar
    joined, multiline, width = [], 0, 0
    for number, cells in rows:
        text = delimiter.join(cells)
        if "\n" in text:
            multiline += 1
            if _looks_like_rows(text.replace(f"{delimiter} ", delimiter) if spaced else text, delimiter, len(cells)):
                joined.append(number)
        elif quote != '"' and 0 < len(cells) < width and text.count('"') % 2:
            raise ValueError(
                f"line {number} has too few cells and an unpaired quotation mark. Put each text that has a quotation "
                f"mark or a line break in double quotes and double those inside it, or {OTHER_FORMAT}"
            )
        width = len(cells) or width
        yield number, cells
    if len(joined) > multiline / 2:
        raise ValueError(
            f"a quotation mark in line {joined[0]} is closed in a later line, and would join the rows between them. "
            f"Put its text in double quotes and double those inside it, or {OTHER_FORMAT}"
        )


def _looks_like_rows(text: str, delimiter: str, width: int) -> bool:
    """Whether most lines of a row could be rows themselves. A comma before a space or a line end is prose."""
    lines = [line.split(delimiter) for line in text.split("\n") if line]
    whole = sum(len(cells) == width > 1 and any(each[:1].strip() for each in cells[1:]) for cells in lines)
    return whole > max(1, len(lines) / 2)


def _check_single_quotes(lines: Iterable[str], dialect: SimpleDialect, skipped: int) -> None:
    """Reject ambiguous single quotes, as in 'Great', that enclose no header name, delimiter or line break."""
    delimiter, first = dialect.delimiter or ",", 0
    for number, line in enumerate(lines, start=skipped + 1):
        for each in line.split(delimiter):
            if each.lstrip().startswith("'"):
                if each.count("'") % 2 or (number == skipped + 1 and f"'{delimiter}'" in line):
                    return
                first = first or number
    if first:
        raise ValueError(
            f"line {first} has single quotes that may quote a cell or be part of its text. "
            f"If they are text, set data.delimiter. Otherwise {OTHER_FORMAT}"
        )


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
        raise ValueError(
            f"set data.sheet to one of the sheets that have rows: {listed(list(sheets)) or 'there are none'}"
        )
    return {title: records(rows(each), spec, notes) for title, each in sheets.items()}


def _json_lines(path: Path, spec: Reading, notes: list[str]) -> Stored:
    def parsed() -> Iterator[Any]:
        for number, line in enumerate(lines_of(path, _encoding(path, spec, notes)), start=1):
            try:
                if line.strip():
                    yield json.loads(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"line {number} is not JSON ({error.msg}). Expected one object a line") from error

    return {"train": as_records(parsed(), spec.columns)}


def _json(path: Path, spec: Reading, notes: list[str]) -> Stored:
    """Reads a list of objects, perhaps under a key or the splits' names, or JSON Lines, as `datasets` saves .json."""
    text = "".join(lines_of(path, _encoding(path, spec, notes))).rstrip()
    value, end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
    if end < len(text):
        return _json_lines(path, spec, [])
    named = value if isinstance(value, dict) else {"train": value}
    lists = {name: each for name, each in named.items() if isinstance(each, list)}
    # pandas names the items of its rows with orient="split".
    columns = [str(name) for name in lists.pop("columns")] if lists.keys() >= {"columns", "data"} else []
    lists = {"train": lists["data"]} if columns else lists
    if "train" in map(folded, lists):
        return {name: as_records(rows, spec.columns or columns) for name, rows in lists.items()}
    if len(lists) != 1:
        raise ValueError('expected a list of objects, as pandas writes with orient="records"')
    return {"train": as_records(lists.popitem()[1], spec.columns)}


def _parquet(path: Path, spec: Reading, notes: list[str]) -> Stored:
    import pyarrow.parquet

    batches = pyarrow.parquet.ParquetFile(path).iter_batches(batch_size=4096)
    return {"train": (record for batch in batches for record in batch.to_pylist())}


READERS: dict[str, Callable[[Path, Reading, list[str]], Stored]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt"), _delimited),
    ".xlsx": _workbook,
    **dict.fromkeys((".jsonl", ".ndjson"), _json_lines),
    ".json": _json,
    ".parquet": _parquet,
}
