"""The label that a reply gives as its answer."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from evoray.data.scripts import spaced
from evoray.matching.numbers import is_number, number_in
from evoray.matching.texts import BOLD, EDGES, MARKS, marked, unwrapped

# All patterns read a text as `_normal` writes it, with a space between the characters of a script that has none.
HEADING = r"(?:\w{1,30} ){0,3}\w{1,30} ?:|(?:it|this|the)(?: \w{1,30}){0,2}(?: is|'s)(?: an?| about)?"
OPENING = re.compile(r"[\s#>:$(\[']{0,12}(?:- |(?:option|choice|letter) \(?)?")
HEADED_OPENING = re.compile(rf"[\s#>]{{0,12}}(?:{HEADING}){OPENING.pattern}")
LINE_END = re.compile(r"[ .!)\]'\u3002]{0,9}\n")
REASON = re.compile(
    r" ?[\n.!,;:)\]'\u2014\u3002\u3001]| [-\u2013(]| (?:because|since|as|though|although|but)\b"
    r"| (?:is|seems) (?:the )?(?:correct|right|best)\b"
)
LIST_ITEM = re.compile(r"[\s#(\[-]{0,12}(?:(?:option|choice) |\w(?:[.)\]]| [-\u2013(])|[^\n.,:(]{1,60}:)")
"""The start of a reply that goes through the labels one by one, as in "A. Paris is" or "Billing: the ticket"."""
LISTING = re.compile(r"[)\]']? ?(?:[,/\u3001] ?(?:or |and )?|or |and )[(\[']?")
CONCLUSION = re.compile(r"(?:[.!\n]\s|, )(?:so|therefore|thus|hence|overall|in conclusion|i would|i'd)\b")
DENIAL_BEFORE = re.compile(
    r"\b(?:not|cannot|no|non|never|neither|nor|unlikely|(?:rather|other) than|instead of|anything but|far from)"
    r"(?: (?:say|think|believe))? (?:(?!but )\w+ ){0,2}[('\[]?\Z"
    r"|\b(?:whether|(?:tell|say|know|sure|unclear) if) (?:[\w']+ ){0,5}\(?\Z"
    r"|(?:[\u4e0d\u975e\u65e0]|\u6ca1 \u6709) (?:[\u662f\u7b97] |\u5c5e \u4e8e |\u4efb \u4f55 )?\Z"
)
DENIAL_AFTER = (
    r"\)? is (?:wrong|incorrect)\b|: (?:no|false)\n|[\uc774\uac00] \uc544[\ub2c8\ub2d9\ub2cc]"
    r"| (?:\u3067 \u306f|\u3058 \u3083) (?:\u306a|\u3042 \u308a \u307e \u305b)"
)
NO_NOUN = r"because|since|as|given|based|due|according|and|but|or|for|the|it|this|they|is|was|seems|looks|fits|would"
EVERYDAY = rf"(?<!option )(?:(?:a|no) (?!(?:{NO_NOUN})\b)|i'|i (?!because|since|is\b))\w|(?<=\w')[dmst]\b"
"""Labels that are also common words or word parts, as in "there is no way to tell" or "I'd"."""


def bare(label: str) -> str:
    """Normalise a label for comparison: no case, underscores, hyphens between words, or the brackets of `(B)`."""
    name = _normal(label).strip(EDGES)
    return re.sub(r"\A[(\[]?(\w{1,2})[)\]]\Z", r"\1", name) or label


def match_label(
    answer: str, labels: Sequence[str], options: Mapping[str, str] | None = None, cut_off: bool = False
) -> str | None:
    """The label that a reply marks as its answer, puts on its own line, starts with, or alone names without negation.

    `options` has a second name for each label, such as the text of a multiple-choice option, which counts as well.
    """
    if answer in labels and not cut_off:
        return answer
    if not options and all(map(is_number, labels)):
        # "4/5" is the label 4, and a first line such as "Stars: 4" gives a label whatever its heading.
        text = re.sub(r"\A[\w*# ]{1,30}:(?=[* ]*-?\d+\b(?! \w))", "Label:", re.sub(r"(?<=\d) ?/ ?\d+", "", answer))
        return {number_in(label): label for label in labels}.get(number_in(text, cut_off))
    reader = _LabelReader(tuple(labels), tuple((options or {}).items()))
    answer, cut_off = unwrapped(answer, cut_off)
    text = _normal(answer) if cut_off else f"{_normal(answer)}\n"
    if (label := reader.stated(text, cut_off)) or cut_off:
        return label
    named, stressed = reader.named(text), {reader.names.get(bare(each)) for each in BOLD.findall(answer)}
    concluded = reader.named(CONCLUSION.split(text)[-1])
    return next((each.pop() for each in (named, named & stressed, concluded) if len(each) == 1), None)


def labels_named(answer: str, labels: Sequence[str]) -> set[str]:
    """All labels that a reply names without negating them."""
    return _LabelReader(tuple(labels), ()).named(f"{_normal(answer)}\n")


@lru_cache(maxsize=4096)
class _LabelReader:
    """The names of the labels, and the ways in which one may appear in a reply."""

    def __init__(self, labels: Sequence[str], options: Sequence[tuple[str, str]]) -> None:
        """Numbered options can also be named by letter. If two names clash, a label's own name wins."""
        names = {chr(ord("a") + place): label for place, (label, _) in enumerate(options) if label.isdigit()}
        negated = {bare(label)[4:]: label for label in labels if bare(label).startswith(("not ", "non "))}
        names |= {f"{no} {name}": label for name, label in negated.items() for no in ("not", "non", "not a", "not an")}
        for label, text in options:
            if text:
                names |= dict.fromkeys([bare(text), f"{bare(text)} (option {bare(label)})"], label)
        self.names = names | {bare(label): label for label in labels}
        longest_first = sorted(self.names, key=len, reverse=True)
        choices = "|".join((f"(?!{EVERYDAY})" if len(name) <= 2 else "") + re.escape(name) for name in longest_first)
        end = r"(?:(?!\w|(?<=\d)[.,]\d)|(?<=[\uac00-\ud7a3]))"  # Korean joins its endings to a word.
        self.pattern = re.compile(rf"(?<!\w)(?<!\d[.,])(?>(?:{choices}){end})(?!{DENIAL_AFTER})")

    def stated(self, text: str, cut_off: bool) -> str | None:
        """The label in the most reliable position: after a marker, on its own line, or first and before a reason."""
        lines, after_mark = text.splitlines(keepends=True), REASON if cut_off else None
        alone = set() if cut_off else {self._first([line], LINE_END) for line in lines} - {None}
        is_rundown = self._is_rundown(text) or (cut_off and LIST_ITEM.match(text))
        return (
            self._first(marked(text, cut_off, MARKS[:1]), after_mark)
            or self._first([text], LINE_END)
            or self._first(marked(text, cut_off), after_mark)
            or (None if cut_off else self._first(lines[-1:], LINE_END))
            or (None if is_rundown else self._first([text], REASON))
            or (alone.pop() if len(alone) == 1 else None)
        )

    def named(self, text: str) -> set[str]:
        """The labels that a text names and does not negate."""
        found = ((each[0], each.start()) for each in self.pattern.finditer(text))
        return {self.names[name] for name, start in found if not DENIAL_BEFORE.search(text, max(0, start - 60), start)}

    def _first(self, passages: Iterable[str], ending: re.Pattern[str] | None) -> str | None:
        """The first label that opens a passage and is followed by `ending`. With an ending, it may have a heading."""
        found = (each for passage in passages for each in self._openers(passage, headed=bool(ending)))
        return next((label for label, rest in found if not ending or ending.match(rest)), None)

    def _openers(self, passage: str, headed: bool = True) -> Iterator[tuple[str, str]]:
        """Each label that a passage opens with, and the text after it, unless it is the first of a list of several."""
        for opening in (OPENING, HEADED_OPENING) if headed else (OPENING,):
            if found := (before := opening.match(passage)) and self.pattern.match(passage, before.end()):
                label, rest = self.names[found[0]], passage[found.end() :]
                following = (joint := LISTING.match(rest)) and self.pattern.match(rest, joint.end())
                if not following or self.names[following[0]] == label:
                    yield label, rest

    def _is_rundown(self, text: str) -> bool:
        """Whether later lines open with other labels in the way that the first line does, before any explanation."""
        lines = re.split(r"(?m)(?<=\n)(?:[# ]*explanation|[\w #]*:$)", text)[0].split("\n", 30)
        first, *others = (next(self._openers(line), ("", "")) for line in lines)
        return any(label not in ("", first[0]) and rest[:1] == first[1][:1] for label, rest in others)


def _normal(text: str) -> str:
    """A text in lower case, without emphasis and quotes, with single spaces between words and "n't" written out."""
    text = spaced(unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'").replace("n't", " not"))
    text = re.sub(r"[*\"`\u201c\u201d\u300c\u300d]", "", text)
    return re.sub(r"(?:[^\S\n]|_|(?<=[a-z])-(?=[a-z]))+", " ", text).strip()
