"""Who founds, who mates and who survives in the EGA paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from numpy.random import Generator

from evoray.methods.ega.spec import EgaSpec
from evoray.operators.weights.plans import checkpoint_founders, crossover_proposal, random_founder
from evoray.search import pareto
from evoray.search.candidates import Candidate
from evoray.search.loop import Strategy
from evoray.search.operators import Proposal
from evoray.weights.problem import CheckpointSet, objectives_of


@dataclass(frozen=True)
class Ega(Strategy):
    """The genetic algorithm of Sanchez Carmona et al. (2024), section 3.1."""

    spec: EgaSpec
    founders: CheckpointSet

    def initial_population(self, rng: Generator) -> list[Proposal]:
        """Section 4.1.2: random encoders fill what the checkpoints leave. A model given alone fills it with heads."""
        proposals = checkpoint_founders(self.founders, 0 if self.spec.founders else self.spec.population, rng)
        missing = self.spec.population - len(proposals) if self.spec.founders or not proposals else 0
        return proposals + [random_founder(rng) for _ in range(missing)]

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        """Rank i with rank n - i + 1. Each pair comes up twice, once in each order, for its two children."""
        pairs = islice(cycle(zip(population, reversed(population), strict=True)), self.spec.population)
        is_full = len(population) >= self.spec.population
        bar = population[-1].score.values["accuracy"] if self.spec.races and is_full else 0
        return [crossover_proposal(near, far, rng, bar=bar) for near, far in pairs]

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """Keep the best n of 2n, best first. Of two equals the older one stays."""
        scored = [each for each in (*parents, *children) if not each.score.dropped]
        return pareto.survivors(scored, objectives_of(self.spec), self.spec.population)
