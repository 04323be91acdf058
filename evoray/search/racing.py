"""Racing: a child is scored on a few blocks of rows at a time, and dropped once it is unlikely to reach the front."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from evoray.search.interfaces import Limits, Objective

Columns = Mapping[str, NDArray[np.float64]]
"""For each objective, a value for each row, whose mean is the objective."""

BLOCK_ROWS = 32
DOUBT = 0.5
"""The benefit of the doubt, in standard errors."""
PRIOR_ROWS = 2
"""The weight of a rival's own spread, so that agreeing with it on every row so far is no proof of a tie."""


def blocks_of(rows: int, most: int = BLOCK_ROWS) -> list[range]:
    """Split so many rows into the fewest blocks of about equal size."""
    count = -(-rows // most)
    return [range(rows * place // count, rows * (place + 1) // count) for place in range(count)]


def rounds(blocks: Sequence[range]) -> Iterator[Sequence[range]]:
    """Each round adds half as many blocks as came before, since many looks would each be a chance to be unlucky."""
    done = 0
    while done < len(blocks):
        more = max(1, (done + 1) // 2)
        yield blocks[done : done + more]
        done += more


def optimistic_lead(gaps: NDArray[np.float64], total: int, spread: float) -> float:
    """A child's lead over a rival on all `total` rows, with the benefit of the doubt, from its `gaps` on some."""
    seen = len(gaps)
    variance = (seen * gaps.var() + PRIOR_ROWS * spread) / (seen + PRIOR_ROWS)
    return float(gaps.mean() + DOUBT * np.sqrt(variance / seen * (1 - seen / total)))


@dataclass(frozen=True)
class Rival:
    """A member of the front, with its values on all rows."""

    whole: Columns
    seen: Columns
    """Its values on the rows that the child has been scored on."""


def is_hopeless(child: Columns, rivals: Sequence[Rival], objectives: Sequence[Objective], limits: Limits) -> bool:
    """Whether a rival is as good in every objective, or a limit is broken, even with the benefit of the doubt."""

    def lead(rival: Rival, name: str, sign: int, doubted: bool = True) -> float:
        gaps, whole = sign * (child[name] - rival.seen[name]), rival.whole[name]
        return optimistic_lead(gaps, len(whole), float(whole.var())) if doubted else float(gaps.mean())

    for (name, (low, high)), rival in product(limits.items(), rivals[:1]):
        value = rival.whole[name].mean()
        if value + lead(rival, name, 1) < low or value - lead(rival, name, -1) > high:
            return True
    # What is minimised is a cost, which differs by nearly the same on every row.
    return bool(objectives) and any(
        all(lead(rival, each.name, 1 if each.maximize else -1, each.maximize) <= 0 for each in objectives)
        for rival in rivals
    )
