"""The `strategy` method, as the engine sees it."""

import math
from collections.abc import Sequence
from typing import Literal

from numpy.random import Generator
from pydantic import PositiveFloat

from evoray.engine import Archive, Context, Definition, Evolution, Services
from evoray.search import pareto
from evoray.search.candidates import Candidate, Genome, Objective, Score
from evoray.search.loop import Strategy
from evoray.search.operators import Proposal
from evoray.spec.common import Spec

OBJECTIVES = [Objective("to_zeros", maximize=False), Objective("to_ones", maximize=False)]


class StrategySpec(Spec):
    method: Literal["strategy"] = "strategy"
    step: PositiveFloat = 0.2
    """The standard deviation of a mutation."""


class Distances:
    async def score(self, genome: Genome) -> Score:
        point = genome["point"]
        return Score({"to_zeros": math.dist(point, [0, 0, 0]), "to_ones": math.dist(point, [1, 1, 1])})


class Strategy(Strategy):
    def __init__(self, spec: StrategySpec) -> None:
        self.spec = spec

    def initial_population(self, rng: Generator) -> list[Proposal]:
        return [Proposal.of({"point": rng.normal(size=3).tolist()}, "draw") for _ in range(self.spec.population)]

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        """Each member has one child, a random step away from it."""
        points = (rng.normal(parent.genome["point"], self.spec.step).tolist() for parent in population)
        return [Proposal.of({"point": new}, "step", (parent,)) for new, parent in zip(points, population, strict=True)]

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        return pareto.survivors([*parents, *children], OBJECTIVES, self.spec.population)


class StrategyEvolution(Evolution):
    def __init__(self, context: Context[StrategySpec], archive: Archive, services: Services) -> None:
        self.spec, self.problem = context.spec, Distances()

    def method(self) -> Strategy:
        return Strategy(self.spec)


DEFINITION = Definition(spec=StrategySpec, objectives=lambda spec: OBJECTIVES, evolution=StrategyEvolution)
