"""Assigning rows to roles. Rows with the same question always get the same role."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Literal

from evoray.data.dataset import SPLITS, Dataset, Row
from evoray.errors import InputError
from evoray.formatting import counted

Splits = Mapping[str, Sequence[Row]]

CUT_SHARE = 0.25
"""A missing split takes this fraction of train."""
LEAST_CONFIRMATION = 100
"""Confirmation uses as many rows as validation has, and at least this many."""
SPARE = 4
"""Confirmation uses up to this many times its usual rows if the search leaves some budget unspent."""
MOST_LESSONS = 64
"""The maximum number of a pipeline's validation rows that are set aside for reflection."""
ROLES = ("lessons", "confirmation", "validation", "test")


def without_leaks(data: Dataset) -> Dataset:
    """The data with each question in only one split. Test has priority, then validation."""
    splits, taken, notes = dict(data.splits), set[str](), list(data.notes)
    for name, others in (("test", ""), ("validation", "test"), ("train", "validation or test")):
        rows = splits.get(name, ())
        splits[name] = [row for row in rows if data.question(row) not in taken]
        taken |= _questions(rows, data)
        if dropped := len(rows) - len(splits[name]):
            notes.append(f"{counted(dropped, f'{name} row')} dropped as duplicates of {others} rows")
    if data.splits["train"] and not splits["train"]:
        raise InputError("Every train row is also in validation or test, so none is left to learn from.")
    return replace(data, splits=splits, notes=notes)


def with_all_splits(data: Dataset, source: str = "train") -> Dataset:
    """The data with each empty split cut from `source`, whose rows come in a random order.

    A row keeps its role from an earlier run. If its file now puts it in another split, it cannot evaluate a prompt.
    """
    home = "train" if source == "train" else "validation"
    earlier = {question: role if role in SPLITS else home for question, role in _earlier_roles(data).items()}
    splits, notes = dict(data.splits), list(data.notes)
    if missing := [name for name in SPLITS if not splits[name]]:
        rows, questions = splits[source], list(dict.fromkeys(map(data.question, splits[source])))
        if not (size := int(len(questions) * (CUT_SHARE if source == "train" else 1 / 2))):
            raise InputError(f"{len(questions)} different rows are too few to cut into train, validation and test.")
        split_of = _assigned(questions, dict.fromkeys(missing, size), earlier)
        for name in (source, *missing):
            splits[name] = [row for row in rows if split_of.get(data.question(row), source) == name]
        notes.append(f"{' and '.join(missing)} cut from {source}")
    for name in ("validation", "test") if earlier else ():
        kept = [row for row in splits[name] if earlier.get(data.question(row), name) in (name, "test")]
        if len(kept) < 2:
            raise InputError(f"start_from: too few {name} rows are left that it was not optimised on. Add new rows.")
        if dropped := len(splits[name]) - len(kept):
            notes.append(f"{counted(dropped, f'{name} row')} dropped: start_from was optimised on them")
        splits[name] = kept
    return replace(data, splits=splits, notes=notes)


def with_confirmation(data: Dataset, share: float, spare: int = 1) -> Dataset:
    """The data with up to `share` of train as the split `confirmation`, and the rest of it as `lessons`.

    Only the lessons may be used for reflection or training, so the confirmation rows play no part in making or
    selecting a challenger. There are `spare` times as many of those as a confirmation needs.
    """
    if "confirmation" in data.splits:
        return data
    train = data.splits["train"]
    questions = sorted(dict.fromkeys(map(data.question, train)), key=lambda each: each not in data.has_shaped_prompts)
    size = min(int(share * len(questions)), spare * _needed(len(data.splits["validation"])))
    taught = set(questions[: len(questions) - size])
    lessons, confirmation = [row for row in train if data.question(row) in taught], _fresh(train, taught, data)
    return replace(data, splits={**data.splits, "lessons": lessons, "confirmation": confirmation})


def with_confirmation_outside_train(data: Dataset, limit: int | None) -> Dataset:
    """The data with validation divided into `lessons`, `confirmation`, and up to `limit` rows that stay.

    A program may look its answers up in the train file, and would then get every train row right.
    """
    rows = data.splits["validation"]
    if len(questions := list(dict.fromkeys(map(data.question, rows)))) < 5:
        raise InputError(f"A pipeline is scored on rows outside train, and {len(questions)} are too few for that.")
    lessons = min(MOST_LESSONS, len(questions) // 5)
    sizes = {"lessons": lessons, "validation": min(limit or len(questions), (len(questions) - lessons + 1) // 2)}
    role_of = _assigned(questions, sizes, {q: role for q, role in _earlier_roles(data).items() if role in sizes})
    taught, picking = ({each for each in role_of if role_of[each] == role} for role in sizes)
    own = {
        "lessons": [row for row in rows if data.question(row) in taught],
        "validation": [row for row in rows if data.question(row) in picking][:limit],
        "confirmation": _fresh(rows, taught | picking, data)[: SPARE * _needed(len(picking))],
    }
    uses = f"{len(own['lessons'])} for reflection and {len(own['confirmation'])} for the confirmation"
    note = f"the pipeline may read the train file, so other validation rows are used instead: {uses}"
    return replace(data, splits={**data.splits, **own}, notes=[*data.notes, note])


def distinct(rows: Iterable[Row], data: Dataset) -> list[Row]:
    """The first row of each question."""
    first: dict[str, Row] = {}
    for row in rows:
        first.setdefault(data.question(row), row)
    return list(first.values())


def with_asked_rows(data: Dataset, most: int) -> Dataset:
    """The data for a search that scores out of fold: `lessons` are the first train rows, and validation confirms."""
    own = {"lessons": distinct(data.splits["train"], data)[:most], "confirmation": []}
    return replace(data, splits={**data.splits, **own, "validation": distinct(data.splits["validation"], data)})


def confirmation_rows(splits: Splits) -> int:
    """How many rows a challenger is confirmed on, unless a budget has more to spare."""
    return min(len(splits["confirmation"]), _needed(len(splits["validation"])))


def validation_half(rows: int, role: Literal["picking", "confirmation"]) -> slice:
    """A search that trains on all train rows picks a challenger on one half of validation, and confirms on the other.

    Every slice of a split is stratified, so both halves are. A single row is in both.
    """
    return slice(max(1, rows // 2)) if role == "picking" else slice(rows // 2, None)


def roles_of(data: Dataset) -> dict[str, list[str]]:
    """The questions by their role in this run, or else in an earlier one, for a run that starts from this one."""
    roles = _earlier_roles(data)
    for split in ("test", "train", "confirmation", "validation", "lessons"):
        for question in map(data.question, data.splits[split]):
            if question not in data.has_shaped_prompts:
                roles[question] = "confirmation" if split == "train" else split
    return {role: sorted(question for question in roles if roles[question] == role) for role in ROLES}


def _earlier_roles(data: Dataset) -> dict[str, str]:
    return {question: role for role, questions in data.earlier.items() for question in questions}


def _assigned(questions: Sequence[str], sizes: Mapping[str, int], earlier: Mapping[str, str]) -> dict[str, str]:
    """Give questions their `earlier` role, or else a role that has not reached its size. The rest get none."""
    roles = {each: earlier[each] for each in questions if earlier.get(each) in sizes}
    unused, counts = (each for each in questions if each not in earlier), Counter(roles.values())
    for name, size in sizes.items():
        roles |= dict.fromkeys(islice(unused, max(0, size - counts[name])), name)
    return roles


def _fresh(rows: Iterable[Row], taken: Collection[str], data: Dataset) -> list[Row]:
    """One row for each question that nothing has learned from. Duplicates would wrongly narrow an interval."""
    by_question = {data.question(row): row for row in rows}
    return [row for each, row in by_question.items() if each not in taken and each not in data.has_shaped_prompts]


def _questions(rows: Iterable[Row], data: Dataset) -> set[str]:
    return set(map(data.question, rows))


def _needed(validation_rows: int) -> int:
    return max(LEAST_CONFIRMATION, validation_rows)
