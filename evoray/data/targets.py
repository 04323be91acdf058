"""What a target holds beyond one plain answer: a set, accepted answers, a count, or the place of an option."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from evoray.data.cells import Table, folded, items_in, members_in
from evoray.data.columns import are_labels
from evoray.data.dataset import ListMeaning
from evoray.data.scripts import words_of
from evoray.errors import InputError

ACCEPTED_NAMES = re.compile(r"answers\b|ideal|alias|accept|reference")
SET_NAMES = re.compile(r"labels|tags|categories|topics|intents|classes|entities|keywords")
COUNT_NAMES = ("answer", "count", "total", "sum", "result")


def list_meaning(values: Sequence[str], column: str, match: str | None) -> ListMeaning | None:
    """Whether a row needs any item of its list or all of them, and None where the target holds no lists."""
    if match in ("set", "json", "unused"):
        return "all" if match == "set" else None
    lists, name = [items for items in map(items_in, values) if items is not None], folded(column)
    if not lists or (len(lists) < len(values) / 2 and not ACCEPTED_NAMES.search(name)):
        return "all" if not match and _are_joined_labels(values) else None
    if match or ACCEPTED_NAMES.search(name) or all(len(set(map(folded, items))) == 1 for items in lists):
        return "any"
    if SET_NAMES.search(name) or _are_sets_of_labels(lists):
        return "all"
    if name == "answer" and fmean(map(_are_alike, lists)) > 0.5:
        return "any"
    raise InputError(
        f"{column!r} holds lists, such as {json.dumps(max(lists[:20], key=len), ensure_ascii=False)[:80]}. Set "
        "match=exact if any one item is right, match=set if all are needed, or match=json if their order counts too."
    )


def as_one_label(text: str) -> str:
    """A list as a single label: its one item, or else its items in a fixed order."""
    items = {folded(item): item for item in reversed(items_in(text) or [text])}
    return items.popitem()[1] if len(items) == 1 else json.dumps(sorted(items.values()), ensure_ascii=False)


def are_single(values: Sequence[str]) -> bool:
    """Whether each list has only one answer, perhaps in several spellings."""
    return all(len(set(map(folded, items_in(value) or [value]))) == 1 for value in values)


def name_members(rows: Table, target: str, words: Mapping[str, str]) -> list[str]:
    """Give the members of each row's set their words, in place, and return the labels if the sets are made of a few."""
    named = {folded(label): word for label, word in words.items()}
    for row in rows if named else ():
        row[target] = json.dumps(
            [named.get(folded(each), each) for each in members_in(row[target])], ensure_ascii=False
        )
    members = [member for row in rows for member in members_in(row[target])]
    return sorted({folded(each): each for each in reversed(members)}.values()) if are_labels(members) else []


def are_counts(values: Sequence[str], column: str) -> bool:
    """Whether whole numbers that repeat are amounts. The numbers of classes begin at 0 or 1, and are no `answer`."""
    if not all(re.fullmatch(r"\d{1,6}", value) for value in values) or len(numbers := set(map(int, values))) <= 2:
        return False
    return folded(column) in COUNT_NAMES or (min(numbers) > 1 and max(numbers) - min(numbers) < 2 * len(numbers))


def options_among(rows: Table, inputs: Sequence[str], target: str) -> tuple[str | None, str]:
    """The input that lists each row's options, if the target points into it, and what the first option is called."""
    for column in inputs:
        if not all(len(items_in(row[column]) or ()) > 1 for row in rows):
            continue
        pairs = [(folded(row[target]), list(map(folded, items_in(row[column]) or ()))) for row in rows]
        letters = all(len(said) == 1 and 0 <= ord(said) - ord("a") < len(options) for said, options in pairs)
        if letters or all(said in options for said, options in pairs):
            return column, "A"
        firsts = [
            str(first)
            for first in (0, 1)
            if all(said.isdecimal() and 0 <= int(said) - first < len(options) for said, options in pairs)
        ]
        if len(firsts) > 1:
            raise InputError(
                f"It is not clear whether {target!r} counts the options of {column!r} from 0 or from 1. "
                "Give each number its letter, as in 'data.labels={1: A, 2: B}'."
            )
        if firsts:
            return column, firsts[0]
    return None, "A"


def _are_sets_of_labels(lists: Sequence[Sequence[str]]) -> bool:
    """Whether a few labels come in several combinations. Spellings of one answer would always come together."""
    combinations = Counter(label for each in {frozenset(map(folded, items)) for items in lists} for label in each)
    sizes_differ = len(set(map(len, lists))) > 1
    return are_labels([item for items in lists for item in items]) and max(combinations.values()) > 1 and sizes_differ


def _are_joined_labels(values: Sequence[str]) -> bool:
    """Whether cells such as `billing|delivery` join labels of which most also stand alone."""
    sets = [list(map(folded, members_in(value))) for value in values]
    alone, joined = ({label for each in sets if (len(each) > 1) == several for label in each} for several in (0, 1))
    worded = not any(re.fullmatch(r"[-\d.,$ ]+", value) for value in values if "," in value)
    return worded and len(joined & alone) > max(1, len(joined) / 2) and _are_sets_of_labels(sets)


def _are_alike(items: Sequence[str]) -> bool:
    """Whether a list has one answer, or answers that share a word, as spellings of one answer tend to."""
    return bool(items) and bool(set.intersection(*(set(words_of(item)) for item in items)))
