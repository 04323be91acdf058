"""Locating the answer in a reply, for any kind of answer, and comparing short free texts."""

import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from types import UnionType
from typing import Any

from evoray.data.cells import without_thoughts as without_thoughts
from evoray.data.scripts import words_of
from evoray.matching.latex import last_box

FALSE_STARTS = 50
"""How many brackets that do not start valid JSON are tried. Each try may read the whole reply."""
FIELD = r"(?im)(?:^|\. )[#* ]{0,9}(?:(?:final|overall)[ _])?"
IS = r"(?: is\b| would be\b|[* ]{0,3}:)"
MARKS = (
    re.compile(rf"(?i)\bfinal answer{IS}|\\boxed{{|####(?=[ *$]{{0,9}}-?\d)(?![ *]{{0,9}}\d{{1,3}}[.)] +\S)"),
    re.compile(rf"(?i)\banswer{IS}|\u7b54 ?\u6848 ?[\u662f\u4e3a:\uff1a]"),
    re.compile(rf"{FIELD}(?:label|category|classification|rating|verdict)[* ]{{0,3}}:"),
    re.compile(rf"{FIELD}score[* ]{{0,3}}:|\b(?:rate|(?:i|i'd|would) give) it(?: an?)?\b"),
)
"""The phrases that announce an answer, most reliable first: "final answer", "the answer is", "Label:", "Score:"."""
TAGGED = re.compile(r"<answer>([^<]{1,2000})</answer>")
HEADINGS = ("question", "q", "problem")
ARTICLES = ("the", "a", "an")
RETRACTION = re.compile(r"(?i)[.!?,\n\u2014]\s{0,9}(?:no\W{1,3}wait|(?:wait|actually)\W{1,3}no(?! \w)|scratch that)\b")
LIST_START = r"[#* ]{0,9}1[.)]\**\s{1,9}\S"
BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
EDGES = " .!?,;:*\"'`\u201c\u201d\u3002\u3001\u300c\u300d"
LEAD_IN = re.compile(r"(?i)\A\W{0,9}(?:the )?(?:final )?answer(?: is\b|\W{0,3}:)")
FENCED = re.compile(r"(?s)```\w{0,20}\n(.*?)(?:```|\Z)")
EXPLANATION = re.compile(
    r"\u3002|,? because |(?:[.!] | \(| [-\u2013\u2014] (?=\S{1,30} ))(?![Oo]r\b)\W{0,3}[^\W\d](?:[^\W\d]|[' ]\w\w)"
    r"|\n[-\s*#(]{0,9}(?!Or\b)(?:[A-Z][a-z']{0,30}\**(?:[:!]|,? [a-z])|[^\W\x00-\x7f]{2})"
)
"""The start of prose after an answer. More of a formula, a query or a list would be part of the answer."""


def before_next_question(reply: str, question: str, headings: Sequence[str] = ()) -> str:
    """A reply up to where it continues with a new question of its own, as base models do after examples.

    Such a question has a usual heading or one of `headings`, and is not the `question` that was asked.
    """
    if "\n" not in reply:
        return reply
    names = "|".join(map(re.escape, (*HEADINGS, *headings)))
    found = re.search(rf"(?im)^[#*\[ ]{{0,9}}(?:{names})[*\]]{{0,2}}:[* ]*+\n?(.*)", reply)
    if not found or holds_words(question, " ".join(words_of(found[1])[:6])):
        return reply
    first = reply[: found.start()].strip()
    has_answered = marked(first) or TAGGED.search(first) or json_in(first, dict | list) or _is_bare(first)
    return first if first and has_answered else reply


def _is_bare(text: str) -> bool:
    """Whether a text is too short to be anything but an answer."""
    return len(words_of(text)) <= 4 and not text.endswith(":")


def unwrapped(reply: str, cut_off: bool = False) -> tuple[str, bool]:
    """The part of a reply that holds its answer, and whether that part is cut off.

    It is the last `<answer>` element or `\\boxed{}`, a JSON object's answer, or else all that the reply has not
    retracted. An object without an evident answer is written with a `key: value` line for each field.
    """
    tagged, box = [*TAGGED.finditer(reply)][-1:], last_box(reply)
    if box and not (tagged and tagged[0].start() > box[0]):
        return box[1], False
    if tagged:
        return tagged[0][1].strip(), False
    if re.search(r"\A\s*{|}\s*(?:```|\Z)", reply) and (fields := json_in(reply, dict, cut_off)):
        answers = [str(fields[key]) for key in fields if re.fullmatch(r"(?i)(?:final[ _]?)?answer|result", key)]
        return answers[-1] if answers else "\n".join(["{", *(f"{key}: {fields[key]}" for key in fields), "}"]), False
    return RETRACTION.split(reply)[-1].strip(), cut_off


def marked(reply: str, cut_off: bool = False, marks: Sequence[re.Pattern[str]] = MARKS) -> list[str]:
    """The passages that a reply announces as its answer, most reliable first, with the last five for each marker.

    In a reply that is cut off, only a final answer or a mark at the very start counts, since others may be revised.
    """
    found = (each for mark in marks for each in [*mark.finditer(reply)][::-1][:5])
    passages = (reply[each.end() :] for each in found if not cut_off or each.re is MARKS[0] or each.start() < 16)
    return [each.lstrip(" *:\n") for each in passages if not re.match(rf"[ *:]*\n\s*{LIST_START}", each)]


def json_in(reply: str, kind: type | UnionType, cut_off: bool = False) -> Any:
    """The last object or list of that `kind`, preferring one that begins a line, and then one that is not empty."""
    text, place, failures = unicodedata.normalize("NFC", reply), 0, 0
    found: dict[tuple[bool, bool], Any] = {(False, False): None}
    while failures < FALSE_STARTS and (bracket := re.compile(r"[{\[]").search(text, place)):
        try:
            value, place = json.JSONDecoder(strict=False).raw_decode(text, bracket.start())
        except (ValueError, RecursionError):
            value, place, failures = None, bracket.end(), failures + 1
        if isinstance(value, kind):
            found[text[bracket.start() - 1 : bracket.start()] in ("", "\n"), bool(value)] = value
        if cut_off:  # Such a reply has to open with its answer.
            return found[max(found)] if re.fullmatch(r"\s*(?:```\w*\s*)?", text[: bracket.start()]) else None
    return found[max(found)]


def plain(answer: str) -> str:
    """A text without letter case, extra spaces, a leading "Answer:" or article, and the quotes and stops around it."""
    text = LEAD_IN.sub("", unicodedata.normalize("NFKC", answer))
    text = " ".join(text.casefold().split()).strip(EDGES)
    article, _, rest = text.partition(" ")
    return rest if article in ARTICLES and rest[:2].isalnum() and len(rest) > 1 else text or answer.strip()


def phrasings(reply: str, cut_off: bool = False) -> Iterator[str]:
    """The candidate answers in a reply: what it marks or starts with, or puts in a code fence or in bold."""
    text, cut_off = unwrapped(reply, cut_off)
    passage = [*marked(text, cut_off, MARKS[:2]), text][0]
    yield from (passage[: each.start()] for each in islice(EXPLANATION.finditer(passage), 5))
    if not cut_off:
        yield from (reply, passage)
        bold = [] if re.search(r"(?:\bnot|n't|\bor)\b", passage) else BOLD.findall(passage)
        only_field = re.findall(r"\A{\n[^:\n]*: (.*)\n}\Z", passage)
        yield from (found[0] for found in (FENCED.findall(passage), bold, only_field) if len(found) == 1)


def holds_words(text: str, part: str) -> bool:
    """Whether the words of `part` appear consecutively in `text`."""
    return bool(words := words_of(part)) and f" {' '.join(words)} " in f" {' '.join(words_of(text))} "
