"""Carrying an edit from one version of a text to another, as a three-way merge by lines and sentences."""

import re
from difflib import SequenceMatcher
from functools import lru_cache

Hunk = tuple[int, int, tuple[str, ...]]
"""A range of the base's pieces, and the pieces that replace it."""


def merged(base: str, ours: str, theirs: str) -> str:
    """Our text with their changes to the base. If any of those conflicts with one of ours, our text stays as it is."""
    own, present = _hunks(base, ours), set(_pieces(ours))
    new = [
        (start, end, pieces)
        for start, end, pieces in _hunks(base, theirs)
        if (start, end, pieces) not in own and not (start == end and present.issuperset(pieces))
    ]
    if not new or any(
        start < other_end and other_start < end for start, end, _ in new for other_start, other_end, _ in own
    ):
        return ours
    result = _pieces(base)
    for start, end, pieces in sorted([*own, *new], key=lambda hunk: hunk[:2])[::-1]:
        result[start:end] = pieces
    return "".join(result).removesuffix("\n")


def _pieces(text: str) -> list[str]:
    return re.split(r"(?<=\n)|(?<=[.!?] )", text + "\n")[:-1]


@lru_cache(maxsize=1024)
def _hunks(base: str, text: str) -> list[Hunk]:
    hunks, new = list[Hunk](), _pieces(text)
    for kind, start, end, first, last in SequenceMatcher(None, _pieces(base), new).get_opcodes():
        if kind == "replace" and end - start == last - first:
            hunks += [(start + step, start + step + 1, (new[first + step],)) for step in range(end - start)]
        elif kind != "equal":
            hunks.append((start, end, tuple(new[first:last])))
    return hunks
