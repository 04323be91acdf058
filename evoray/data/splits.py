"""From stored tables to three checked splits."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from numpy.random import Generator, default_rng

from evoray.data.columns import MOST_LABELS, choose_columns, holds_labels, listed
from evoray.data.dataset import SPLITS, Dataset, Row
from evoray.data.tables import Table, read_tables
from evoray.errors import InputError
from evoray.spec.common import Data

CUT_SHARE = 0.25
"""A missing split takes this share of train."""
NO_LABEL = "-1"


def read_dataset(spec: Data, seed: int) -> Dataset:
    tables = read_tables(spec.path)
    inputs, target = choose_columns(tables["train"], spec)
    classify = spec.task == "classification" or (
        spec.task is None and bool(spec.labels or holds_labels(tables["train"], target))
    )
    notes: list[str] = []
    splits = {name: _complete(table, name, [*inputs, target], notes) for name, table in tables.items()}
    labels = _name_labels(splits, target, spec.labels, notes) if classify else []

    def spread(name: str, purpose: int) -> Table:
        rng = default_rng([seed, SPLITS.index(name), purpose])
        return _spread(splits[name], target if classify else None, rng)

    def question(row: Row) -> tuple[str, ...]:
        return tuple(row[column] for column in inputs)

    if missing := [name for name in SPLITS if not splits.get(name)]:
        if "train" in missing:
            raise InputError(f"The train split has no row with all of {listed([*inputs, target])} filled in.")
        # Rows that ask the same stay together, so that the search sees no test question.
        rows = spread("train", 0)
        questions = list(dict.fromkeys(map(question, rows)))
        size = int(len(questions) * CUT_SHARE)
        if not size:
            raise InputError(f"{len(questions)} different rows are too few to cut into train, validation and test.")
        home = dict(zip(questions, (name for name in missing for _ in range(size)), strict=False))
        splits |= {
            name: [row for row in rows if home.get(question(row), "train") == name] for name in ["train", *missing]
        }
        notes.append(f"{' and '.join(missing)} cut from train")
    limited = {name: spread(name, 1)[: getattr(spec.limit, name)] for name in SPLITS}
    searched = {question(row) for name in ("train", "validation") for row in limited[name]}
    if shared := sum(question(row) in searched for row in limited["test"]):
        notes.append(f"{shared} test rows also occur in train or validation, which flatters the test scores")
    return Dataset(inputs, target, labels, limited, notes)


def _complete(table: Table, split: str, columns: Sequence[str], notes: list[str]) -> Table:
    present = list(dict.fromkeys(column for row in table for column in row))
    if absent := [column for column in columns if column not in present]:
        raise InputError(f"The {split} split has no column {listed(absent)}. Its columns are {listed(present)}.")
    rows = [{column: row[column] for column in columns} for row in table if all(map(row.get, columns))]
    if len(rows) < len(table):
        notes.append(f"{len(table) - len(rows)} of {len(table)} {split} rows skipped: an input or the target is empty")
    return rows


def _name_labels(splits: Mapping[str, Table], target: str, words: Mapping[str, str], notes: list[str]) -> list[str]:
    """Give each row its label's word, in place. Labels that differ only in case take their commonest spelling."""
    stored = Counter(row[target] for rows in splits.values() for row in rows)
    if NO_LABEL in stored and NO_LABEL not in words:
        raise InputError(
            f"{stored[NO_LABEL]} rows have the label -1, which often marks a row without one. "
            "Remove them, or name every label, as in data.labels='{-1: negative, 1: positive}'."
        )
    spelling = {label.casefold(): label for label, _ in reversed(stored.most_common())}
    if words:
        spelling = {label.casefold(): word for label, word in words.items()}
        if unnamed := sorted(label for label in stored if label.casefold() not in spelling):
            raise InputError(f"data.labels has no word for {listed(unnamed)}. It names {listed(list(words))}.")
    for rows in splits.values():
        for row in rows:
            row[target] = spelling[row[target].casefold()]
    labels = sorted({row[target] for rows in splits.values() for row in rows})
    if not 2 <= len(labels) <= MOST_LABELS:
        raise InputError(
            f"Expected 2 to {MOST_LABELS} labels in {target!r}, but found {len(labels)}: {listed(labels)}."
        )
    if unseen := sorted(set(labels) - {row[target] for row in splits["train"]}):
        raise InputError(
            f"The train split lacks the label {listed(unseen)}, which another split has. "
            "Correct it in the data, or map it to another with data.labels."
        )
    return labels


def _spread(rows: Table, label: str | None, rng: Generator) -> Table:
    """A random order in which every stretch has the labels in their overall shares, however rare one is."""
    groups: dict[str, Table] = defaultdict(list)
    for row in rows:
        groups[row[label] if label else ""].append(row)
    placed = [
        (place, row)
        for group in groups.values()
        for place, row in zip((rng.permutation(len(group)) + rng.random()) / len(group), group, strict=True)
    ]
    return [row for _, row in sorted(placed, key=lambda pair: pair[0])]
