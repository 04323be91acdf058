"""Letting several groups take turns."""

from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")


def interleaved(groups: Iterable[Iterable[T]]) -> list[T]:
    """The first item of each group, then the second of each, and so on."""
    turns = (turn for group in groups for turn in enumerate(group))
    return [item for _, item in sorted(turns, key=lambda turn: turn[0])]
