"""Splitting text in any script into words. In a script without spaces, each character counts as a word."""

from functools import cache
from typing import Any

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
CHARACTER = rf"{UNSPACED}\p{{M}}*"
WORD = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*"


def spaced(text: str) -> str:
    """The text with a space on both sides of each character of a script that has none."""
    return text if text.isascii() else _compiled(CHARACTER).sub(r" \g<0> ", text)


def words_of(text: str) -> list[str]:
    """The words in lower case, without punctuation."""
    return _compiled(WORD).findall(spaced(text.lower()))


def word_count(text: str) -> float:
    """About how many words a text has, where two characters of a script without spaces count as one."""
    return len(spaced(text).split()) - len(_compiled(CHARACTER).findall(text)) / 2


@cache
def _compiled(pattern: str) -> Any:
    """The library is imported late, so that an export reads plain replies with Python alone."""
    import regex

    return regex.compile(pattern)
