"""The number that a reply gives as its answer."""

import re
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

from evoray.matching.formulas import number_of, values_of
from evoray.matching.latex import last_box
from evoray.matching.numerals import DIGITS, WORD, in_digits, without_spelling
from evoray.matching.texts import LIST_START, marked, unwrapped

WHOLE = rf"\d{{1,{DIGITS}}}"
NUMBER = rf"(?>(?:(?<![\dA-Za-z)])-)?[$\u20ac\u00a3]?(?:{WHOLE}|(?<![\w.])(?=\.\d))(?:[./]{WHOLE})?)"
"""A number as `in_digits` writes it."""
CANDIDATE = re.compile(rf"[*$\\( ]{{0,9}}?(?:between ({NUMBER}) and |({NUMBER}),? or )?({NUMBER})")
"""A number, or two between which the reply does not decide."""
UNIT = r"[*%]{0,3}(?: ?[^\W\d]{1,20})?\**"
BECAUSE = r",? (?:because|since|as (?:it|there))\b"
REASON = re.compile(rf"[*% ]*\n|{UNIT}(?:[.!]\s|\u3002|\n(?!\W*\d)| \(.*\)[.\n]| [-\u2013\u2014] \w\w|{BECAUSE})")
"""What follows a number that a reply opens with as its answer: perhaps a unit, and then a break or a reason."""
OPERATOR = r"(?:[=+*/\u00d7]| [-x] | (?:is|makes?|equals|gives) )[ $]*|\b(?:minus|plus|times|so) \D{0,60}"
CALCULATION = re.compile(rf"(?>\*\*|\([^()]*\)|(?!\. |{BECAUSE}).)*?(?:{OPERATOR})\d")
"""The rest of a sentence that continues with a calculation, outside brackets and reasons."""
ASIDE = re.compile(
    r"(?i)(?<![\w.])\(?(?:between 1 and|[01] ?(?:\([^()]{1,30}\) )?(?:to|-|\u2013)) ?(?:5|10)\b(?![.,]\d)\)?"  # 1 to 5
    r"|\bscale (?:of|from) \d+ ?(?:to|-|\u2013) ?\d+|\b\d{1,3}[- ](?:point|star) scale"
    r"| \(?out of (?:\d+|five|ten)\b\)?|(?:(?<=\d)|(?<=stars)) of (?:5|10)\b(?![.,]\d)"
    r"|(?<=[a-z}])\^{?\d}?|(?<=m)[23]\b"  # m^2
    rf"|\bstep \d+|\bconfidence\W{{1,4}}{NUMBER}|(?:\bnot|n't) (?:an? )?\**{NUMBER}"
)
"""Numbers that are not the answer: a rating scale, a unit's exponent, a step, a confidence, or a negated one."""
ITEM = re.compile(r"(?m)^[#* ]{0,9}(\d{1,2})[.)]\** +(?=\S)")
LAST_WORDS = re.compile(r"(?<=[\d)]) [a-zA-Z][a-zA-Z /]*(?:\^{?-?\d}?)?\Z")
CLAUSE_END = re.compile(r"[.!?,;:]\s|[\n\u3002=]")


def is_number(truth: str) -> bool:
    """Whether a text is a number alone, or a worked solution that ends in `#### number`."""
    answer = truth.rpartition("####")[2].strip()
    return not re.search(r"[^\W\d]", answer) and bool(re.fullmatch(rf"{NUMBER}\s*%?", in_digits(answer)))


def number_in(
    reply: str,
    cut_off: bool = False,
    take_last: bool = True,
    question: str = "",
    decimal_comma: bool = False,
    scaled: bool = True,
) -> Fraction | None:
    """The number that a reply marks, starts with before a reason, or puts in bold in its last line.

    Otherwise it is the last, as in a worked solution, unless that only repeats a number of the `question`. Without
    `take_last` it has to be the only one. `in_digits` explains the other arguments.
    """
    if reply.isdecimal() and len(reply) <= DIGITS and not cut_off:
        return Fraction(int(reply))
    text, cut_off = unwrapped(reply, cut_off)
    text = in_digits(text, decimal_comma, scaled)
    if last_box(reply) and _is_formula(result := LAST_WORDS.sub("", text.rpartition("=")[2].strip("$ "))):
        return number_of(result)
    is_spelled = not re.search(r"\d", ASIDE.sub("", text)) or re.match(rf"(?i){WORD}[.\n]", text)
    text = ASIDE.sub("", without_spelling(text) if is_spelled else text)
    text = ITEM.sub("- ", text) if {"1", "2"} <= set(ITEM.findall(text)) else text
    text = text if cut_off else f"{text}\n"
    for passage in [*marked(text, cut_off), *([] if re.match(LIST_START, text) else [text])]:
        found, needs_reason = CANDIDATE.match(passage), cut_off or passage is text
        if found and not CALCULATION.match(rest := passage[found.end() :]) and (REASON.match(rest) or not needs_reason):
            return _agreed(found.groups())
    text = re.sub(rf"(?<=\d){UNIT}{BECAUSE}(?:[^,.\n]|[,.]\d)*", "", text).strip()
    if cut_off or not (candidates := list(CANDIDATE.finditer(text))):
        return None
    if bold := re.findall(rf"\*\*({NUMBER})[^\d*\n:]{{0,20}}\*\*", text.rpartition("\n")[2]):
        return value_of(bold[-1])
    if take_last:
        return _agreed(_last(candidates, question).groups())
    return _agreed(each for found in candidates for each in found.groups())


def value_of(number: str) -> Fraction | None:
    """The value of a `NUMBER`, or None if it divides by zero."""
    top, _, bottom = re.sub(r"[^\d./-]", "", number).partition("/")
    return Fraction(Decimal(top)) / divisor if (divisor := int(bottom or 1)) else None


def _is_formula(box: str) -> bool:
    """Whether a box holds a formula, and not a number that may have a unit, or words."""
    if re.fullmatch(rf"{NUMBER}[ %\u00b0]*(?:[a-zA-Z][a-zA-Z /]*(?:\^{{?\d}}?)?)?", box):
        return False
    return bool(re.search(r"\d", box)) and bool(re.search(r"\\|\d[: ]\d", box) or values_of(box))


def _last(candidates: list[re.Match[str]], question: str) -> re.Match[str]:
    """The last number, or the one before it in its clause if that is new, as in "It takes 14 minutes to pack 2"."""
    last, asked = candidates[-1], None
    for earlier in reversed(candidates[-4:-1]):
        between = last.string[earlier.end() : last.start(3)]
        if CLAUSE_END.search(between) or re.search(rf"{OPERATOR}|\b(?:are|was|be|has|have)\b", between):
            break
        asked = asked or set(map(value_of, re.findall(NUMBER, in_digits(question))))
        if value_of(last[3]) not in asked:
            break
        if value_of(earlier[3]) not in asked:
            return earlier
    return last


def _agreed(numbers: Iterable[str | None]) -> Fraction | None:
    """The value of the written numbers, if they all have the same."""
    values = {value_of(each) for each in numbers if each}
    return values.pop() if len(values) == 1 else None
