"""The JSON value or the set that a reply gives as its answer."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from evoray.data.cells import items_in, members_in
from evoray.prompts.matching.labels import bare, labels_named
from evoray.prompts.matching.texts import MARK, tagged

FALSE_STARTS = 50
"""How many brackets that open no JSON are tried. Each try may read the whole reply."""
NONE = re.compile(r"(?i)\W{0,9}(?:none|nothing|no labels?|n/a)\b")


def json_in(answer: str, kind: type, cut_off: bool = False) -> Any:
    """The last object or list of that `kind`, in any spacing, fence or prose. If cut off, a reply must open with it."""
    text, values, place, failures = unicodedata.normalize("NFC", answer), [], 0, 0
    while failures < FALSE_STARTS and (bracket := re.compile(r"[{\[]").search(text, place)):
        try:
            value, place = json.JSONDecoder(strict=False).raw_decode(text, bracket.start())
        except (ValueError, RecursionError):
            place, failures = bracket.end(), failures + 1
        else:
            values += [value] * isinstance(value, kind)
        if cut_off:
            return values[0] if values and re.fullmatch(r"\s*(?:```\w*\s*)?", text[: bracket.start()]) else None
    return values[-1] if values else None


def are_equal(first: Any, second: Any) -> bool:
    """As data: the order of an object's keys does not count, 1 is 1.0, and neither is `true`."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(are_equal(first[key], second[key]) for key in second)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(are_equal, first, second))
    return first == second and isinstance(first, bool) == isinstance(second, bool)


def set_in(answer: str, labels: Sequence[str], cut_off: bool = False) -> set[str] | None:
    """The members of a list in JSON, in one line or in bullets, or else the `labels` that the reply names."""
    answer = tagged(answer) or answer
    lists = [each for each in (json_in(answer, dict, cut_off) or {}).values() if isinstance(each, list)]
    listed = lists[0] if len(lists) == 1 else json_in(answer, list, cut_off)
    if listed is not None or cut_off:
        return None if listed is None else {bare(str(each)) for each in listed}
    text = MARK.split(answer)[-1].strip()
    line, known = text.partition("\n")[0], set(map(bare, labels))
    bullets = re.findall(r"(?m)^ {0,9}(?:[-*\u2022]|\d{1,3}[.)]) +(.+)", text)
    parts = items_in(line) or members_in(re.sub(r"\A[\w ]{1,30}:", "", line))
    said = {bare(each.removeprefix("and ")) for each in bullets or parts}
    if NONE.match(text) and not said <= known:
        return set()
    if said and (not labels or said <= known):
        return said
    return set(map(bare, labels_named(text, labels))) or None if labels else None
