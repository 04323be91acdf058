"""Which columns are read, which is the answer, and whether the answers are labels."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import product
from statistics import fmean, median

from evoray.data.cells import Table, folded, structure_in
from evoray.data.dataset import NO_TARGET
from evoray.data.nested import paths_in
from evoray.data.scripts import word_count, words_of
from evoray.errors import InputError
from evoray.formatting import listed
from evoray.spec.common import Data

TARGET_NAMES = ("label", "labels", "target", "class", "summary", "answer", "answers", "output", "ideal", "completion")
QUESTION_NAMES = re.compile(r"(?i)question|problem|instruction|prompt")
ANSWER_NAMES = re.compile(r"(?i)expected|solution|response|reference|gold|truth|answer|output|translation")
INPUT_NAMES = ("input", "context", "passage", "choices", "options")
"""Columns of these names are inputs even where they are constant or mostly empty."""
ROW_NUMBER = re.compile(r"(?:.*[_ ])?(?:id|idx|index)", re.IGNORECASE)
CLASS_NAMES = re.compile(r"(?i)label|class|categor|intent|topic|tag|code|type")
RATING_NAMES = re.compile(r"(?i)score|rating|similarity|relatedness|relevance|stars")
RESULT_NAMES = re.compile(r"(?i)answer|result|solution|total|sum|amount|price")
MANY_LABELS = 200
"""Above this, a column holds labels only if its values are short, and its name says so or they repeat often."""
MANY_NUMBERS = 20
MANY_GRADES = 11
"""A scale with more steps than 0 to 10 is not treated as a set of classes."""


def columns_of(table: Table) -> list[str]:
    return list(dict.fromkeys(column for row in table for column in row))


def choose_columns(
    table: Table, spec: Data, placeholders: Sequence[str] = (), others: Sequence[str] = ()
) -> tuple[list[str], list[str]]:
    """The input columns and the target columns. They are inferred only if there is no ambiguity.

    Without `data.inputs`, the columns that a prompt's `placeholders` name are the inputs. One of several targets may
    be an input too, for an answer that repeats it. Rows without answers may have `others`, which are neither.
    """
    columns = {folded(column): column for column in columns_of(table)}
    named = spec.inputs or dict.fromkeys(columns[folded(each)] for each in placeholders if folded(each) in columns)
    inputs = [named_column(name, table, "data.inputs") for name in named]
    if spec.target == NO_TARGET and NO_TARGET not in columns:
        return inputs or _inferred_inputs(table, others), []
    targets = list(dict.fromkeys(named_column(name, table, "data.target") for name in spec.targets()))
    targets = targets or [_inferred_target(table, inputs, spec)]
    if set(targets) <= set(inputs):
        source = "data.inputs" if spec.inputs else "The prompt"
        raise InputError(f"{source} has {targets[0]!r}, which is the target: the model would be shown the answer.")
    return inputs or _inferred_inputs(table, targets), targets


def shared_instruction(table: Table, unused: Sequence[str]) -> str:
    """The text of the unused columns that give every row the same instruction, as Alpaca's `instruction` may."""
    named = (column for column in unused if QUESTION_NAMES.search(column) or folded(column) == "system")
    texts = (table[0].get(column, "") for column in named if not _varies(table, column))
    return "\n".join(text for text in texts if word_count(text) > 1)


def holds_labels(table: Table, column: str) -> bool:
    values = [row[column] for row in table if row.get(column)]
    return are_labels(values, column) and not all(structure_in(value) is not None for value in values)


def are_labels(texts: Sequence[str], column: str = "") -> bool:
    """Whether values occur at least twice on average. Many scattered numbers that often occur once are amounts."""
    counts = Counter(map(str.casefold, texts))
    numbers = [number for number in map(plain_number, counts) if number is not None]
    if len(numbers) == len(counts) > MANY_NUMBERS:
        once = sum(count == 1 for count in counts.values())
        if max(numbers) - min(numbers) > 2 * len(counts) and once > len(counts) / 4:
            return False
    if len(counts) > MANY_LABELS:
        repeat_often = column and len(texts) >= 5 * len(counts) and not ANSWER_NAMES.search(column)
        if not (CLASS_NAMES.search(column) or repeat_often) or median(map(word_count, counts)) > 8:
            return False
    return 0 < len(counts) <= len(texts) / 2


def rating_scale(values: Sequence[str], column: str, are_amounts: bool = False) -> list[float]:
    """The lowest and highest value if the numbers are ratings: the column name says so, or they are small decimals.

    Ratings with few steps are labels, unless the user has said that they `are_amounts`.
    """
    numbers = sorted(number for number in map(plain_number, values) if number is not None)
    if len(numbers) < 0.9 * len(values) or len(set(numbers)) <= (1 if are_amounts else MANY_GRADES):
        return []
    # A row of totals, or a typo such as 45 for 4.5, would stretch the scale and make every answer look close.
    trimmed = min(1 + len(numbers) // 100, (len(numbers) - 1) // 2)
    low, high = numbers[trimmed], numbers[-1 - trimmed]
    usual = [each for each in numbers if low == high or 2 * low - high <= each <= 2 * high - low]
    are_means = not all(map(float.is_integer, usual)) and max(map(abs, usual)) <= 10
    is_other = RESULT_NAMES.search(column) or (CLASS_NAMES.search(column) and "label" not in folded(column))
    return [usual[0], usual[-1]] if RATING_NAMES.search(column) or (are_means and not is_other) else []


def plain_number(text: str) -> float | None:
    """The number in a cell. It may have a decimal comma, unless that could be a thousands separator."""
    written = folded(text).replace("\u2212", "-") if len(text) < 40 else ""
    is_number = re.fullmatch(r"[-+]?(\d{1,15}(\.\d+|,\d\d?)?|\.\d+)(e[-+]?\d\d?)?", written)
    return float(written.replace(",", ".")) if is_number else None


def _inferred_target(table: Table, inputs: Sequence[str], spec: Data) -> str:
    """The only column with a usual target name, or else the only non-input column, or else the only one with labels."""
    others = [column for column in columns_of(table) if column not in inputs]
    named = [column for column in others if not ROW_NUMBER.fullmatch(column)]
    usual = [column for column in named if folded(column) in TARGET_NAMES]
    varying = [column for column in others if _varies(table, column)]
    repeating = [column for column in varying if are_labels([row.get(column, "") for row in table])]
    labelled = [column for column in varying if _holds_few_labels(table, column)]  # A `class_id` counts too.
    if not labelled and not usual:
        labelled = [column for column in varying if _holds_many_labels_or_scores(table, column)]
    # A ticket's `summary` may not be the answer if the table also has its `team`.
    if usual and spec.task in (None, "classification") and set(usual).isdisjoint((*labelled, *repeating)):
        usual += [column for column in labelled if column in named]
    left_over = named if inputs and len(named) == 1 and set(labelled) <= set(named) else []
    # A label such as `difficulty` may not be the answer if there is also a `solution`, or a question and another text.
    texts = [each for each in varying if each in named and each not in labelled and folded(each) not in INPUT_NAMES]
    questions = set(filter(QUESTION_NAMES.search, [*inputs, *texts]))
    rivals = [column for column in texts if labelled and (ANSWER_NAMES.search(column) or questions - {column})]
    targets = usual or left_over or labelled + rivals
    if len(targets) != 1:
        raise _unclear("data.target", "holds the answer", table, "NAME")
    return targets[0]


def _inferred_inputs(table: Table, targets: Sequence[str]) -> list[str]:
    inputs = [
        column
        for column in columns_of(table)
        if column not in targets and not ROW_NUMBER.fullmatch(column)
        if (filled := sum(bool(row.get(column)) for row in table))
        if folded(column) in INPUT_NAMES or (filled > len(table) / 2 and _varies(table, column))
    ]
    # A second column of labels may well be the answer under another name.
    is_pair = len(inputs) == 2 and not any(_holds_few_labels(table, column) for column in inputs)
    if len(inputs) != 1 and not is_pair:
        raise _unclear("data.inputs", "the model should read", table, "[NAME, ...]")
    if is_pair and (leaks := [pair for pair in product(inputs, targets) if _gives_away(table, *pair)]):
        leaking, target = leaks[-1]
        others = ", ".join(column for column in inputs if column != leaking)
        raise InputError(
            f"Set data.inputs: {leaking!r} names its row's {target} in most rows, so it may give the answer away. "
            f"Write 'data.inputs=[{others}]' to leave it out, or 'data.inputs=[{', '.join(inputs)}]' to keep it."
        )
    return inputs


def _gives_away(table: Table, column: str, target: str) -> bool:
    """Whether a column names its own row's label far more often than another label, unlike a list of all options."""
    if not _holds_few_labels(table, target):
        return False
    rows = [row for row in table[:: 1 + len(table) // 1000] if row.get(column) and row.get(target)]
    labels = {row[target]: f" {' '.join(words_of(row[target]))} " for row in rows}

    def margin(row: dict[str, str]) -> float:
        text = f" {' '.join(words_of(row[column]))} "
        others = [words in text for label, words in labels.items() if label != row[target]]
        return (labels[row[target]] in text) - fmean(others or [0])

    return bool(rows) and fmean(map(margin, rows)) > 0.5


def _holds_few_labels(table: Table, column: str) -> bool:
    """Whether a column holds labels, judging by its values. A passage that several questions share is not a label."""
    is_few = len({row.get(column) for row in table}) <= MANY_LABELS
    return is_few and folded(column) not in INPUT_NAMES and holds_labels(table, column)


def _holds_many_labels_or_scores(table: Table, column: str) -> bool:
    if RATING_NAMES.search(column) and rating_scale([row[column] for row in table if row.get(column)], column):
        return True
    return folded(column) not in INPUT_NAMES and not ROW_NUMBER.fullmatch(column) and holds_labels(table, column)


def _varies(table: Table, column: str) -> bool:
    return len({row.get(column) for row in table} - {None, ""}) > 1


def named_column(name: str, table: Table, key: str) -> str:
    matches = [column for column in columns_of(table) if folded(column) == folded(name)]
    if not matches:
        several = f" Several are written '{key}=[A, B]'." if "," in name and key == "data.inputs" else ""
        raise InputError(f"{key}: there is no column {name!r}. {_column_list(table)}{several}")
    return matches[0]


def _unclear(key: str, role: str, table: Table, form: str) -> InputError:
    return InputError(
        f"Set {key}: it is not clear which column {role}. Write '{key}={form}'. {_column_list(table)} "
        "If those are not their names, see data.columns, data.skip_rows and data.delimiter."
    )


def _column_list(table: Table) -> str:
    paths = paths_in(table[0])[:12]
    nested = f" Nested fields are named as in {', '.join(paths)}." if paths else ""
    return f"The columns are {listed(columns_of(table))}.{nested}"
