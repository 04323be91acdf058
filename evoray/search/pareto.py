"""Non-dominated sorting and crowding distance (NSGA-II, Deb et al. 2002).

`costs` has a row for each candidate and a column for each objective, and lower is better.
A row with a NaN or an infinity is invalid: it ranks behind every valid row and is on no front.
"""

from collections.abc import Sequence

import moocore
import numpy as np
from numpy.typing import NDArray

from evoray.search.candidates import Candidate, Objective

Costs = NDArray[np.float64]


def ranks(costs: Costs) -> NDArray[np.int64]:
    """The front of each row, from 0. Equal rows share a front."""
    valid = np.isfinite(costs).all(axis=1)
    result = np.zeros(len(costs), dtype=np.int64)
    if valid.any():
        result[valid] = moocore.pareto_rank(costs[valid])
        result[~valid] = result.max() + 1
    return result


def crowding(costs: Costs) -> NDArray[np.float64]:
    """The distance between each row's neighbours on one front, as a share of each objective's range, averaged.

    The ends of a range are infinitely far. A constant objective has no ends and adds nothing.
    Of equal rows the first counts, and the others get 0.
    """
    distance = np.zeros(len(costs))
    distinct = np.sort(np.unique(costs, axis=0, return_index=True)[1])
    for column in costs.T:
        order = distinct[np.argsort(column[distinct], kind="stable")]
        values = column[order]
        if np.isfinite(values).all() and values[-1] > values[0]:
            distance[order[1:-1]] += (values[2:] - values[:-2]) / (values[-1] - values[0])
            distance[order[[0, -1]]] = np.inf
    return distance / costs.shape[1]


def best_first(costs: Costs) -> NDArray[np.intp]:
    """Row numbers by front, then by falling crowding distance, then by position."""
    rank = ranks(costs)
    by_rank = np.argsort(rank, kind="stable")
    distance = np.zeros(len(costs))
    for rows in np.split(by_rank, np.flatnonzero(np.diff(rank[by_rank])) + 1):
        if len(rows) > 1:
            distance[rows] = crowding(costs[rows])
    return np.lexsort((-distance, rank))


def costs_of(candidates: Sequence[Candidate], objectives: Sequence[Objective]) -> Costs:
    values = [[each.score.values.get(objective.name, np.nan) for objective in objectives] for each in candidates]
    signs = [-1.0 if objective.maximize else 1.0 for objective in objectives]
    return np.array(values, dtype=np.float64).reshape(len(candidates), len(objectives)) * signs


def survivors(candidates: Sequence[Candidate], objectives: Sequence[Objective], count: int) -> list[Candidate]:
    """NSGA-II's survival. With one objective it is simply the best `count`."""
    return [candidates[row] for row in best_first(costs_of(candidates, objectives))[:count].tolist()]


def front(candidates: Sequence[Candidate], objectives: Sequence[Objective]) -> list[Candidate]:
    """The valid candidates that no other dominates, in their given order."""
    costs = costs_of(candidates, objectives)
    return [candidates[int(row)] for row in np.flatnonzero((ranks(costs) == 0) & np.isfinite(costs).all(axis=1))]
