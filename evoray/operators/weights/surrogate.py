"""A model of how each row's loss depends on a small genome, which tells far more than one fitness for each child."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import expit

Array = NDArray[np.float64]
PENALTIES = (0.012, 0.003, 0.05)
"""What a step's squared length costs in mean loss. Each gives one step: a middling, a long and a short one."""
RIDGE = 0.05
"""In units of the squared radius."""
LOSS_RANGE = (1e-6, 30)


def promising_steps(offsets: Array, losses: Array, radius: float) -> list[Array]:
    """Steps from a centre that should lower the mean loss.

    `offsets` has each scored genome less that centre, which comes first, and `losses` has its loss on each row.
    A row's log-odds of a mistake are taken to be linear in the genome. Genomes beyond the `radius` count for little.
    """
    odds = np.log(np.expm1(losses.clip(*LOSS_RANGE)))
    nearness = (1 + np.square(offsets / radius).mean(axis=1)) ** -2
    nearness /= nearness.sum()
    centred = offsets - nearness @ offsets
    weighed = centred.T * nearness
    slopes = np.linalg.solve(weighed @ centred + RIDGE * radius**2 * np.eye(len(weighed)), weighed @ odds)

    def cost_and_gradient(step: Array, penalty: float) -> tuple[float, Array]:
        expected = odds[0] + step @ slopes
        cost = np.logaddexp(0, expected).mean() + penalty * step @ step
        return cost, slopes @ expit(expected) / len(expected) + 2 * penalty * step

    return [minimize(cost_and_gradient, offsets[0], (each,), "L-BFGS-B", jac=True).x for each in PENALTIES]
