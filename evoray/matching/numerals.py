"""Numbers in one notation, however a text writes them: in a locale, with a scale, as a formula or in words."""

import re
from contextlib import suppress
from fractions import Fraction
from functools import cache, lru_cache

from evoray.matching.formulas import number_of
from evoray.matching.latex import plain_math

DIGITS = 400
NO_VALUE = "0/0"
"""Stands for a formula that is not a number, such as x + 4. A reply with that answer has given no number."""
POINT_LOCALES, COMMA_LOCALES = ("en", "en_IN"), ("de", "fr")
"""Together, these cover the usual ways to group digits."""
SCALE_LOCALES = "en en_IN de fr es it pt nl pl ru hi zh zh_Hant ja ko"
SPACES = str.maketrans(dict.fromkeys(" '\u2019\u00a0\u2009", "\u202f"))
GROUPED = re.compile(r"\d(?<![\d.,].)\d*+(?:[.,]\d++|[ '\u2019\u00a0\u2009\u202f]\d{3}(?!\d))++")
MIXED = re.compile(r"(\d(?<![\w.^/].)\d{0,8})(?: (\d{1,2})/(\d{1,3})\b| ?\\frac{(\d{1,9})}{(\d{1,9})})")
VARIABLE = r"[abinxyz](?<![^\W\d].)(?<!'.)(?!(?<=a) \w)(?![^\W\d]|['.]\w)"
PIECE = rf"\d++(?:\.\d+)?(?:[eE][-+]?\d+)?| ?(?:\\frac|\u221a ?|\u03c0)|{VARIABLE}|[{{}}()]|\[\d]"
TERM = re.compile(rf"(?:(?<![\w)])-)?(?! )(?:{PIECE})(?:(?: ?[-+*/^\u00d7] ?-?)?(?:{PIECE}))*+")
"""A run of numbers, signs and the letters that are more often variables than units."""
SYMBOLIC = re.compile(rf"[\\^\u221a\u03c0]|[eE](?<=\d.)|{VARIABLE}")
SMALL = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
LARGE = "seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million"
WORDS = dict(zip(f"{SMALL} {LARGE}".split(), [*range(20), *range(20, 101, 10), 10**3, 10**6], strict=True))
WORD = rf"(?:{'|'.join(WORDS)})\b"
SPELLED = re.compile(rf"(?i)(?<![\w-]){WORD}(?:(?:[ -]|(?<=dred|sand) and ){WORD}){{0,12}}(?!-)")
BEFORE_ONE = re.compile(r"(?i)(?:\A|: |\b(?:is|has|have|only|just|exactly) )\**\Z")


def in_digits(text: str, decimal_comma: bool = False, scaled: bool = True) -> str:
    """The text with each number as plain digits, with a decimal point or as a fraction `a/b`.

    `decimal_comma` decides 1.250 and 1,250, which are valid either way. Without `scaled`, "million" is just a unit.
    """
    text = GROUPED.sub(lambda numeral: _ungrouped(numeral[0], decimal_comma), plain_math(text))
    text = re.sub(r"(\d) ?x ?(?=\d)", "\\1 \u00d7 ", MIXED.sub(_improper, text))
    text = TERM.sub(_evaluated, text) if SYMBOLIC.search(text) else text
    return _scale_pattern().sub(_multiplied, text) if scaled and re.search(r"\d\s?[^\W\d]", text) else text


def without_spelling(text: str) -> str:
    """The text with its English number words in digits."""
    return SPELLED.sub(_digits, text)


def scales_in(text: str) -> set[int]:
    """The factors that a text names, as "in millions" does."""
    folded = text.casefold()
    return {factor for name, factor in _scales().items() if name in folded}


@lru_cache(maxsize=4096)
def writes_decimal_commas(text: str) -> bool:
    """Whether a text is in a language that writes its decimals with a comma."""
    import chardet
    from babel import UnknownLocaleError
    from babel.numbers import get_decimal_symbol

    try:
        return get_decimal_symbol(chardet.detect(text[:2000].encode(errors="replace"))["language"] or "en") == ","
    except (UnknownLocaleError, ValueError):
        return False


@lru_cache(maxsize=4096)
def _ungrouped(numeral: str, decimal_comma: bool) -> str:
    """A numeral that no locale would write, such as the list 1,2,3, stays as it is."""
    if len(numeral) > 60 or (not decimal_comma and numeral.replace(".", "", 1).isdecimal()):
        return numeral
    from babel.numbers import NumberFormatError, parse_decimal

    spaced = numeral.translate(SPACES)
    for locale in (*COMMA_LOCALES, *POINT_LOCALES) if decimal_comma else (*POINT_LOCALES, *COMMA_LOCALES):
        # Spaces and apostrophes group digits before a decimal point too.
        written = spaced.replace("\u202f", ",") if locale == "en" and "," not in spaced else spaced
        with suppress(NumberFormatError, ArithmeticError):
            return f"{parse_decimal(written, locale, strict=True):f}"
    return numeral


def _improper(mixed: re.Match[str]) -> str:
    whole, top, bottom = map(int, filter(None, mixed.groups()))
    return f"\\frac{{{whole * bottom + top}}}{{{bottom}}}" if top < bottom else mixed[0]


def _evaluated(term: re.Match[str]) -> str:
    """The value of a term with more than plain arithmetic. Plain arithmetic is left alone, as 3-4 may be a range."""
    if not SYMBOLIC.search(formula := term[0]) or not re.search(r"[\d\u03c0]", formula):
        return formula
    if formula.count("(") != formula.count(")"):
        formula = formula.lstrip("(") if formula.count("(") > formula.count(")") else formula.rstrip(")")
    return term[0].replace(formula, _written(number_of(formula)))


def _written(value: Fraction | None) -> str:
    return NO_VALUE if value is None or max(abs(value.numerator), value.denominator) >= 10**DIGITS else str(value)


@cache
def _scales() -> dict[str, int]:
    """The words for thousands, millions and so on. Where languages differ, as on "billion", the first one counts."""
    from babel import Locale

    scales = {"hundred": 100, "\u5343": 1000}
    for locale, length in [*((name, "long") for name in SCALE_LOCALES.split()), ("de", "short")]:
        for patterns in Locale.parse(locale).compact_decimal_formats[length].values():
            for factor, each in patterns.items():
                name = " ".join(each.pattern.removeprefix("0").replace("'.'", "").casefold().split())
                if name and "0" not in name:
                    scales.setdefault(name, int(factor))
    return scales


@cache
def _scale_names() -> str:
    """A name in a script with spaces has to end its word. The Chinese for thousand also begins kilogram and metre."""
    names = sorted(_scales(), key=len, reverse=True)
    words = (re.escape(name) + (r"(?![^\W\d])" if len(name) > 2 else "(?![\u514b\u7c73\u74e6])") for name in names)
    return f"(?i:{'|'.join(words)})"


@cache
def _scale_pattern() -> re.Pattern[str]:
    part = rf"\d{{1,30}}+(?:\.\d{{1,30}}+|/[1-9]\d{{0,9}}+)?(?:\s?(?=[^\W\d]){_scale_names()}){{1,3}}"
    return re.compile(rf"(?=\d)(?<![\d.])(?:{part}){{1,4}}\d{{0,4}}")


def _multiplied(numeral: re.Match[str]) -> str:
    """The sum of the parts of a numeral, of which Chinese, Japanese and Korean write several."""
    total = Fraction(0)
    for digits, names in re.findall(r"([\d./]+)(\D*)", numeral[0]):
        value = Fraction(digits)
        for name in re.findall(_scale_names(), names):
            value *= _scales().get(name.casefold(), 1)
        total += value
    return _written(total)


def _digits(words: re.Match[str]) -> str:
    """A spelled number in digits. "One" is left as a pronoun, as in "no one", unless it plainly counts something."""
    if words[0].lower() == "one" and not BEFORE_ONE.search(words.string, max(0, words.start() - 12), words.start()):
        return words[0]
    total = 0
    for value in (WORDS.get(word, 0) for word in re.split("[ -]", words[0].casefold())):
        total += value if value < 100 else (total % value or 1) * value - total % value
    return str(total)
