"""A method that looks for points near two corners of a cube: one evaluator, three operators, and NSGA-II."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
from numpy.random import Generator
from pydantic import PositiveFloat

from evoray.engine import Archive, Context, Definition, Evolution, Services
from evoray.search.adaptive import Adaptive
from evoray.search.candidates import Candidate, Genome, Objective
from evoray.search.loop import Strategy
from evoray.search.operators import Operator, Proposal
from evoray.search.outcomes import Evaluator, Outcome
from evoray.spec.common import Spec

OBJECTIVES = [Objective("to_zeros", maximize=False), Objective("to_ones", maximize=False)]


class StrategySpec(Spec):
    method: Literal["strategy"] = "strategy"
    step: PositiveFloat = 0.2
    """The standard deviation of a mutation."""


class Distances(Evaluator):
    def __init__(self) -> None:
        # A problem without data has a single example.
        self.examples = {"validation": [None]}

    async def evaluate(self, genome: Genome, examples: Sequence[None]) -> list[Outcome]:
        point = genome["point"]
        return [Outcome(values={"to_zeros": math.dist(point, [0, 0, 0]), "to_ones": math.dist(point, [1, 1, 1])})]


def draw(rng: Generator) -> Genome:
    return {"point": rng.normal(size=3).tolist()}


def mutate(parent: Candidate, rng: Generator, step: float) -> Genome:
    return {**parent.genome, "point": rng.normal(parent.genome["point"], step).tolist()}


def midpoint(first: Candidate, second: Candidate, rng: Generator) -> Genome:
    return {**first.genome, "point": np.mean([first.genome["point"], second.genome["point"]], axis=0).tolist()}


class StrategyEvolution(Evolution):
    def __init__(self, context: Context[StrategySpec], archive: Archive, services: Services) -> None:
        super().__init__(context, Distances())
        self.spec, self.archive = context.spec, archive

    def strategy(self) -> Strategy:
        founders = [Proposal("draw", (), draw)] * self.spec.population
        operators = [Operator("mutation", partial(mutate, step=self.spec.step)), Operator("midpoint", midpoint, 2)]
        return Adaptive(founders, operators, OBJECTIVES, self.spec.population, self.archive.state)


DEFINITION = Definition(spec=StrategySpec, objectives=lambda spec: OBJECTIVES, evolution=StrategyEvolution)
