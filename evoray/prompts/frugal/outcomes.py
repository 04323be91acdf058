"""What became of each row, and the objectives as a value for each row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from evoray.data.metrics import LABEL_METRICS


@dataclass(frozen=True)
class Outcome:
    answer: str = ""
    values: Mapping[str, float] = field(default_factory=dict)
    feedback: str = ""
    labels: Sequence[str] = ()
    """The true label and the answered one, which is empty if the answer names none."""
    caveats: Sequence[str] = ()


def columns(outcomes: Sequence[Outcome], names: Sequence[str]) -> dict[str, NDArray[np.float64]]:
    """For each name a value for each row, whose mean is the metric and whose spread gives its standard error."""
    macro = [name for name in names if name not in outcomes[0].values]
    table = _jackknife([each.labels for each in outcomes]) if macro else {}
    return {
        name: table[name] if name in macro else np.array([each.values[name] for each in outcomes]) for name in names
    }


def _jackknife(pairs: Sequence[Sequence[str]]) -> dict[str, NDArray[np.float64]]:
    """A macro average is no mean over rows. So each row gets the metric, plus how much leaving it out would lose."""
    truth, answers = np.array(pairs).T
    true, given = (labels[:, None] == np.unique(truth) for labels in (truth, answers))
    # Row 0 counts all rows, and each further one leaves one out.
    hits, trues, givens = (each.sum(axis=0) - np.pad(each, ((1, 0), (0, 0))) for each in (true & given, true, given))
    shares = (2 * hits / np.maximum(trues + givens, 1), hits / np.maximum(givens, 1), hits / np.maximum(trues, 1))
    means = (share.mean(axis=1) for share in shares)
    return {
        name: mean[0] + (len(pairs) - 1) * (mean[1:].mean() - mean[1:])
        for name, mean in zip(LABEL_METRICS[1:], means, strict=True)
    }
