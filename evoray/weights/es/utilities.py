"""What each answer is worth to a row, under metrics that only whole sets of rows have, such as precision."""

from collections.abc import Mapping

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evoray.weights.judging import Judge, Undefined
from evoray.weights.problem import shares_of

SAMPLE = 256
"""The train rows on which a child finds out how its model answers so far."""
MOST_LABELS = 20
"""With more labels than this, one wrong answer stands for all, since the pairs grow with the square of their number."""
SURE = 4.0
"""The logit with which an added row gives its answer."""


def needs_sample(judge: Judge) -> bool:
    return not {"accuracy", "loss"}.issuperset(judge.metrics)


def utilities(judge: Judge, weighting: Mapping[str, float], logits: Tensor, targets: NDArray[np.int64]) -> Tensor:
    """For each true label and answer, what one more such row adds to the weighted objectives over its worst answer.

    Accuracy gives the identity, and so does a metric that tells nothing on this sample.
    """
    plain, weights = torch.eye(count := len(judge.labels)), shares_of(weighting, judge.metrics)

    def value(true: int, said: int) -> float:
        values = judge.measure(torch.cat([logits, SURE * plain[said, None]]), np.append(targets, true))
        return sum(weight * (-values[name] if name == "loss" else values[name]) for name, weight in weights.items())

    try:
        if count > MOST_LABELS:
            leads = [value(true, true) - value(true, (true + 1) % count) for true in range(count)]
            table = torch.tensor(leads, dtype=torch.float64).diag()
        else:
            rows = [[value(true, said) for said in range(count)] for true in range(count)]
            table = torch.tensor(rows, dtype=torch.float64)
    except Undefined:
        return plain
    table -= table.min(dim=1, keepdim=True).values
    # A label that the sample lacks would add a term to a macro average, which says nothing of one row's worth.
    usual = table[targets].sum(dim=1).mean()
    seen = torch.from_numpy(np.isin(np.arange(count), targets))
    return torch.where(seen[:, None], table / usual, plain).float() if usual > 0 else plain
