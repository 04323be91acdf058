"""The number that a reply gives as its answer."""

import re
from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

from evoray.prompts.matching.texts import LIST_START, marked, unwrapped

WHOLE = r"\d{1,3}(?:,\d{3}){1,15}(?!\d)|\d{1,50}|(?<![\w.])(?=\.\d)"
NUMBER = rf"(?>(?:(?<![\dA-Za-z)])-)?[$\u20ac\u00a3]?(?:{WHOLE})(?:\.\d{{1,50}}|/[1-9]\d{{0,50}})?)"
CANDIDATE = re.compile(rf"[*$\\( ]{{0,9}}?(?:between ({NUMBER}) and |({NUMBER}),? or )?({NUMBER})")
"""A number, or two between which the reply does not decide."""
UNIT = r"[*%]{0,3}(?: ?[^\W\d]{1,20})?\**"
BECAUSE = r",? (?:because|since|as (?:it|there))\b"
REASON = re.compile(rf"[*% ]*\n|{UNIT}(?:[.!]\s|\u3002|\n(?!\W*\d)| \(.*\)[.\n]| [-\u2013\u2014] \w\w|{BECAUSE})")
"""What follows a number that a reply opens with as its answer: perhaps a unit, and then a break or a reason."""
OPERATOR = r"(?:[=+*/\u00d7]| [-x] | (?:is|makes?|equals|gives) )[ $]*|\b(?:minus|plus|times|so) \D{0,60}"
CALCULATION = re.compile(rf"(?>\*\*|\([^()]*\)|(?!\. |{BECAUSE}).)*?(?:{OPERATOR})\d")
"""The rest of a sentence that goes on to calculate, other than in brackets or in a reason."""
ASIDE = re.compile(
    r"(?i)(?<![\w.])\(?(?:between 1 and|[01] ?(?:\([^()]{1,30}\) )?(?:to|-|\u2013)) ?(?:5|10)\b(?![.,]\d)\)?"  # 1 to 5
    r"|\bscale (?:of|from) \d+ ?(?:to|-|\u2013) ?\d+|\b\d{1,3}[- ](?:point|star) scale"
    r"| \(?out of (?:\d+|five|ten)\b\)?|(?:(?<=\d)|(?<=stars)) of (?:5|10)\b(?![.,]\d)"
    r"|(?<=[a-z}])\^{?\d}?|(?<=m)[23]\b"  # m^2
    rf"|\bstep \d+|\bconfidence\W{{1,4}}{NUMBER}|(?:\bnot|n't) (?:an? )?\**{NUMBER}"
)
"""Numbers that are no answer: a rating's scale, a unit's exponent, a step, a confidence, and one that is denied."""
ITEM = re.compile(r"(?m)^[#* ]{0,9}(\d{1,2})[.)]\** +(?=\S)")
SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
LARGE = "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million"
WORDS = dict(zip(f"{SMALL} {LARGE}".split(), [*range(20), *range(20, 101, 10), 10**3, 10**6], strict=True))
WORD = rf"(?:{'|'.join(WORDS)})\b"
SPELLED = re.compile(rf"(?i)(?<![\w-]){WORD}(?:(?:[ -]|(?<=dred|sand) and ){WORD}){{0,12}}(?!-)")
BEFORE_ONE = re.compile(r"(?i)(?:\A|: |\b(?:is|has|have|only|just|exactly) )\**\Z")


def is_number(truth: str) -> bool:
    """Whether a true answer is a number alone, or a worked solution that ends in `#### number`."""
    return bool(re.fullmatch(rf"{NUMBER}\s*%?", truth.rpartition("####")[2].strip()))


def number_in(reply: str, cut_off: bool = False, take_last: bool = True) -> Fraction | None:
    """The number that a reply marks, opens with before a reason, or sets in bold in its last line.

    Failing that it is the last, as in a worked solution. Without `take_last` it has to be the only one.
    """
    text = re.sub(r"\{,}|,?\\[!,]", ",", reply.replace("\u2212", "-").replace("\\$", "$"))
    text, cut_off = unwrapped(re.sub(r"\\d?frac{(\d{1,50})}{(\d{1,50})}", r"\1/\2", text), cut_off)
    is_spelled = not re.search(r"\d", ASIDE.sub("", text)) or re.match(rf"(?i){WORD}[.\n]", text)
    text = ASIDE.sub("", SPELLED.sub(_digits, text) if is_spelled else text)
    text = (ITEM.sub("- ", text) if {"1", "2"} <= set(ITEM.findall(text)) else text) + "\n" * (not cut_off)
    for passage in marked(text, cut_off) + [text] * (not re.match(LIST_START, text)):
        found, needs_reason = CANDIDATE.match(passage), cut_off or passage is text
        if found and not CALCULATION.match(rest := passage[found.end() :]) and (REASON.match(rest) or not needs_reason):
            return _agreed(found.groups())
    text = re.sub(rf"(?<=\d){UNIT}{BECAUSE}(?:[^,.\n]|[,.]\d)*", "", text).strip()
    if cut_off or not (candidates := CANDIDATE.findall(text)):
        return None
    bold = re.findall(rf"\*\*({NUMBER})[^\d*\n:]{{0,20}}\*\*", text.rpartition("\n")[2])
    return _agreed(bold[-1:] or (candidates[-1] if take_last else [each for found in candidates for each in found]))


def _digits(words: re.Match[str]) -> str:
    """A spelled number in digits. "One" is left as a pronoun, as in "no one", unless it plainly counts something."""
    if words[0].lower() == "one" and not BEFORE_ONE.search(words.string, max(0, words.start() - 12), words.start()):
        return words[0]
    total = 0
    for value in (WORDS.get(word, 0) for word in re.split("[ -]", words[0].casefold())):
        total += value if value < 100 else (total % value or 1) * value - total % value
    return str(total)


def _agreed(numbers: Iterable[str | None]) -> Fraction | None:
    """The value of the written numbers, if they all have the same."""
    parts = (re.sub(r"[^\d./-]", "", each).partition("/") for each in numbers if each)
    values = {Fraction(Decimal(top)) / int(bottom or 1) for top, _, bottom in parts}
    return values.pop() if len(values) == 1 else None
