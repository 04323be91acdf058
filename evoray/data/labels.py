"""From stored labels to the words that a model answers."""

from collections import Counter
from collections.abc import Mapping, Sequence

from evoray.data.cells import Table, folded
from evoray.data.columns import MOST_LABELS
from evoray.errors import InputError
from evoray.words import counted, listed

NO_LABEL = "-1"
RARE = 4
"""With fewer rows, a label cannot be in every split at its share."""


def rename(rows: Table, target: str, words: Mapping[str, str], notes: list[str], known: Sequence[str] = ()) -> None:
    """Give each row its label's word, in place. Labels that match take the `known` or else the commonest spelling."""
    stored = Counter(row[target] for row in rows)
    spelling = {folded(label): " ".join(label.split()) for label, _ in reversed(stored.most_common())}
    named = {folded(label): word for label, word in (*zip(known, known, strict=True), *words.items())}
    if NO_LABEL in spelling and NO_LABEL not in named:
        marked = sum(count for label, count in stored.items() if folded(label) == NO_LABEL)
        raise InputError(
            f"The label -1, in {counted(marked, 'row')}, often marks a row without one. "
            "Remove such rows, or name every label, as in data.labels='{-1: negative, 1: positive}'."
        )
    if named and (unnamed := sorted(spelling[label] for label in spelling if label not in named)):
        raise InputError(f"data.labels has no word for {listed(unnamed)}. It names {listed(list(words or known))}.")
    if twins := [label for label in stored if label != spelling[folded(label)]]:
        notes.append(f"the labels {listed(twins)} count as {listed([spelling[folded(each)] for each in twins])}")
    word_of = {label: (named or spelling)[folded(label)] for label in stored}
    for row in rows:
        row[target] = word_of[row[target]]


def checked(splits: Mapping[str, Table], target: str, notes: list[str]) -> list[str]:
    counts = Counter(row[target] for rows in splits.values() for row in rows)
    labels = sorted(counts)
    if not 2 <= len(labels) <= MOST_LABELS:
        raise InputError(
            f"Expected 2 to {MOST_LABELS} labels in {target!r}, but found {len(labels)}: {listed(labels)}."
        )
    if unseen := sorted(set(labels) - {row[target] for row in splits["train"]}):
        raise InputError(
            f"The train split lacks the label {listed(unseen)}, which another split has. "
            "Correct it in the data, or map it to another with data.labels."
        )
    if rare := [label for label in labels if counts[label] < RARE]:
        notes.append(
            f"fewer than {RARE} rows have the label {listed(rare)}, so a split may lack it. "
            "If it is a typing error, correct it or map it with data.labels"
        )
    return labels
