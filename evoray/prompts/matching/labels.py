"""The label that a reply gives as its answer."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice

from evoray.data.cells import cell, structure_in
from evoray.data.scripts import spaced
from evoray.prompts.matching.numbers import SCALE, is_number, number_in
from evoray.prompts.matching.texts import EDGES, tagged

# All patterns read a text as `_normal` writes it, with a space between the characters of a script that has none.
HEADING = r"(?:\w{1,30} ){0,3}\w{1,30} ?:|(?:it|this|the)(?: \w{1,30}){0,2}(?: is|'s)(?: an?| about)?"
BEFORE_A_LABEL = r"[\s#>:$(\[']{0,12}(?:- |(?:option|choice|letter) \(?)?"
OPENING = re.compile(rf"{BEFORE_A_LABEL}")
HEADED_OPENING = re.compile(rf"[\s#>]{{0,12}}(?:{HEADING}){BEFORE_A_LABEL}")
MARK = re.compile(rf"(?:\b(final )?answer(?: is\b| would be\b| ?:)|\u7b54 \u6848 [\u662f\u4e3a:]){BEFORE_A_LABEL}")
LINE_END = re.compile(r"[ .!)\]'\u3002]{0,9}(?:\n|\Z)")
REASON = re.compile(r" ?[.!,;:)\]'\u2014\u3002\u3001]| [-\u2013(]| (?:because|since|as|though|although|but)\b")
LISTING = re.compile(r"[)\]']? ?(?:[,/\u3001] ?(?:or |and )?|or |and )[(\[']?")
CONCLUSION = re.compile(r"(?:[.!\n]\s|, )(?:so|therefore|thus|hence|overall|in conclusion|i would|i'd)\b")
DENIAL_BEFORE = re.compile(
    r"(?:\b(?:not|cannot|no|non|never|neither|nor|rather than|instead of)|n['\u2019]t)(?: (?:say|think|believe))?"
    r"[ -](?:(?!but )\w+ ){0,2}[('\[]?\Z|[\u4e0d\u975e] (?:[\u662f\u7b97] |\u5c5e \u4e8e )?\Z"
)
DENIAL_AFTER = re.compile(
    r" (?:\u3067 \u306f|\u3058 \u3083) (?:\u306a|\u3042 \u308a \u307e \u305b)|[\uc774\uac00] \uc544[\ub2c8\ub2d9\ub2cc]"
)
EVERYDAY = re.compile(r"(?:a|i|no) (?!(?:because|since|as|it|this|they|is)\b)\w")
"""Labels that are also words of any sentence, as in "there is no way to tell"."""
OPTION = re.compile(r"(?m)(?:^|(?<=\s))\(?([A-Z])[).:] +(.{1,500}?)(?= {1,9}\(?[A-Z][).:] |$)")


def bare(label: str) -> str:
    """A label as it is compared: without letter case, underscores, and the brackets of `(B)`."""
    name = _normal(label).strip(EDGES)
    return re.sub(r"\A[(\[]?(\w{1,2})[)\]]\Z", r"\1", name) or label


def options_in(question: str) -> dict[str, str]:
    """The options of a question that lists them as `(A) ...` or `A. ...`, by their letters."""
    return dict(OPTION.findall(question))


def match_label(
    answer: str, labels: Sequence[str], options: Mapping[str, str] | None = None, cut_off: bool = False
) -> str | None:
    """The label that an answer is, marks as its answer, opens with, or names alone without denying it.

    `options` has a text for each label, which counts as the label does.
    """
    if (line := answer.partition("\n")[0].strip()) in labels and not cut_off and line == answer:
        return line
    if marked := tagged(answer):
        answer, cut_off = marked, False
    names = _names(tuple(labels), tuple((options or {}).items()))
    if len(fields := _labels_in_json(answer, names)) == 1:
        return fields.pop()
    if numeric := not options and all(map(is_number, names)):
        answer = re.sub(r"(?<=\d) ?/ ?\d+", "", SCALE.sub(r"\1", answer))
    reply = _Reply(_normal(answer), names)
    if cut_off:
        return reply.opening() if len(reply.text) > max(map(len, names)) + 2 else None
    if label := reply.marked(final=True) or reply.alone(0) or reply.marked() or reply.last_line() or reply.opening():
        return label
    if numeric:
        number = None if re.search(r"\d or \d", answer) else number_in(re.sub(r"\bnot -?\d+", "", answer))
        return next((label for name, label in names.items() if number_in(name) == number), None)
    named = reply.named()
    stressed = {names.get(bare(each)) for each in re.findall(r"\*\*([^*\n]{1,200})\*\*", answer)}
    conclusions = [each.end() for each in CONCLUSION.finditer(reply.text)]
    concluded = reply.named(conclusions[-1]) if conclusions else set()
    return next((each.pop() for each in (named, named & stressed, concluded) if len(each) == 1), None)


def labels_named(answer: str, labels: Sequence[str]) -> set[str]:
    """All labels that an answer names without denying them."""
    return _Reply(_normal(answer), _names(tuple(labels), ())).named()


class _Reply:
    """A reply's text, and the ways in which a label may stand in it."""

    def __init__(self, text: str, names: Mapping[str, str]) -> None:
        self.text, self.names, self.pattern = text, names, _pattern(tuple(names))

    def marked(self, final: bool = False) -> str | None:
        """The label after the last "the answer is", or only after "final answer"."""
        marks = (each for each in MARK.finditer(self.text) if each[1] or not final)
        found = [label for each in marks if (label := self._at(each.end()))]
        return self.names[found[-1][0]] if found else None

    def alone(self, start: int) -> str | None:
        """The label that is all of the line that begins at `start`, apart from a heading."""
        return self._opens(start, LINE_END)

    def last_line(self) -> str | None:
        start = self.text.rfind("\n") + 1
        return None if self._lists_labels() else self.alone(start)

    def opening(self) -> str | None:
        """The label that the reply opens with, before its reason."""
        return self.alone(0) or (None if self._lists_labels() else self._opens(0, REASON))

    def named(self, start: int = 0) -> set[str]:
        return {
            self.names[each[0]]
            for each in self.pattern.finditer(self.text, start)
            if not self._is_everyday(each) and not DENIAL_AFTER.match(self.text, each.end())
            if not DENIAL_BEFORE.search(self.text, max(0, each.start() - 60), each.start())
        }

    def _opens(self, start: int, ending: re.Pattern[str]) -> str | None:
        for opening in (OPENING, HEADED_OPENING):
            label = (before := opening.match(self.text, start)) and self._at(before.end())
            if label and ending.match(self.text, label.end()):
                return self.names[label[0]]
        return None

    def _at(self, place: int) -> re.Match[str] | None:
        """The label at a place, unless it is the first of a list of several."""
        if not (label := self.pattern.match(self.text, place)) or self._is_everyday(label):
            return None
        following = (joint := LISTING.match(self.text, label.end())) and self.pattern.match(self.text, joint.end())
        is_listed = following and not self._is_everyday(following) and self.names[following[0]] != self.names[label[0]]
        return None if is_listed else label

    def _lists_labels(self) -> bool:
        """Whether the reply goes through the labels, a line for each, from its first line on."""
        first, *others = (self._opens(start, REASON) for start in islice(self._line_starts(), 8))
        return bool(first) and any(label not in (None, first) for label in others)

    def _line_starts(self) -> Iterator[int]:
        yield 0
        yield from (each.end() for each in re.finditer(r"\n(?=[^\n])", self.text))

    def _is_everyday(self, label: re.Match[str]) -> bool:
        return " " not in label[0] and bool(EVERYDAY.match(self.text, label.start()))


def _normal(text: str) -> str:
    text = spaced(unicodedata.normalize("NFKC", text).casefold().replace("_", " "))
    return re.sub(r"[^\S\n]+", " ", re.sub(r"[*\"`\u201c\u201d\u300c\u300d]", "", text)).strip()


@lru_cache(maxsize=4096)
def _names(labels: tuple[str, ...], options: tuple[tuple[str, str], ...]) -> dict[str, str]:
    """From each way to name a label to the label. Numbered options may also be called by their letters."""
    letters = {chr(ord("a") + int(label) - int(min(labels, key=int))): label for label, _ in options if label.isdigit()}
    return letters | {bare(text): label for label, text in options if text} | {bare(each): each for each in labels}


@lru_cache(maxsize=4096)
def _pattern(names: tuple[str, ...]) -> re.Pattern[str]:
    """Whole words and whole numbers, the longest first. Korean joins its endings to a word."""
    choices = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.compile(rf"(?<!\w)(?<!\d[.,])(?:{choices})(?:(?!\w|(?<=\d)[.,]\d)|(?<=[\uac00-\ud7a3]))")


def _labels_in_json(answer: str, names: Mapping[str, str]) -> set[str]:
    """The labels that are whole values of an answer that is a JSON object."""
    value = structure_in(answer[answer.find("{") : answer.rfind("}") + 1]) if "{" in answer[:20] else None
    said = (bare(cell(each)) for each in value.values() if len(str(each)) < 1000) if isinstance(value, dict) else ()
    return {names[each] for each in said if each in names}
