"""`strategy=ga`: tournaments choose the parents, and NSGA-II the survivors."""

from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator

from evoray.operators.weights.plans import crossover_proposal, founder_proposals, mate_for
from evoray.search import pareto
from evoray.search.candidates import Candidate
from evoray.search.loop import Strategy
from evoray.search.operators import Proposal
from evoray.spec.weights import WeightSearchSpec
from evoray.weights.problem import CheckpointSet, objectives_of


@dataclass(frozen=True)
class Genetic(Strategy):
    spec: WeightSearchSpec
    founders: CheckpointSet

    def initial_population(self, rng: Generator) -> list[Proposal]:
        return founder_proposals(self.founders, self.spec.population, rng)

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        """The nearer parent is the better of two drawn at random, and the other is any other member."""
        nearer = (int(min(rng.integers(len(population), size=2))) for _ in range(self.spec.population))
        return [crossover_proposal(population[near], mate_for(near, population, rng), rng) for near in nearer]

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """NSGA-II. Metrics move in steps, so of equals the one with the lower loss comes first."""
        by_loss = sorted([*parents, *children], key=lambda each: each.score.values["loss"])
        return pareto.survivors(by_loss, objectives_of(self.spec), self.spec.population)
