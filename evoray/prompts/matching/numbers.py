"""The number that a reply gives as its answer."""

import re
from decimal import Decimal
from fractions import Fraction

from evoray.prompts.matching.texts import tagged

WHOLE = r"\d{1,3}(?:,\d{3}){1,15}(?!\d)|\d{1,50}|(?<![\w.])(?=\.\d)"
NUMBER = rf"(?:(?<![\w)])-)?[$\u20ac\u00a3]?(?:{WHOLE})(?:\.\d{{1,50}}|/[1-9]\d{{0,50}})?"
NO_SUM = r"(?![\d,.]{0,60} {0,9}[-+*x\u00d7=] {0,9}\$?\d)"
CONCLUSION = re.compile(rf"(?:####|\\boxed{{)[\s*$]{{0,20}}((?>{NUMBER}))(?!\Z)")
OPENING = re.compile(rf"\A\**((?>{NUMBER}))\**(?:%| stars?)?(?:\.?\n| [-\u2013\u2014] [^\W\d]{{2}}|,? because\b)")
MARKS = [
    CONCLUSION,
    re.compile(rf"(?i)\banswer\**\sis[\s*:$\\(]{{0,20}}(?!1[.)] +\w)({NUMBER}){NO_SUM}"),
    re.compile(rf"(?im)\banswer\**:[\s*$\\(]{{0,20}}(?!1[.)] +\w)((?>{NUMBER}))(?:[^\d\n]*$|[^\d\n.]*\.\s)"),
    OPENING,
]
"""The ways to mark a number as the answer, the surest first."""
BOLD = re.compile(rf"\*\*({NUMBER})[^\d*\n:]{{0,20}}\*\*")
SCALE = re.compile(r"(?i)(?<=\d)(\**(?: stars?| points?)?) out of \d+|\bscale (?:of|from) \d+ ?(?:to|-|\u2013) ?\d+")
SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
WORDS = [*SMALL.split(), "seventeen", "eighteen", "nineteen", "twenty"]
SPELLED = re.compile(
    rf"(?i)(?<![\w-])({'|'.join(word for word in WORDS if word != 'one')})(?![\w-])|(?:\A|\bis )(one)\b"
)


def is_number(truth: str) -> bool:
    """A number alone, or a worked solution that ends in `#### number`."""
    return bool(re.fullmatch(rf"{NUMBER}\s*%?", truth.rpartition("####")[2].strip()))


def number_in(answer: str, cut_off: bool = False) -> Fraction | None:
    """The last number that is marked as the answer, or else the last. In "4 out of 5" it is 4."""
    text = answer.replace("\u2212", "-").replace("{,}", ",").replace("\\$", "$")
    text = SCALE.sub(r"\1", re.sub(r"\\d?frac{(\d{1,50})}{(\d{1,50})}", r"\1/\2", text)).strip()
    if marked := tagged(text):
        text, cut_off = marked, False
    if cut_off:
        found = CONCLUSION.findall(text) or OPENING.findall(text)
    else:
        found = next(filter(None, (mark.findall(f"{text}\n") for mark in MARKS)), [])
        found = found or BOLD.findall(text.rpartition("\n")[2]) or re.findall(NUMBER, text)
    if not found:
        spelled = [] if cut_off else SPELLED.findall(text)
        return Fraction(WORDS.index("".join(spelled[-1]).casefold())) if spelled else None
    top, _, bottom = re.sub(r"[^\d./-]", "", found[-1]).partition("/")
    return Fraction(Decimal(top)) / int(bottom or 1)
