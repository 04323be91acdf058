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
"""The highest rate of the lines that aim at a low drift."""


def aims_of(objectives: Sequence[Objective]) -> list[dict[str, float]]:
    """All qualities alike, then each of several alone, and then all with each cost."""
    names = [each.name for each in qualities_of(objectives)]
    even = dict.fromkeys(names, 1 / len(names))
    costs = (even | {each.name: 1.0} for each in objectives if each.name not in names)
    return [even, *({name: 1.0} for name in names if len(names) > 1), *costs]


class Lines(Strategy):
    """Lines come in pairs, which take the aims in turn. A line mates only with others of its aim."""

    least_rate = 0.0
    """The lowest rate that a better child hands on."""

    def __init__(
        self, founding: Founding, objectives: Sequence[Objective], lines: int, rate: float, state: Any = None
    ) -> None:
        self.founding, self.qualities, self.aims = founding, qualities_of(objectives), aims_of(objectives)
        self.aim_of = [line // 2 % len(self.aims) for line in range(lines)]
        self.state = state or {"rates": [rate * (NEAR_THE_BASE if DRIFT in aim else 1) for aim in self.aims]}
        """The rate of each aim, and later also the merit of the founder that each began with."""

    def initial_population(self, rng: Generator) -> list[Proposal]:
        return self.founding(rng)

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        proposals = []
        for line, aim in enumerate(self.aim_of):
            mates = [other for other, theirs in enumerate(self.aim_of) if theirs == aim and other != line] or [line]
            far, near = sorted((population[rng.choice(mates)], population[line]), key=lambda e: self._merit(e, aim))
            rate = self.state["rates"][aim] * SPREAD ** (-1) ** line
            genome = crossover(near, far, rng, rate=rate, line=line, aim=self.aims[aim], round=self._round(aim))
            proposals.append(Proposal.of(genome, "steps", (near, far)))
        return proposals

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """A child takes its line's place, unless it has overflowed or is worse than the founder."""
        if not parents:
            return [max(children, key=lambda each: self._merit(each, aim)) for aim in self.aim_of]
        by_line = {Plan.of(each.genome).line: each for each in children}
        aims = {line: self.aim_of[line] for line in by_line}
        kept = {n: e for n, e in by_line.items() if self._merit(e, aims[n]) >= self.state["floors"][aims[n]]}
        return [kept.get(line, parent) for line, parent in enumerate(parents)]

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        """Each aim takes over the rate of its best child, or halves its rate if it has kept none."""
        rates, floors = list(self.state["rates"]), list(self.state.get("floors", ()))
        for aim in sorted(set(self.aim_of)):
            own = self._members(generation, aim)
            if not generation.number:
                floors.append(self._merit(own[0], aim))
            elif new := [each for each in own if each.generation == generation.number]:
                better = max(new, key=lambda each: self._merit(each, aim))
                rates[aim] = max(Plan.of(better.genome).rate, min(rates[aim], self.least_rate))
            else:
                rates[aim] /= 2
            rates[aim] = min(rates[aim], NEAR_THE_BASE) if DRIFT in self.aims[aim] else rates[aim]
        self.state = self.state | {"rates": rates, "floors": floors}
        return replace(generation, state=self.state)

    def _round(self, aim: int) -> int:
        """The number of a child's round of gradient steps, or 0 for the steps of `es`."""
        return 0

    def _members(self, generation: Generation, aim: int) -> list[Candidate]:
        return [member for member, its in zip(generation.population, self.aim_of, strict=True) if its == aim]

    def _merit(self, member: Candidate, aim: int) -> float:
        values: Mapping[str, float] = member.score.details.get(FIRST_HALF, member.score.values)
        return merit(values, self.qualities, self.aims[aim])
