"""Whether a free-text answer is the true number or the true text."""

import re
from decimal import Decimal
from fractions import Fraction

WHOLE = r"\d{1,3}(?:,\d{3}){1,15}(?!\d)|\d{1,50}|(?<![\w.])(?=\.\d)"
NUMBER = rf"(?:(?<![\w)])-)?[$\u20ac\u00a3]?(?:{WHOLE})(?:\.\d{{1,50}}|/[1-9]\d{{0,50}})?"
MARKED = re.compile(
    rf"(?i)(?:####|\\boxed{{|\banswer\b\**(?: is|:))[\s*:\\({{]*({NUMBER})(?![\d,.]*\s*[-+*x\u00d7=]\s*\$?\d)"
)
LEAD_IN = re.compile(r"(?i)\A\W*(?:the )?(?:final )?answer(?: is\b|\W*:)")
EDGES = " .!,;:*\"'`\u201c\u201d"


def is_number(truth: str) -> bool:
    """A number alone, or a worked solution that ends in `#### number`."""
    return bool(re.fullmatch(rf"(?s)(?:.*####)?\s*{NUMBER}\s*%?", truth))


def number_in(answer: str) -> Fraction | None:
    """The last one that is marked as the answer, or else the last."""
    text = answer.replace("\u2212", "-").replace("{,}", ",")
    found = MARKED.findall(text) or re.findall(NUMBER, text)
    if not found:
        return None
    top, _, bottom = re.sub(r"[^\d./-]", "", found[-1]).partition("/")
    return Fraction(Decimal(top)) / int(bottom or 1)


def plain(answer: str) -> str:
    """Without letter case, spacing, a leading "Answer:", and the quotes and stops around it."""
    return " ".join(LEAD_IN.sub("", answer).casefold().split()).strip(EDGES) or answer.strip()
