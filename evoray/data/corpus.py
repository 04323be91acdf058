"""Plain text for pretraining."""

from pathlib import Path

from evoray.data.formats import encoding_of, lines_of
from evoray.data.sources import Source
from evoray.errors import InputError
from evoray.formatting import listed
from evoray.spec.common import Data
from evoray.spec.fields import local_path


def read_lines(source: str) -> list[str]:
    """The lines of a text file, of a folder's train.txt or else all its text files, or of a table's `text` column."""
    path = local_path(source)
    files = [path] if path.suffix.lower() == ".txt" else [*path.glob("train.txt")] or sorted(path.glob("*.txt"))
    lines = [line for file in files for line in _lines(file)] if files else _text_column(source)
    if not (lines := [line.strip() for line in lines if line.strip()]):
        raise InputError(f"{source} has no text.")
    return lines


def _lines(path: Path) -> list[str]:
    try:
        return list(lines_of(path, encoding_of(path)))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from error


def _text_column(source: str) -> list[str]:
    try:
        table = Source(Data(path=source)).tables["train"]
    except InputError as error:
        raise InputError(f"A corpus is a .txt file, a table or a hub set.\n{error}") from error
    if "text" not in table[0]:
        raise InputError(f"{source} has no column 'text'. Its columns are {listed(list(table[0]))}.")
    return [row.get("text", "") for row in table]
