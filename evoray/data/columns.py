"""Which columns are read, which is the answer, and whether the answers are labels."""

import re
from collections import Counter
from collections.abc import Sequence

from evoray.data.cells import Table, folded
from evoray.errors import InputError
from evoray.spec.common import Data
from evoray.words import listed

TARGET_NAMES = ("label", "labels", "target", "class", "summary", "answer", "output")
ROW_NUMBER = re.compile(r"(?:.*[_ ])?(?:id|idx|index)", re.IGNORECASE)
MOST_LABELS = 200
MANY_NUMBERS = 20


def columns_of(table: Table) -> list[str]:
    return list(dict.fromkeys(column for row in table for column in row))


def choose_columns(table: Table, spec: Data) -> tuple[list[str], str]:
    """The input columns and the target column. They are inferred only where one reading is possible."""
    columns = columns_of(table)
    inputs = [_named(name, columns, "data.inputs") for name in spec.inputs]
    rest = [column for column in columns if column not in inputs and not ROW_NUMBER.fullmatch(column)]
    if spec.target:
        target = _named(spec.target, columns, "data.target")
    else:
        usual = [column for column in rest if folded(column) in TARGET_NAMES]
        labelled = [column for column in rest if holds_labels(table, column) and _varies(table, column)]
        # A ticket's Summary is no answer where the table also has its Team.
        if usual and spec.task in (None, "classification") and set(usual).isdisjoint(labelled):
            usual += labelled
        targets = usual or (rest if inputs and len(rest) == 1 else labelled)
        if len(targets) != 1:
            raise _unclear("data.target", "holds the answer", columns, "NAME")
        target = targets[0]
    if target in inputs:
        raise InputError(f"data.inputs has {target!r}, which is the target: the model would be shown the answer.")
    if not inputs:
        inputs = [each for each in rest if each != target and _varies(table, each) and _is_filled(table, each)]
        # A second column of labels may well be the answer under another name.
        pair = len(inputs) == 2 and not any(holds_labels(table, column) for column in inputs)
        if len(inputs) != 1 and not pair:
            raise _unclear("data.inputs", "the model should read", columns, "[NAME, ...]")
    return inputs, target


def holds_labels(table: Table, column: str) -> bool:
    """Labels are few, and each occurs twice on average. Many scattered numbers, of which many occur once, are not."""
    values = [row[column].casefold() for row in table if row.get(column)]
    if len(set(values)) > MANY_NUMBERS and all(re.fullmatch(r"-?\d{1,15}(\.\d+)?", value) for value in values):
        numbers, once = list(map(float, values)), [value for value, count in Counter(values).items() if count == 1]
        if max(numbers) - min(numbers) > 2 * len(set(values)) and len(once) > len(set(values)) / 4:
            return False
    return 0 < len(set(values)) <= min(MOST_LABELS, len(values) / 2)


def _varies(table: Table, column: str) -> bool:
    return len({row.get(column) for row in table} - {None, ""}) > 1


def _is_filled(table: Table, column: str) -> bool:
    return sum(bool(row.get(column)) for row in table) > len(table) / 2


def _named(name: str, columns: Sequence[str], key: str) -> str:
    matches = [column for column in columns if folded(column) == folded(name)]
    if not matches:
        several = f" Several are written '{key}=[A, B]'." * ("," in name and key == "data.inputs")
        raise InputError(f"{key}: there is no column {name!r}. The columns are {listed(columns)}.{several}")
    return matches[0]


def _unclear(key: str, role: str, columns: Sequence[str], form: str) -> InputError:
    return InputError(
        f"Set {key}: it is not clear which column {role}. Write '{key}={form}'. The columns are {listed(columns)}. "
        "If those are not their names, see data.columns, data.skip_rows and data.delimiter."
    )
