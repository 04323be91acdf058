"""Comparing a reply with a true answer that is a formula or a number, perhaps with a unit."""

import re
import unicodedata
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, lru_cache

from evoray.matching.formulas import are_equal, number_of, values_of
from evoray.matching.latex import last_box, plain_math
from evoray.matching.numbers import NUMBER, number_in, value_of
from evoray.matching.numerals import in_digits, scales_in, writes_decimal_commas
from evoray.matching.texts import phrasings

TRUE_DIGITS, SAID_DIGITS = 3, 6
"""The significant digits that a true answer and a reply need in order to count as a longer number, rounded."""
NO_UNITS = ("am", "pm", "in", "to", "st", "")
ACCOUNTED = re.compile(r"\((\$?\d+(?:\.\d+|(?:,\d{3})+\.\d+)?)\)|([\d.,]+)-")
"""A negative amount in accounting notation. (1,250) is left alone, since it may be a point."""
SPAN = re.compile(r"\$([^$]{1,300})\$|\\[(\[](.{1,300}?)\\[)\]]", re.DOTALL)
"""A formula in math delimiters."""


@dataclass(frozen=True)
class Quantity:
    value: Fraction
    unit: str = ""


def final_answer(truth: str) -> str:
    """A true answer without the worked solution that leads to its `####` or its box, and without dollar signs."""
    box = last_box(truth)
    answer = (box[1] if box else truth.rpartition("####")[2]).strip()
    return answer.strip("$ ") if answer.endswith("$") else answer


@lru_cache(maxsize=65536)
def quantity_of(truth: str, decimal_comma: bool = False) -> Quantity | None:
    """Parse a true answer as a number. It may have a unit: a known one, one in brackets, or a lower-case word."""
    answer = unicodedata.normalize("NFKC", plain_math(final_answer(truth))).removeprefix("+")
    if negative := ACCOUNTED.fullmatch(answer):
        answer = f"-{negative[1] or negative[2]}"
    found = len(answer) <= 300 and re.fullmatch(rf"({NUMBER})( ?)(.*)", in_digits(answer, decimal_comma))
    if not found or (value := value_of(found[1])) is None:
        return None
    space, unit = found[2], found[3]
    is_word = space and unit.isalpha() and unit.islower() and unit not in NO_UNITS
    is_unit = unit in ("", "%", "\u00b0", "\u20ac") or is_word or re.fullmatch(r"\(\D+\)", unit) or unit in _units()
    return Quantity(value, unit.strip("()")) if is_unit else None


def is_formula(truth: str) -> bool:
    """Whether a true answer is LaTeX, or a formula that is more than plain arithmetic such as 2020-01-01."""
    answer = final_answer(truth)
    if answer.isalpha() and len(answer) > 2:
        return False
    if answer != truth or answer.startswith("\\"):
        return True
    if re.search(r"[\\^\u221a\u03c0]", answer):
        return values_of(plain_math(answer)) is not None
    return bool(re.search(r"[+=<>(]| - ", answer)) and values_of(answer) is not None and number_of(answer) is None


def number_said(reply: str, true: Quantity, question: str, cut_off: bool, decimal_comma: bool) -> Fraction | None:
    """The number in a reply. If the question allows a second reading, and that one is right, it counts.

    For a German question, 1.250 may be 1250. For one that asks "how many million?", 2 million may be 2.
    """
    said = number_in(reply, cut_off, question=question, decimal_comma=decimal_comma)
    if said is None or is_equal(said, true.value):
        return said
    if said and true.value / said in (1000, Fraction(1, 1000)) and writes_decimal_commas(question):
        other = number_in(reply, cut_off, question=question, decimal_comma=not decimal_comma)
    elif true.value and (said / true.value) % 100 == 0 and said / true.value in scales_in(question):
        other = number_in(reply, cut_off, question=question, decimal_comma=decimal_comma, scaled=False)
    else:
        return said
    return other if other == true.value else said


def is_equal(said: Fraction, true: Fraction) -> bool:
    """Whether two numbers are equal, or one is the other with its many decimals rounded."""
    if said == true or said.denominator == true.denominator == 1:
        return said == true
    is_noise = abs(said - true) * 10**14 <= abs(true)
    return is_noise or _rounds_to(said, true, TRUE_DIGITS) or _rounds_to(true, said, SAID_DIGITS)


def has_another_unit(reply: str, true: Quantity) -> bool:
    """Whether a reply gives the true number only in other units than the true one, as 5 m for 5 km."""
    if not true.unit or true.unit not in _units():
        return False
    found = _measure().findall(in_digits(reply))
    said = [_units()[unit] for number, unit in found if value_of(number) == true.value]
    return bool(said) and all(_units()[true.unit].isdisjoint(each) for each in said)


def gives_formula(reply: str, truth: str, question: str, cut_off: bool) -> bool:
    """Whether a reply gives a formula equal to the true one. Repeating the question's formula does not count."""
    true = _formula(final_answer(truth))
    passages = list(phrasings(reply, cut_off))
    if not cut_off and not last_box(reply):
        passages += ["".join(span) for span in SPAN.findall(reply)[-1:]] or [reply.rpartition(" is ")[2]]
    for said in map(_formula, passages):
        ours, theirs = (said, true) if "=" in said and "=" in true else (said.split("=")[-1], true.split("=")[-1])
        if "=" in true and "=" not in said and not re.fullmatch(r"\w(?:\(\w\))?=[^=]+", true):
            continue
        if ours == theirs or (_have_equal_values(ours, theirs) and ours not in _formula(question)):
            return True
    return False


def _formula(text: str) -> str:
    """A formula without its spaces, except those between two digits."""
    return re.sub(r"(?<!\d)\s|\s(?!\d)", "", plain_math(text).replace("$", "")).strip("*.")


def _have_equal_values(first: str, second: str) -> bool:
    ours, theirs = values_of(first), values_of(second)
    return ours is not None and theirs is not None and are_equal(ours, theirs)


def _rounds_to(exact: Fraction, rounded: Fraction, digits: int) -> bool:
    places = next((each for each in range(30) if 10**each % rounded.denominator == 0), 0)
    is_precise = places >= 2 and abs(rounded) * 10**places >= 10 ** (digits - 1)
    return is_precise and round(exact, 6) != exact and round(exact, places) == rounded


@cache
def _units() -> dict[str, set[str]]:
    """For each English name and symbol, the units of measure that it may mean. "Degrees" may mean any degree."""
    from babel import Locale
    from babel.units import format_unit

    units: dict[str, set[str]] = {}
    for unit in map(str, Locale("en").unit_display_names):
        meaning = {unit, "temperature-celsius", "temperature-fahrenheit"} if unit == "angle-degree" else {unit}
        for locale in ("en", "en_GB"):
            names = [format_unit(n, unit, length, locale=locale) for n in (1, 2) for length in ("long", "short")]
            for name in (plain_math(each[1:].strip()) for each in names if each[0].isdigit()):
                for spelling in {name, re.sub("[{}]", "", name)}.difference(NO_UNITS):
                    units.setdefault(spelling, set()).update(meaning)
    return units


@cache
def _measure() -> re.Pattern[str]:
    names = "|".join(map(re.escape, sorted(_units(), key=len, reverse=True)))
    return re.compile(rf"({NUMBER}) ?({names})(?!\w)")
