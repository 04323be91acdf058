"""Plain text for pretraining."""

from pathlib import Path

from evoray.data.formats import encoding_of, lines_of
from evoray.data.sources import Source
from evoray.errors import InputError
from evoray.spec.common import Data, local_path
from evoray.words import listed


def read_lines(source: str) -> list[str]:
    """Of a text file, a folder's train.txt or else all its text files, or the `text` column of a table or hub set."""
    path = local_path(source)
    files = [*path.glob("train.txt")] or sorted(path.glob("*.txt"))
    if path.suffix.lower() == ".txt":
        files = [path]
    lines = [line for file in files for line in _lines(file)] if files else _text_column(source)
    lines = [line.strip() for line in lines if line.strip()]
    if not lines:
        raise InputError(f"{source} has no text.")
    return lines


def _lines(path: Path) -> list[str]:
    try:
        return list(lines_of(path, encoding_of(path)))
    except (OSError, ValueError) as error:
        cause = str(error).removesuffix(", or set data.encoding")  # A corpus has no such key.
        raise InputError(f"Cannot read {path}: {cause}.") from error


def _text_column(source: str) -> list[str]:
    try:
        table = Source(Data(path=source)).tables["train"]
    except InputError as error:
        raise InputError(
            f"A corpus is a .txt file, a table or a hub set, but {str(error).partition(': ')[2]}"
        ) from error
    if "text" not in table[0]:
        raise InputError(f"{source} has no column 'text'. Its columns are {listed(list(table[0]))}.")
    return [row.get("text", "") for row in table]
