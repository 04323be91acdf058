"""Printing values and users' text safely in a terminal."""

import re
from typing import IO

from rich import box
from rich.console import Console
from rich.table import Table


def console(stderr: bool = False, quiet: bool = False, file: IO[str] | None = None) -> Console:
    """A console that ignores markup, so that brackets and colons in a prompt print unchanged."""
    screen = Console(file=file, stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)
    if not screen.is_terminal:
        screen.width = 120
    return screen


def plain_table(rows: list[list[str]]) -> Table:
    """A table whose first row has the headings. Each row is a label, some figures, and a text that wraps."""
    (_, *figures, text), *body = ([printable(cell) for cell in row] for row in rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("", no_wrap=True)
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column(text, overflow="fold")
    for row in body:
        table.add_row(*row)
    return table


def printable(text: str) -> str:
    """Escape control characters, which could otherwise rewrite the screen."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)
