"""Values and users' text, made fit for a terminal."""

import math
import re
from typing import IO

from rich import box
from rich.console import Console
from rich.table import Table

SCORING = {
    "labels": "The model's answer is the label that it finds likeliest.",
    "generate": "The model writes its answers.",
    None: "The scores are the pipeline's.",
}


def console(stderr: bool = False, quiet: bool = False, file: IO[str] | None = None) -> Console:
    """A console that reads no markup, so that brackets and colons in a prompt stay what they are."""
    screen = Console(file=file, stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)
    if not screen.is_terminal:
        screen.width = 120
    return screen


def plain_table(figures: list[str], text: str) -> Table:
    """A name, columns of figures, and a text that wraps."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("", no_wrap=True)
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column(text, overflow="fold")
    return table


def printable(text: str) -> str:
    """Spell out control characters, with which a text could rewrite the screen."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: f"\\x{ord(match[0]):02x}", text)


def number(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.{0 if name == 'length' else 1 if name == 'perplexity' else 3}f}"


def dollars(amount: float) -> str:
    """With two digits that say something."""
    return f"${amount:,.{max(2, 1 - math.floor(math.log10(amount))) if amount > 0 else 2}f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s"
