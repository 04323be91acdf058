"""The words of a text in any script. In a script without spaces, each character stands for itself."""

import regex

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_CHARACTER = regex.compile(rf"{UNSPACED}\p{{M}}*")
_WORD = regex.compile(r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*")


def spaced(text: str) -> str:
    """The text with a space on both sides of each character of a script that has none."""
    return text if text.isascii() else _CHARACTER.sub(r" \g<0> ", text)


def words_of(text: str) -> list[str]:
    """The words in lower case, without punctuation."""
    return _WORD.findall(spaced(text.lower()))


def word_count(text: str) -> float:
    """About how many words a text has, where two characters of a script without spaces count as one."""
    return len(spaced(text).split()) - len(_CHARACTER.findall(text)) / 2
