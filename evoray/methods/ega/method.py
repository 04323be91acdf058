"""Who founds, who mates and who survives in the EGA paper."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from numpy.random import Generator

from evoray.methods.ega.spec import EgaSpec
from evoray.methods.weights.method import checkpoint_births, crossover_birth, random_birth
from evoray.search import pareto
from evoray.search.interfaces import Birth, Candidate, Method
from evoray.weights.problem import CheckpointSet, objectives_of


@dataclass(frozen=True)
class Ega(Method):
    """The genetic algorithm of Sanchez Carmona et al. (2024), section 3.1."""

    spec: EgaSpec
    founders: CheckpointSet

    def initial_population(self, rng: Generator) -> list[Birth]:
        """Section 4.1.2: random encoders fill what the checkpoints leave. A model given alone fills it with heads."""
        births = checkpoint_births(self.founders, 0 if self.spec.founders else self.spec.population, rng)
        missing = self.spec.population - len(births) if self.spec.founders or not births else 0
        return births + [random_birth(rng) for _ in range(missing)]

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Birth]:
        """Rank i with rank n - i + 1. Each pair comes up twice, once in each order, for its two children."""
        pairs = zip(population, reversed(population), strict=True)
        return [crossover_birth(near, far, rng) for near, far in islice(cycle(pairs), self.spec.population)]

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """Keep the best n of 2n, best first. Of two equals the older one stays."""
        return pareto.survivors([*parents, *children], objectives_of(self.spec), self.spec.population)
