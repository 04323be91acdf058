"""Letting several groups take turns."""

from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import TypeVar

T = TypeVar("T")


def interleaved(groups: Iterable[Iterable[T]]) -> list[T]:
    """The first item of each group, then the second of each, and so on. Empty items are left out."""
    return list(filter(None, chain.from_iterable(zip_longest(*groups))))
