"""Successive halving: many children get a few rows, and only the most promising get more.

A child that has not had all rows has no values. It may have a forecast of them, by which it can still breed.
"""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace

import moocore
import numpy as np

from evoray.errors import first_of
from evoray.search import pareto
from evoray.search.candidates import Candidate, Crashed, Limits, Objective, Score
from evoray.search.turns import interleaved

FACTOR = 3
"""Each rung has so many times the rows of the one before, for so many times fewer children."""


def rungs(first: int, rows: int) -> list[int]:
    """The rows that a child has had after each rung. Beyond half of all rows, it might as well have them all."""
    return [first, *rungs(first * FACTOR, rows)] if 2 * first <= rows else []


def rows_a_child(sizes: Sequence[int]) -> float:
    """What the rungs cost on average, for each child that enters the first."""
    return float(sum(np.diff([0, *sizes]) / FACTOR ** np.arange(len(sizes))))


def presumed(candidate: Candidate) -> Candidate:
    """The candidate with its forecast in the place of its values, if it has one. It is for choosing, not reporting."""
    forecast = candidate.score.details.get("forecast")
    return replace(candidate, score=replace(candidate.score, values=forecast, dropped=False)) if forecast else candidate


def excess(values: Mapping[str, float], limits: Limits) -> float:
    """How far values break their limits, each as a share of its limit. 0 where all hold."""
    total = 0.0
    for name, (low, high) in limits.items():
        total += max(0, low - values[name], values[name] - high) / (min(abs(low), abs(high)) or 1)
    return total


def promising(
    children: Sequence[Candidate], rivals: Sequence[Candidate], objectives: Sequence[Objective], limits: Limits
) -> list[Candidate]:
    """The children whose forecasts would add to the front of the `rivals`.

    The best in the first objective take turns with those that add most hypervolume. While no rival is within the
    limits, it is a gain to come nearer to them.
    """
    everyone = [presumed(each) for each in (*children, *rivals)]
    costs, over = pareto.costs_of(everyone, objectives), [excess(each.score.values, limits) for each in everyone]
    reference = costs.max(axis=0) + np.maximum(np.abs(costs.max(axis=0)), np.ptp(costs, axis=0)) + 1e-9
    front = [costs[place] for place in range(len(children), len(everyone)) if not over[place]]
    nearest = min(over[len(children) :], default=np.inf)

    def gain(place: int) -> float:
        if over[place] or not front:
            return nearest - over[place]
        if any((each <= costs[place]).all() for each in front):
            return 0
        return moocore.hypervolume([*front, costs[place]], ref=reference)

    gains = list(map(gain, range(len(children))))
    by_first = sorted(range(len(children)), key=lambda place: (over[place], *costs[place]))
    gaining = [place for place in by_first if gains[place] > 0]
    ahead = dict.fromkeys(interleaved([gaining, sorted(gaining, key=lambda place: (over[place], -gains[place]))]))
    return [children[place] for place in ahead]


async def rescored(candidates: Sequence[Candidate], score: Callable[[Candidate], Awaitable[Score]]) -> list[Candidate]:
    """The candidates with new scores, all computed at once. One whose scoring crashes gets that as its error."""

    async def scored(candidate: Candidate) -> Candidate:
        try:
            result = await score(candidate)
        except* Crashed as group:
            result = Score(error=str(first_of(group)))
        return replace(candidate, score=result)

    async with asyncio.TaskGroup() as tasks:
        scoring = [tasks.create_task(scored(each)) for each in candidates]
    return [task.result() for task in scoring]
