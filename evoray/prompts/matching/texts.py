"""The part of a reply that is its answer, and short texts compared as a reader would compare them."""

import re
import unicodedata
from collections.abc import Iterator

from evoray.data.scripts import words_of

THOUGHT = r"(?:think|thinking|reasoning)"
THOUGHT_START, THOUGHT_END = re.compile(rf"(?i)<{THOUGHT}>"), re.compile(rf"(?i)</{THOUGHT}>")
EDGES = " .!?,;:*\"'`\u201c\u201d\u3002\u3001\u300c\u300d"
LEAD_IN = re.compile(r"(?i)\A\W{0,9}(?:the )?(?:final )?answer(?: is\b|\W{0,3}:)")
MARK = re.compile(r"(?i)\banswer(?: is\b|\*{0,2}:)|\u7b54\u6848[\u662f\u4e3a:\uff1a]")
BEFORE_A_REASON = re.compile(r"[.!] |\u3002| [-\u2013\u2014] | \(|,? because ")


def without_thoughts(text: str) -> str:
    """What a reasoning model said after thinking: nothing, if it never finished. Its template may open the thought."""
    return THOUGHT_START.split(THOUGHT_END.split(text)[-1], 1)[0].strip()


def tagged(answer: str) -> str | None:
    """The text of the last `<answer>` element or `\\boxed{}`, with which a model marks its answer beyond doubt."""
    found = re.findall(r"<answer>([^<]{1,2000})</answer>|\\boxed{(?:\\text{)?([^{}]{1,200})}", answer)
    return "".join(found[-1]).strip() if found else None


def plain(answer: str) -> str:
    """Without letter case, spacing, a leading "Answer:", and the quotes and stops around it."""
    text = LEAD_IN.sub("", unicodedata.normalize("NFKC", answer))
    return " ".join(text.casefold().split()).strip(EDGES) or answer.strip()


def phrasings(answer: str, cut_off: bool = False) -> Iterator[str]:
    """The texts that a reply may mean as its answer: all of it, and what it marks or else opens with."""
    if marked := tagged(answer):
        yield marked
        return
    if not cut_off:
        yield re.sub(r"\A```\w{0,20}\n", "", answer)
    line, newline, _ = MARK.split(answer)[0 if cut_off else -1].lstrip(" *:\n").partition("\n")
    if newline or not cut_off:
        yield line
    if reason := BEFORE_A_REASON.search(line):
        yield line[: reason.start()]


def holds_words(text: str, part: str) -> bool:
    return bool(words := words_of(part)) and f" {' '.join(words)} " in f" {' '.join(words_of(text))} "
