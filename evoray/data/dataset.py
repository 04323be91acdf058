"""The rows of a run, as every later step sees them."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from statistics import fmean
from typing import Any, Literal

from evoray.data.cells import folded, items_in, structure_in

SPLITS = ("train", "validation", "test")
NO_TARGET = "none"
"""The `data.target` of rows without answers."""
OPTION_NAME = re.compile(r"\A[(\[]?([A-Za-z]|\d{1,2}) ?(?:[)\]] *|[.:] +|(?<=[A-Z])[.:])")
"""The `A)`, `(A)` or `1.` with which an option may begin."""

Row = Mapping[str, str]
Rated = tuple[Row, str, float]
"""The inputs of a row, an earlier reply to them, and the rating that a person has given it."""
ListMeaning = Literal["any", "all"]
"""Whether a list of true answers needs any one of its items, or all of them."""


@dataclass(frozen=True)
class Dataset:
    inputs: Sequence[str]
    target: str
    labels: Sequence[str]
    """The possible answers of a classification, and none for any other task."""
    splits: Mapping[str, Sequence[Row]]
    notes: Sequence[str] = ()
    """What was skipped, cut or assumed while reading."""
    rows_read: int = 0
    lists: ListMeaning | None = None
    """What the target's lists mean, where it holds lists."""
    set_labels: Sequence[str] = ()
    """The labels that occur in the rows' sets. There are none where the sets hold free text."""
    options: str | None = None
    """The input column that holds a list of options."""
    first_option: str = "A"
    """The letter or number of the first option, as the target counts them."""
    titles: Mapping[str, str] = field(default_factory=dict)
    """Short names for the columns that are paths into nested fields."""
    system: str = ""
    """The system message or the instruction that all rows have in common."""
    joined: Sequence[str] = ()
    """The columns from which the target's JSON objects were made, where `data.target` names several."""
    fields: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Where the target holds JSON objects, each key with its labels, if it has any."""
    scale: Sequence[float] = ()
    """The lowest and the highest rating, where the target holds ratings."""
    named_options: bool = False
    """Whether each option begins with its own letter or number."""
    earlier: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The questions of the earlier runs that this one starts from, by the role that they had there."""
    has_answers: bool = True
    """Without answers, each row's target is empty."""
    rated: Sequence[Rated] = ()
    tools: Sequence[Mapping[str, Any]] = ()
    """The tools that the model is offered, where each target is a JSON list of the expected calls."""

    def question(self, row: Row) -> str:
        """A short hash of a row's inputs. Rows whose inputs differ only in case or spacing are the same row."""
        texts = (unicodedata.normalize("NFKC", row[column]).casefold().replace("\u200b", "") for column in self.inputs)
        bare = "\n".join("".join(text.split()) for text in texts)
        return hashlib.blake2s(bare.encode(), digest_size=6).hexdigest()

    @cached_property
    def has_shaped_prompts(self) -> set[str]:
        """The questions that an earlier run learned from or selected on, so they cannot confirm its prompts."""
        return {*self.earlier.get("lessons", ()), *self.earlier.get("validation", ())}

    @property
    def named_target(self) -> str | list[str]:
        """The target as `data.target` names it."""
        return list(self.joined) or (self.target if self.has_answers else NO_TARGET)

    @cached_property
    def list_fields(self) -> list[str]:
        """The keys of the target's JSON objects that hold lists."""
        answers = [structure_in(row[self.target]) for row in self.splits["train"]] if self.fields else []
        objects = [each for each in answers if isinstance(each, dict)]
        return [name for name in self.fields if any(isinstance(each.get(name), list) for each in objects)]

    @cached_property
    def optional_inputs(self) -> list[str]:
        """The inputs that some rows leave empty."""
        return [name for name in self.inputs if not all(row[name] for rows in self.splits.values() for row in rows)]

    @cached_property
    def all_labels(self) -> list[str]:
        """The labels of the target, of its sets and of its fields."""
        return [*self.labels, *self.set_labels, *(label for labels in self.fields.values() for label in labels)]

    @cached_property
    def decimal_comma(self) -> bool:
        """Whether the true answers write decimals with a comma, so that their 1.250 is a whole number."""
        answers = (row[self.target] for row in self.splits.get("train", ()))
        return any(re.fullmatch(r"-?[\d.]+,\d\d?|-?\d{1,3}(\.\d{3}){2,}", answer) for answer in answers)

    def is_label(self, word: str) -> bool:
        return bool(word) and folded(word) in map(folded, self.all_labels)

    def stratum(self, row: Row) -> str:
        """A row's label, or that of the first field that has labels. It is empty where there is neither."""
        key = next((name for name, labels in self.fields.items() if labels), None)
        answer = structure_in(row[self.target]) if key else None
        if isinstance(answer, dict):
            return str(answer.get(str(key)))
        return row[self.target] if self.labels else ""

    def title(self, column: str) -> str:
        return self.titles.get(column, column)

    def accepted(self, row: Row) -> list[str]:
        """The accepted answers for a row. A few-shot example shows the first."""
        return (self.lists == "any" and items_in(row[self.target])) or [row[self.target]]

    def options_of(self, row: Row) -> dict[str, str]:
        """A row's options by their letter or number."""
        texts = (self.options and items_in(row[self.options])) or []
        if self.named_options:
            texts = [OPTION_NAME.sub("", text) for text in texts]
        first = self.first_option
        names = map(str, count(int(first))) if first.isdigit() else map(chr, count(ord(first)))
        return dict(zip(names, texts, strict=False))


Sets = Mapping[str, Dataset]
"""A run's data sets by name."""


def commonest_label(sets: Mapping[str, Dataset]) -> tuple[str, float] | None:
    """The label with the best test accuracy if always predicted, and that accuracy. Sets are weighted equally."""
    if not sets or not all(data.labels for data in sets.values()):
        return None
    counts = [Counter(row[data.target] for row in data.splits["test"]) for data in sets.values()]
    shares = {label: fmean(each[label] / each.total() for each in counts) for label in counts[0]}
    return max(shares.items(), key=lambda pair: pair[1])
