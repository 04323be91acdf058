"""The set that a reply gives as its answer, in whichever way it lists the members."""

import re
from collections.abc import Collection, Sequence

from evoray.data.cells import items_in, members_in
from evoray.matching.labels import bare, labels_named
from evoray.matching.texts import FENCED, MARKS, json_in, marked, unwrapped

NONE = re.compile(r"(?i)\W{0,9}(?:none|nothing|no labels?|n/a)\b")
PROSE = re.compile(r" \S+ |\b(?:i|it|not?|yes|sure|\w+ly)\b")
BULLET = re.compile(r"(?m)^ {0,9}(?:[-*\u2022]|\d{1,3}[.)]) +(.+?)(?:: .*)?$")
VERDICT = re.compile(r"(?im)^[-* ]{0,9}([^:\n]{1,100}):[* ]{0,9}(?:(yes|true)|no|false)\b(?! \w)")
LIST_LINES = re.compile(r"(?m)(?:[\w ]{1,30}:|.{1,200}:$)?\s*(.*(?:\n[^\n:]*[^\n:.!]$)*)")
"""After any heading, a line and the following lines that are not sentences."""


def set_in(reply: str, labels: Sequence[str], cut_off: bool = False, names: Collection[str] = ()) -> set[str] | None:
    """The members that a reply lists or says yes to, or else the `labels` that it names. `names` may hold an "and"."""
    lists = [each for each in (json_in(reply, dict, cut_off) or {}).values() if isinstance(each, list)]
    text, cut_off = unwrapped(reply, cut_off)
    if (listed := lists[0] if len(lists) == 1 else json_in(text, list, cut_off)) is not None or cut_off:
        return None if listed is None else {bare(str(each)) for each in listed}
    text, known = [*marked(text, marks=MARKS[:2]), text][0], set(map(bare, labels))
    verdicts = {bare(name): bool(yes) for name, yes in VERDICT.findall(text)}
    if not known.isdisjoint(verdicts):
        return {name for name, applies in verdicts.items() if applies}
    said = _members([*FENCED.findall(text), text][0].strip(), {*known, *names})
    if NONE.match(text) and not said <= known:
        return set()
    # An unknown member counts as an invented label, unless it is a piece of a sentence.
    if not labels or (said & known and not any(PROSE.search(odd) or labels_named(odd, labels) for odd in said - known)):
        return said or None
    return set(map(bare, labels_named(text, labels))) or None


def _members(text: str, names: Collection[str]) -> set[str]:
    """The members of a list in bullets, in brackets, between commas or on lines of their own."""
    lines = LIST_LINES.findall(text)[0].strip()
    if items := BULLET.findall(text) or items_in(lines):
        return set(map(bare, items))
    parts = [bare(each).removeprefix("and ") for each in members_in(lines.strip("[]").replace("\n", ","))]
    return {member for part in parts for member in ([part] if part in names else part.split(" and "))}
