"""From stored labels to the words that a model answers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from evoray.data.cells import Table, folded
from evoray.errors import InputError
from evoray.formatting import counted, listed

MOST_LABELS = 10_000
NO_LABEL = "-1"
NUMBER = re.compile(r"-?[\d.]+")
REMEDY = "data.labels maps a label to another, and data.skip_labels skips its rows"
RARE = 4
"""A label with fewer rows than this cannot be represented in every split."""


def without_skipped(rows: Table, target: str, skip: Sequence[str], notes: list[str]) -> Table:
    unwanted = set(map(folded, skip))
    if unwanted and (skipped := Counter(row[target] for row in rows if folded(row[target]) in unwanted)):
        notes.append(
            f"{counted(skipped.total(), 'row')} of {listed(list(skipped))} skipped because of data.skip_labels"
        )
        return [row for row in rows if row[target] not in skipped]
    return rows


def rename(rows: Table, target: str, words: Mapping[str, str], notes: list[str], known: Sequence[str] = ()) -> None:
    """Replace each label with its word, in place. Variants of a label get its `known` or most common spelling."""
    stored = Counter(row[target] for row in rows)
    spelling = {folded(label): " ".join(label.split()) for label, _ in reversed(stored.most_common())}
    given = {folded(label): word for label, word in words.items()}
    named = {folded(word): word for word in (*given.values(), *known)} | given
    if NO_LABEL in spelling and NO_LABEL not in named:
        marked = sum(count for label, count in stored.items() if folded(label) == NO_LABEL)
        raise InputError(
            f"The label -1, in {counted(marked, 'row')}, often marks a row without one. "
            "Skip such rows with data.skip_labels=-1, or name it, as in data.labels='{-1: negative, 1: positive}'."
        )
    unnamed = sorted(spelling[label] for label in spelling if label not in named)
    # Labels that are words may stay as they are, unless data.labels has a key that matches no label: a typo.
    if given and unnamed and not known and (given.keys() - spelling or any(map(NUMBER.fullmatch, unnamed))):
        raise InputError(f"data.labels has no word for {listed(unnamed)}. It names {listed(list(words))}.")
    if variants := [label for label in stored if label != spelling[folded(label)]]:
        notes.append(f"{listed(variants)} counted as {listed([spelling[folded(each)] for each in variants])}")
    word_of = {label: (spelling | named)[folded(label)] for label in stored}
    for row in rows:
        row[target] = word_of[row[target]]


def checked_labels(splits: Mapping[str, Table], target: str, notes: list[str]) -> list[str]:
    counts = Counter(row[target] for rows in splits.values() for row in rows)
    labels = sorted(counts)
    if not 2 <= len(labels) <= MOST_LABELS:
        raise InputError(
            f"Expected 2 to {MOST_LABELS:,} labels in {target!r}, found {len(labels):,}: {listed(labels)}. "
            "If it holds free text, set data.task=text."
        )
    if unseen := sorted(set(labels) - {row[target] for row in splits["train"]}):
        raise InputError(f"The label {listed(unseen)} is in another split but missing from train. {REMEDY}.")
    if rare := [label for label in labels if counts[label] < RARE]:
        notes.append(
            f"fewer than {RARE} rows have the label {listed(rare)}, so it may be missing from a split. {REMEDY}"
        )
    return labels
