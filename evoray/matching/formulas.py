"""The value of a formula.

Lark parses it with a grammar of arithmetic alone, so nothing in it can run as code. Its length and its powers are
bounded, so that it needs no timeout. Two formulas are equal if they have the same values at a few fixed points.
"""

import cmath
import math
import operator
import re
import zlib
from fractions import Fraction
from functools import cache, lru_cache
from typing import Any

GRAMMAR = r"""
?start: items
?items: relation ("," relation)*
?relation: sum (RELATION sum)*
?sum: product | sum "+" product -> add | sum "-" product -> sub
?product: signed | product ("*" | "\u00d7") signed -> mul | product power -> mul | product "/" signed -> div
?signed: power | "-" signed -> neg | "+" signed
?power: atom | atom "^" signed -> pow | atom "!" -> factorial
?atom: NUMBER | NAME | "{" items "}" | OPEN sum ("," sum)* CLOSE -> brackets
    | "\\frac" atom atom -> div | "\u221a" atom -> sqrt | "\u221a[" sum "]" atom -> root | FUNCTION atom -> function
OPEN: "(" | "["
CLOSE: ")" | "]"
RELATION: "=" | "<" | ">" | "\u2264" | "\u2265"
FUNCTION.2: "sin" | "cos" | "tan" | "ln" | "log" | "exp"
NUMBER: /(?<![A-Z])(\d+(\.\d+)?|\.\d+)([eE][-+]?\d{1,3})?(?! *[\d.])/
NAME: /([a-zA-Z\u03b1-\u03c9\u221e])(_\w|_\{\w+\})?/
%ignore " "
"""
LONGEST = 300  # characters
EXACT_BITS = 1024
"""A power with more bits than this is computed as a float, which overflows at once."""
POINTS = 3
CONSTANTS: dict[str, complex] = {"\u03c0": math.pi, "e": math.e, "i": 1j}
FUNCTIONS = {"sin": cmath.sin, "cos": cmath.cos, "tan": cmath.tan, "ln": cmath.log, "log": cmath.log10}
FUNCTIONS["exp"] = cmath.exp
WORD = re.compile(r"[a-zA-Z]{4}")

Value = Fraction | complex | float | str | tuple["Value", ...] | list["Value"]
"""A tuple holds the parts of a point, interval or relation, with their symbols. A list is unordered."""


@lru_cache(maxsize=4096)
def values_of(formula: str) -> tuple[Value, ...] | None:
    """The values of a formula, as `plain_math` writes it, at each of the points. None if it is not a formula."""
    if len(formula) > LONGEST or WORD.search(re.sub("|".join([r"\\frac", *FUNCTIONS]), " ", formula)):
        return None
    from lark import LarkError

    try:
        tree = _parser().parse(formula)
        return tuple(_value(tree, point) for point in range(POINTS))
    except (LarkError, ArithmeticError, TypeError, ValueError, RecursionError):
        return None


def number_of(formula: str) -> Fraction | None:
    """The value of a formula that is one real number, and has no variable."""
    first, *others = values_of(formula) or [None]
    if not isinstance(first, Fraction | complex | float) or any(each != first for each in others):
        return None
    if isinstance(first, Fraction):
        return first
    return Fraction(first.real) if cmath.isfinite(first) and cmath.isclose(first, first.real) else None


def are_equal(first: Value, second: Value) -> bool:
    if isinstance(first, list) and isinstance(second, list):
        has_all = all(any(are_equal(each, other) for other in second) for each in first)
        return has_all and all(any(are_equal(each, other) for other in first) for each in second)
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(are_equal, first, second))
    if isinstance(first, complex | float) or isinstance(second, complex | float):
        try:
            return cmath.isclose(first, second, rel_tol=1e-12)  # type: ignore[arg-type]
        except (TypeError, OverflowError):
            return False
    return first == second


@cache
def _parser() -> Any:
    from lark import Lark

    return Lark(GRAMMAR, parser="lalr")


def _value(node: Any, point: int) -> Any:
    if isinstance(node, str):
        return _leaf(node, point)
    parts = [_value(child, point) for child in node.children]
    if node.data == "items":
        return parts
    if node.data == "relation" or (node.data == "brackets" and len(parts) > 3):
        return tuple(parts)
    if node.data == "brackets":
        return parts[1]
    if any(isinstance(part, tuple | list) for part in parts):
        raise TypeError("Points and sets cannot be used in arithmetic.")
    return OPERATIONS[node.data](*parts)


def _leaf(token: Any, point: int) -> Value:
    if token.type == "NUMBER":
        return Fraction(str(token))
    if token.type != "NAME":
        return str(token)
    name = re.sub("[{}]", "", token)
    return CONSTANTS.get(name) or 1 + Fraction(zlib.crc32(f"{point}{name}".encode()) % 1008 + 1, 1009)


def _power(base: Any, exponent: Any) -> Value:
    if isinstance(base, Fraction) and isinstance(exponent, Fraction) and exponent.denominator == 1:
        bits = max(abs(base.numerator), base.denominator).bit_length()
        if (bits - 1) * abs(exponent) <= EXACT_BITS and abs(exponent) <= EXACT_BITS:
            return base**exponent
    return complex(base) ** complex(exponent)


def _root(degree: Any, value: Any) -> Value:
    if isinstance(value, Fraction) and value < 0 and degree % 2 == 1:
        return -(complex(-value) ** complex(1 / degree))
    return _power(value, 1 / degree)


def _factorial(value: Any) -> Value:
    if value not in range(171):
        raise ValueError("Only a small whole number has a factorial.")
    return Fraction(math.factorial(int(value)))


OPERATIONS: dict[str, Any] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "pow": _power,
    "sqrt": cmath.sqrt,
    "root": _root,
    "factorial": _factorial,
    "function": lambda name, value: FUNCTIONS[name](value),
}
