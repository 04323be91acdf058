"""Targets that are more than one plain answer: a set, accepted answers, a count, or the index of an option."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from statistics import fmean

from evoray.data.cells import Table, folded, items_in, members_in, structure_in
from evoray.data.chats import is_calls
from evoray.data.columns import CLASS_NAMES, are_labels, plain_number, rating_scale
from evoray.data.dataset import OPTION_NAME, ListMeaning
from evoray.data.scripts import words_of
from evoray.errors import InputError
from evoray.formatting import counted, listed

ACCEPTED_NAMES = re.compile(r"answers\b|ideal|alias|accept|reference")
SET_NAMES = re.compile(r"labels|tags|categories|topics|intents|classes|entities|keywords")
SPAN_NAMES = re.compile(r"entities|spans|mentions|keywords|keyphrases|aspects|tags")
COUNT_NAMES = ("answer", "count", "total", "sum", "result")


def list_meaning(values: Sequence[str], column: str, match: str | None) -> ListMeaning | None:
    """Whether a row needs any item of its list or all of them, and None where the target holds no lists."""
    if match in ("set", "json", "unused"):
        return "all" if match == "set" else None
    lists, name = [list(map(folded, items)) for items in map(items_in, values) if items is not None], folded(column)
    if not any(lists) or (len(lists) < len(values) / 2 and not ACCEPTED_NAMES.search(name)):
        return "all" if not match and _are_joined_labels(values, column) else None
    if not match and SPAN_NAMES.search(name) and not all(lists) and len(lists) == len(values) and are_single(values):
        return "all"
    if match or ACCEPTED_NAMES.search(name) or are_single(values):
        return "any"
    # A multi-hot vector or a tag for each token repeats its items, and a ranking has the same ones in every row.
    is_ordered = any(len(set(items)) < len(items) for items in lists) or len(set(map(frozenset, lists))) == 1
    may_be_ranked = _order_varies(lists) and name != "label"
    if not is_ordered and (SET_NAMES.search(name) or (_are_sets_of_labels(lists) and not may_be_ranked)):
        return "all"
    if name == "answer" and fmean(map(_share_a_word, lists)) > 0.5:
        return "any"
    raise InputError(
        f"{column!r} holds lists, such as {max(values[:20], key=len)[:80]}. Set match=exact if any one item is right, "
        "match=set if all are needed, or match=json if their order counts too."
    )


def fill_empty_lists(tables: Mapping[str, Table], target: str, match: str | None, notes: list[str]) -> None:
    """If the target lists what a row contains, such as its entities, fill empty cells with an empty list.

    This is skipped if the file writes out its empty lists, and for a split with no lists at all.
    """
    labelled = [table for table in tables.values() if any(row.get(target) for row in table)]
    empty = [row for table in labelled for row in table if not row.get(target)]
    values = [row[target] for table in labelled for row in table if row.get(target)]
    if empty and "[]" not in values and _lists_findings(values, target, match):
        for row in empty:
            row[target] = "[]"
        notes.append(f"{counted(len(empty), 'row')} without {target} treated as having an empty list")


def are_named(rows: Table, options: str | None, first: str) -> bool:
    """Whether every option begins with the letter or number by which the target names it."""

    def has_names(row: dict[str, str]) -> bool:
        names = [OPTION_NAME.match(text) for text in items_in(row[str(options)]) or ()]
        wanted = [str(int(first) + n) if first.isdigit() else chr(ord(first) + n) for n in range(len(names))]
        return [name and name[1].upper() for name in names] == wanted

    return options is not None and all(map(has_names, rows))


def as_one_label(text: str) -> str:
    """A list as a single label: its one item, or its sorted items. One that repeats items is a vector, and stays."""
    items = [*filter(None, items_in(text) or ())] or [text]
    if len(distinct := set(map(folded, items))) == 1:
        return items[0]
    return json.dumps(sorted(items) if len(distinct) == len(items) else items, ensure_ascii=False)


def are_single(values: Sequence[str]) -> bool:
    """Whether each list has only one answer, perhaps in several spellings."""
    return all(len(set(map(folded, items_in(value) or [value]))) == 1 for value in values)


def name_members(rows: Table, target: str, words: Mapping[str, str]) -> list[str]:
    """Applies data.labels to each row's set, in place, and returns the sets' labels, or none if they are free text."""
    named = {folded(label): word for label, word in words.items()}
    for row in rows if named else ():
        renamed = [named.get(folded(each), each) for each in members_in(row[target])]
        row[target] = json.dumps(renamed, ensure_ascii=False)
    members = [member for row in rows for member in members_in(row[target])]
    if not are_labels(members, target if CLASS_NAMES.search(target) else ""):
        return []
    return sorted({folded(each): each for each in reversed(members)}.values())


def are_counts(values: Sequence[str], column: str) -> bool:
    """Whether repeated integers are amounts and not classes: the column name says so, or they start above 1."""
    if not all(re.fullmatch(r"\d{1,6}", value) for value in values) or len(numbers := set(map(int, values))) <= 2:
        return False
    return folded(column) in COUNT_NAMES or (min(numbers) > 1 and max(numbers) - min(numbers) < 2 * len(numbers))


def checked_scale(values: Sequence[str], column: str, match: str | None) -> list[float]:
    """The scale of a target that holds ratings, each of which has to be a number."""
    scale = rating_scale(values, column, match == "number") if match in (None, "number") else []
    if scale and (odd := sorted({value for value in values if plain_number(value) is None})):
        raise InputError(
            f"{column!r} holds ratings, but also {listed(odd)}. Correct those cells, or skip their rows with "
            "data.skip_labels. If they are answers too, set match=math."
        )
    return scale


def options_among(rows: Table, inputs: Sequence[str], target: str) -> tuple[str | None, str]:
    """The input that lists each row's options, if the target points into it, and what the first option is called."""
    for column in inputs:
        pairs = [(folded(row[target]), list(map(folded, items_in(row[column]) or ()))) for row in rows]
        if not any(len(options) > 1 for _, options in pairs):
            continue
        letters = all(len(answer) == 1 and 0 <= ord(answer) - ord("a") < len(options) for answer, options in pairs)
        if letters or all(answer in options for answer, options in pairs):
            return column, "A"
        places = [(int(answer) if answer.isdecimal() else -1, len(options)) for answer, options in pairs]
        firsts = [str(first) for first in (0, 1) if all(0 <= place - first < count for place, count in places)]
        if len(firsts) > 1:
            raise InputError(
                f"It is not clear whether {target!r} counts the options of {column!r} from 0 or from 1. "
                "Give each number its letter, as in 'data.labels={1: A, 2: B}'."
            )
        if firsts:
            return column, firsts[0]
    return None, "A"


def _lists_findings(values: Sequence[str], column: str, match: str | None) -> bool:
    """Whether the cells are lists of objects, of entities or of labels that all apply, and not of accepted answers."""
    if match in ("label", "exact") or ACCEPTED_NAMES.search(folded(column)) or is_calls(structure_in(values[0])):
        return False
    are_lists = all(isinstance(structure_in(value), list) or items_in(value) for value in values)
    if are_lists and (SPAN_NAMES.search(folded(column)) or all(items_in(value) is None for value in values)):
        return True
    try:
        return list_meaning(values, column, "set" if match == "set" else None) == "all"
    except InputError:
        return False


def _are_sets_of_labels(lists: Sequence[Sequence[str]]) -> bool:
    """Whether a few labels come in several combinations. Spellings of one answer would always come together."""
    combinations = Counter(label for each in {frozenset(map(folded, items)) for items in lists} for label in each)
    sizes_differ = len(set(map(len, lists))) > 1
    return are_labels([item for items in lists for item in items]) and max(combinations.values()) > 1 and sizes_differ


def _order_varies(lists: Sequence[Sequence[str]]) -> bool:
    return len(set(map(tuple, lists))) > len({tuple(sorted(items)) for items in lists})


def _are_joined_labels(values: Sequence[str], column: str) -> bool:
    """Whether cells such as `billing|delivery` join labels: most of these also stand alone, or their order varies."""
    if any(re.fullmatch(r"[-\d.,$ ]+", value) for value in values if "," in value):
        return False
    sets = [list(map(folded, members_in(value))) for value in values]
    alone, joined = ({label for each in sets if (len(each) > 1) == several for label in each} for several in (0, 1))
    if len(joined & alone) > max(1, len(joined) / 2) and _are_sets_of_labels(sets):
        return True
    is_shuffled = _order_varies(sets) and are_labels([label for each in sets for label in each])
    if is_shuffled and not SET_NAMES.search(folded(column)):
        raise InputError(f"{column!r} joins labels in varying order. Set match=exact if it counts, or else match=set.")
    return is_shuffled


def _share_a_word(items: Sequence[str]) -> bool:
    """Whether all items of a list share a word, as the spellings of one answer tend to."""
    return bool(items) and bool(set.intersection(*(set(words_of(item)) for item in items)))
