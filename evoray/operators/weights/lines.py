"""Who mates and how large the steps are under `adam` and `es`. Each place in the population is a line of descent."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.random import Generator

from evoray.operators.weights.plans import Founding, crossover
from evoray.search.candidates import Candidate, Generation, Objective
from evoray.search.loop import Strategy
from evoray.search.operators import Proposal
from evoray.spec.weights import DRIFT
from evoray.weights.problem import FIRST_HALF, Plan, merit, qualities_of

SPREAD = 2**0.5
"""One of two mates steps so many times further than their rate, and the other so many times less far."""
NEAR_THE_BASE = 0.1
"""The highest rate of the lines that seek a low drift."""


def weightings_of(objectives: Sequence[Objective]) -> list[dict[str, float]]:
    """All qualities alike, then each of several alone, and then all with each cost."""
    names = [each.name for each in qualities_of(objectives)]
    even = dict.fromkeys(names, 1 / len(names))
    costs = (even | {each.name: 1.0} for each in objectives if each.name not in names)
    return [even, *({name: 1.0} for name in names if len(names) > 1), *costs]


class Lines(Strategy):
    """Lines come in pairs, which take the weightings in turn. A line mates only with others of its weighting."""

    least_rate = 0.0
    """The lowest rate that a better child hands on."""

    def __init__(
        self, founding: Founding, objectives: Sequence[Objective], lines: int, rate: float, state: Any = None
    ) -> None:
        self.founding, self.qualities, self.weightings = founding, qualities_of(objectives), weightings_of(objectives)
        self.weighting_of = [line // 2 % len(self.weightings) for line in range(lines)]
        self.state = state or {
            "rates": [rate * (NEAR_THE_BASE if DRIFT in weighting else 1) for weighting in self.weightings]
        }
        """The rate of each weighting, and later also the merit of the founder that each began with."""

    def initial_population(self, rng: Generator) -> list[Proposal]:
        return self.founding(rng)

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        proposals = []
        for line, weighting in enumerate(self.weighting_of):
            mates = [
                other for other, theirs in enumerate(self.weighting_of) if theirs == weighting and other != line
            ] or [line]
            far, near = sorted(
                (population[rng.choice(mates)], population[line]), key=lambda e: self._merit(e, weighting)
            )
            rate = self.state["rates"][weighting] * SPREAD ** (-1) ** line
            genome = crossover(
                near, far, rng, rate=rate, line=line, aim=self.weightings[weighting], round=self._round(weighting)
            )
            proposals.append(Proposal.of(genome, "steps", (near, far)))
        return proposals

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """A child takes its line's place, unless it has overflowed or is worse than the founder."""
        if not parents:
            return [max(children, key=lambda each: self._merit(each, weighting)) for weighting in self.weighting_of]
        by_line = {Plan.of(each.genome).line: each for each in children}
        weightings = {line: self.weighting_of[line] for line in by_line}
        kept = {
            n: e for n, e in by_line.items() if self._merit(e, weightings[n]) >= self.state["floors"][weightings[n]]
        }
        return [kept.get(line, parent) for line, parent in enumerate(parents)]

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        """Each weighting takes over the rate of its best child, or halves its rate if it has kept none."""
        rates, floors = list(self.state["rates"]), list(self.state.get("floors", ()))
        for weighting in sorted(set(self.weighting_of)):
            own = self._members(generation, weighting)
            if not generation.number:
                floors.append(self._merit(own[0], weighting))
            elif new := [each for each in own if each.generation == generation.number]:
                better = max(new, key=lambda each: self._merit(each, weighting))
                rates[weighting] = max(Plan.of(better.genome).rate, min(rates[weighting], self.least_rate))
            else:
                rates[weighting] /= 2
            rates[weighting] = (
                min(rates[weighting], NEAR_THE_BASE) if DRIFT in self.weightings[weighting] else rates[weighting]
            )
        self.state = self.state | {"rates": rates, "floors": floors}
        return replace(generation, state=self.state)

    def _round(self, weighting: int) -> int:
        """The number of a child's round of gradient steps, or 0 for the steps of `es`."""
        return 0

    def _members(self, generation: Generation, weighting: int) -> list[Candidate]:
        return [
            member for member, its in zip(generation.population, self.weighting_of, strict=True) if its == weighting
        ]

    def _merit(self, member: Candidate, weighting: int) -> float:
        values: Mapping[str, float] = member.score.details.get(FIRST_HALF, member.score.values)
        return merit(values, self.qualities, self.weightings[weighting])
