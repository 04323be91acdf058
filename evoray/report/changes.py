"""How one text differs from another: by whole sentences, and word by word."""

import difflib
import re
from collections import Counter

LONGEST_BY_WORD = 2000
"""A changed block with more characters than this is shown as removed and added, since a word diff is slow."""


def sentences_of(text: str) -> list[str]:
    """Each line of a text, split further where a sentence ends."""
    return [
        each.strip() for each in re.split(r"\n|(?<=[^\d\s][.!?]) +|(?<=[\u3002\uff01\uff1f])", text) if each.strip()
    ]


def sentence_changes(old: str, new: str) -> tuple[list[str], list[str]]:
    """The sentences that only the old text has, and those that only the new one has. Moving one changes nothing."""
    before, after = Counter(sentences_of(old)), Counter(sentences_of(new))
    return list((before - after).elements()), list((after - before).elements())


def edits_in_words(old: str, new: str) -> str:
    """A line for the removed sentences, and one for the added, where there are any."""
    edits = zip(("Removed", "Added"), sentence_changes(old, new), strict=True)
    return "\n".join(f"{verb}: {' '.join(sentences)}" for verb, sentences in edits if sentences)


def word_changes(old: str, new: str) -> list[tuple[str, str]]:
    """Both texts in full as segments, each with its HTML element: span, del or ins."""
    parts = []
    for kind, removed, added in _compared(re.findall(r"\n?[^\n]*", old), re.findall(r"\n?[^\n]*", new)):
        by_word = kind == "replace" and len(removed + added) <= LONGEST_BY_WORD
        words = (re.findall(r"\s*(?:\w+|\S)|\s+", each) for each in (removed, added))
        for how, before, after in _compared(*words) if by_word else [(kind, removed, added)]:
            parts += [("span", after)] if how == "equal" else [("del", before), ("ins", after)]
    return [part for part in parts if part[1]]


def _compared(old: list[str], new: list[str]) -> list[tuple[str, str, str]]:
    steps = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [(kind, "".join(old[start:end]), "".join(new[first:last])) for kind, start, end, first, last in steps]
