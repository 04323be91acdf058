"""An evaluator gives an outcome for each example. Every metric and interval is computed from those outcomes."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import mode
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evoray.search.candidates import Genome, Score
from evoray.search.evidence import worst
from evoray.search.metrics import label_columns

Example = Any
"""What a genome is evaluated on, usually a row of a table. A problem without data has a single example."""
BLOCK_ROWS = 32


class Unscorable(Exception):
    """A block of examples could not be evaluated, so its candidate gets no score. The message says why."""


@dataclass(frozen=True)
class Outcome:
    answer: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    """Each metric and each cost on this example."""
    feedback: str = ""
    labels: Sequence[str] = ()
    """The true label and the answered one, which is empty if the answer names none."""
    caveats: Sequence[str] = ()
    unmatched: bool = False
    """The reply has no answer of the expected kind."""
    unanswered: bool = False
    """A server gave no reply or no rating, which says nothing of the prompt. The row's values do not count."""
    refused: bool = False
    """The model gave no reply to this row. An operator that was shown it might be refused in turn."""
    fields: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Such a pair of labels for each field of a JSON answer that has labels."""
    remarks: Mapping[str, str] = field(default_factory=dict)
    """A pipeline's feedback for single parts of its prompt, by their names."""
    trace: Sequence[str] = ()
    """A line for each of a pipeline's first calls, with what was sent and what came back."""
    logprobs: Sequence[float] = ()
    """The log-probability of each label without any offset, where the model gives them."""

    @property
    def label_pairs(self) -> Mapping[str, Sequence[str]]:
        """The true and the answered label by field. An answer that is a single label has the field `label`."""
        return {"label": self.labels} if self.labels else self.fields


class Evaluator(ABC):
    examples: Mapping[str, Sequence[Example]]
    """The examples by split. `validation` gives the fitness, `confirmation` checks a winner, and `test` is reported."""
    metrics: Sequence[str]
    """The values that get confidence intervals. The first decides which examples count as mistakes."""
    block_rows = BLOCK_ROWS
    """The most examples that are evaluated and recorded together."""

    @abstractmethod
    async def evaluate(self, genome: Genome, examples: Sequence[Example]) -> list[Outcome]:
        """The outcome of each example, in order. It raises `Unscorable` for a genome that cannot be evaluated."""


def columns(outcomes: Sequence[Outcome], names: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """For each name a value for each row, whose mean is the metric and whose spread gives its standard error.

    An unanswered row gets the mean of the others, so that it neither raises nor lowers the metric.
    """
    known = np.array([not each.unanswered for each in outcomes])
    answered = [each for each in outcomes if not each.unanswered]
    macro = [name for name in names if name not in answered[0].values]
    by_label = label_columns(*np.array([each.labels for each in answered]).T) if macro else {}
    table = {}
    for name in names:
        column = by_label[name] if name in macro else np.array([each.values[name] for each in answered])
        table[name] = np.full(len(outcomes), column.mean())
        table[name][known] = column
    return table


def mark(outcome: Outcome, metric: str) -> float:
    """How well one row did. A macro average has no value of its own for a row, so accuracy stands in."""
    return outcome.values.get(metric, outcome.values.get("accuracy", 0))


def confusions(outcomes: Sequence[Outcome]) -> dict[str, dict[str, dict[str, int]]]:
    """For each field and true label, how often each label was answered. The empty one stands for any other answer."""
    counts: dict[str, dict[str, dict[str, int]]] = {}
    for (name, true, said), count in sorted(
        Counter((n, *p) for o in outcomes for n, p in o.label_pairs.items()).items()
    ):
        counts.setdefault(name, {}).setdefault(true, {})[said] = count
    return counts


def score_of(outcomes: Sequence[Outcome], names: Sequence[str], data_set: str = "") -> Score:
    """The means of all values, with the columns of `names`. The first of those tells which rows are mistakes."""
    if not outcomes:
        return Score(error="the split has no rows")
    unanswered = [place for place, each in enumerate(outcomes) if each.unanswered]
    if len(unanswered) > len(outcomes) / 2:
        reason = mode(caveat for place in unanswered for caveat in outcomes[place].caveats)
        return Score(error=f"most rows got no answer ({reason})")
    places = [place for place, each in enumerate(outcomes) if not each.unanswered]
    shared = [name for name in outcomes[places[0]].values if all(name in outcomes[each].values for each in places)]
    table = columns(outcomes, list(dict.fromkeys((*names, *shared))))
    mistakes = (places[each] for each in worst([mark(outcomes[place], names[0]) for place in places]))
    return Score(
        # Rounded, so that equal scores tie whatever the order of their sums.
        {name: float(f"{column.mean():.12g}") for name, column in table.items()},
        len(outcomes),
        dict(Counter(caveat for each in outcomes for caveat in each.caveats)),
        details={
            "columns": {name: table[name].tolist() for name in names},
            "mistakes": [[data_set, place, outcomes[place].answer[:1000]] for place in mistakes],
            "unmatched": dict(Counter(each.answer[:80] for each in outcomes if each.unmatched).most_common(3)),
            "confusions": confusions([outcomes[place] for place in places]),
        },
        unanswered=unanswered,
    )
