"""Formatting counts, names and values for messages."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

Say = Callable[[str], None]
"""Shows the user one line."""


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def tally(counts: Mapping[str, int]) -> str:
    """Write counts as `3 duplicate, 1 empty`, the largest first."""
    return ", ".join(f"{count} {reason}" for reason, count in Counter(counts).most_common())


def listed(names: Sequence[str], most: int = 12, longest: int = 40) -> str:
    shown = ", ".join(repr(name if len(name) <= longest else f"{name[:longest]}...") for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def number(name: str, value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.{0 if name == 'length' else 1 if name == 'perplexity' else 3}f}"


def dollars(amount: float) -> str:
    """Write an amount with at least two significant digits."""
    return f"${amount:,.{max(2, 1 - math.floor(math.log10(amount))) if amount > 0 else 2}f}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s"


def generation_title(number: int, last: float) -> str:
    """A search that runs until its budget is spent has no last generation to name."""
    return f"generation {number}/{last}" if last < math.inf else f"generation {number}"


def shortened(text: str, most: int = 600) -> str:
    """Shorten a text to its start and its end, where a worked answer has its result."""
    return text if len(text) <= most else f"{text[: most // 2]} ... {text[-most // 2 :]}"
