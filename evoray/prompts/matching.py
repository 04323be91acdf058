"""Reading a label, a number or a short text from a free-text answer."""

import re
from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction

EDGES = " .!?,;:*\"'`\u201c\u201d"
LEAD_IN = re.compile(r"(?i)\A\W*(?:the )?(?:final )?answer(?: is\b|\W*:)")
HEADING = re.compile(r"\A(?:\w+ ){0,2}\w+: +")
NEGATION = re.compile(
    r"(?:\b(?:not|cannot|no|non|never|neither|nor)|n['\u2019]t)(?: (?:say|think|believe))?[ -](?:(?!but )\w+ ){0,2}'?$"
)
EVERYDAY = re.compile(r"(?:a|i|no) (?!(?:because|since|as|it|this|they)\b)\w")
"""Labels that are also words of any sentence, as in "there is no way to tell"."""

WHOLE = r"\d{1,3}(?:,\d{3}){1,15}(?!\d)|\d{1,50}|(?<![\w.])(?=\.\d)"
NUMBER = rf"(?:(?<![\w)])-)?[$\u20ac\u00a3]?(?:{WHOLE})(?:\.\d{{1,50}}|/[1-9]\d{{0,50}})?"
NO_SUM = r"(?![\d,.]* *[-+*x\u00d7=] *\$?\d)"
MARKS = [
    re.compile(rf"(?:####|\\boxed{{)[\s*$]*({NUMBER})"),
    re.compile(rf"(?i)\banswer\**\sis[\s*:$\\(]*(?!1[.)] +\w)({NUMBER}){NO_SUM}"),
    re.compile(rf"(?im)\banswer\**:[\s*$\\(]*(?!1[.)] +\w)((?>{NUMBER}))(?:[^\d\n]*$|[^\d\n.]*\.\s)"),
    re.compile(rf"\*\*({NUMBER})[^\d*\n:]{{0,20}}\*\*[^\n]*\Z"),
    re.compile(f"({NUMBER})"),
]
"""The ways to give a number as the answer, the surest first."""


def match_label(answer: str, labels: Sequence[str]) -> str | None:
    """The label that an answer is or opens with, or else the only one that it names without denying it."""
    known = {_words(label).strip(EDGES) or label: label for label in sorted(labels, key=len, reverse=True)}
    text, line = _words(answer), answer.partition("\n")[0].strip()
    opening = LEAD_IN.sub("", _words(line)).strip()
    for said in (opening, HEADING.sub("", opening), re.split(r"[.!] ", HEADING.sub("", opening))[0]):
        if exact := (line if line in labels else known.get(said.strip(EDGES))):
            return exact
    mentions = re.finditer(rf"(?<!\w)(?:{'|'.join(map(re.escape, known))})(?!\w)", text)
    meant = (each for each in mentions if " " in each[0] or not EVERYDAY.match(text, each.start()))
    named = {known[each[0]] for each in meant if not NEGATION.search(text, 0, each.start())}
    return named.pop() if len(named) == 1 else None


def is_number(truth: str) -> bool:
    """A number alone, or a worked solution that ends in `#### number`."""
    return bool(re.fullmatch(rf"(?s)(?:.*####)?\s*{NUMBER}\s*%?", truth))


def number_in(answer: str) -> Fraction | None:
    """The last one that is marked as the answer, or else the last."""
    text = re.sub(r"\\d?frac{(\d+)}{(\d+)}", r"\1/\2", answer.replace("\u2212", "-").replace("{,}", ",")).strip()
    if not (found := next(filter(None, (mark.findall(text.replace("\\$", "$")) for mark in MARKS)), None)):
        return None
    top, _, bottom = re.sub(r"[^\d./-]", "", found[-1]).partition("/")
    return Fraction(Decimal(top)) / int(bottom or 1)


def plain(answer: str) -> str:
    """Without letter case, spacing, a leading "Answer:", and the quotes and stops around it."""
    return " ".join(LEAD_IN.sub("", answer).casefold().split()).strip(EDGES) or answer.strip()


def _words(text: str) -> str:
    return re.sub(r"[*\"`\u201c\u201d]", "", text.casefold().replace("_", " "))
