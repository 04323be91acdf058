"""A child's accuracy, forecast from a few of its rows and from its parents' answers to all rows.

A row's margin is the true label's logit minus the highest other logit, so it is positive where the answer is right.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evoray.weights.rows import Index

Margins = NDArray[np.float32]
DRAWS = 100
"""A child is ruled out if none of this many simulated outcomes exceeds the bar."""
LIKELY = 0.9
"""A child that exceeds the bar in more than this share of the simulations is scored in full at once."""
STEP, STEPS, FEWEST_ROWS = 1 / 24, 4, 32
"""The share of the rows that one step scores, the maximum number of steps, and the minimum rows in a step."""


def rows_to_rule_out(
    margins_of: Callable[[Index], Margins], parents: Sequence[Margins], targets: Index, bar: float, rng: Generator
) -> int | None:
    """How many rows it took to show that a child's accuracy is unlikely to exceed `bar`, or None if it still may.

    Each step scores the rows whose answers are least certain. Half of the first step's rows are random instead.
    """
    features, size = np.column_stack([*parents, np.eye(targets.max() + 1)[targets]]), int(STEP * len(targets))
    size = max(size, FEWEST_ROWS, 8 * features.shape[1])
    known, margins, certainty = np.empty(0, np.intp), np.empty(0), np.abs(parents[0])
    certainty[rng.permutation(len(targets))[: size // 2]] = -1
    for _ in range(min(STEPS, len(targets) // (4 * size))):
        rows = np.argsort(certainty, kind="stable")[:size]
        known, margins = np.append(known, rows), np.append(margins, margins_of(rows))
        if not np.isfinite(margins).all():
            break
        expected, simulated = _bootstrap(features, known, margins, rng)
        chance = np.mean(np.mean(simulated > 0, axis=0) > bar)
        if not chance:
            return len(known)
        if chance > LIKELY:
            break
        certainty = np.abs(expected)
        certainty[known] = np.inf
    return None


def _bootstrap(features: NDArray, known: Index, margins: NDArray, rng: Generator) -> tuple[NDArray, NDArray]:
    """Each row's expected margin by least squares, and `DRAWS` simulated margins from resampled residuals."""
    solver = np.linalg.pinv(features[known])
    expected = features @ (solver @ margins)
    noise = rng.choice(margins - expected[known], (len(features), DRAWS))
    simulated = expected[:, None] + features @ (solver @ noise[known]) + noise
    simulated[known] = margins[:, None]
    return expected, simulated
