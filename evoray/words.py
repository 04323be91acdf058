"""Counts and names, as they stand in a message."""

from collections import Counter
from collections.abc import Mapping, Sequence


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def tally(counts: Mapping[str, int]) -> str:
    """Counts as `3 duplicate, 1 empty`, the largest first."""
    return ", ".join(f"{count} {reason}" for reason, count in Counter(counts).most_common())


def listed(names: Sequence[str], most: int = 12) -> str:
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")
