"""Who founds, who mates and who survives: in the EGA paper, and in our own search."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import cycle, islice

from numpy.random import Generator

from evoray.search import pareto
from evoray.search.interfaces import GIVEN, Birth, Candidate, Genome
from evoray.spec.weights import EgaSpec, WeightsSpec
from evoray.weights.problem import Plan, Stock, key_of, objectives_of

RANDOM, AVERAGE = "random", "average"


@dataclass(frozen=True)
class Ega:
    """Sanchez Carmona et al. (2024), section 3.1."""

    spec: EgaSpec
    stock: Stock

    def found(self, rng: Generator) -> list[Birth]:
        """Section 4.1.2: random encoders fill what the checkpoints leave. A model given alone fills it with heads."""
        births = _checkpoints(self.stock, 0 if self.spec.founders else self.spec.population, rng)
        missing = self.spec.population - len(births) if self.spec.founders or not births else 0
        return births + [_birth(RANDOM, (), Plan([], _seed(rng), [RANDOM], new_head=True)) for _ in range(missing)]

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Birth]:
        """Rank i with rank n - i + 1. Each pair comes up twice, once in each order, for its two children."""
        pairs = zip(population, reversed(population), strict=True)
        return [_child(near, far, rng) for near, far in islice(cycle(pairs), self.spec.population)]

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """The best n of 2n, best first. Of equals the older stays."""
        return pareto.survivors([*parents, *children], objectives_of(self.spec), self.spec.population)


@dataclass(frozen=True)
class Weights:
    spec: WeightsSpec
    stock: Stock

    def found(self, rng: Generator) -> list[Birth]:
        """The checkpoints, and the plain average of those that are classifiers already."""
        births = _checkpoints(self.stock, self.spec.population, rng)
        groups = {each.key: each.group for each in self.stock.checkpoints if each.key not in self.stock.headless}
        return births + [_birth(AVERAGE, (), Plan(list(groups), 0, list(groups.values())))] * (len(groups) > 1)

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Birth]:
        """The nearer parent is the better of two drawn at random, and the other is any other member."""
        births = []
        for _ in range(self.spec.population):
            near = min(rng.integers(len(population), size=2))
            far = (near + rng.integers(1, max(2, len(population)))) % len(population)
            births.append(_child(population[near], population[far], rng))
        return births

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """NSGA-II. Metrics move in steps, so of equals the one with the lower loss comes first."""
        by_loss = sorted([*parents, *children], key=lambda each: each.score.values["loss"])
        return pareto.survivors(by_loss, objectives_of(self.spec), self.spec.population)


def _checkpoints(stock: Stock, population: int, rng: Generator) -> list[Birth]:
    """Each once. Those without a head come up again with other heads, until there are `population` founders."""
    headless = [each for each in stock.checkpoints if each.key in stock.headless]
    again = islice(cycle(headless), max(0, population - len(stock.checkpoints)))
    return [
        _birth(
            "new head" if each in headless else GIVEN, (), Plan([each.key], _seed(rng), [each.group], each in headless)
        )
        for each in [*stock.checkpoints, *again]
    ]


def _child(near: Candidate, far: Candidate, rng: Generator) -> Birth:
    return _birth("crossover", (near, far), Plan([key_of(near.genome), key_of(far.genome)], _seed(rng)))


def _birth(operator: str, parents: tuple[Candidate, ...], plan: Plan) -> Birth:
    async def genome(rng: Generator) -> Genome:
        return asdict(plan)

    return Birth(operator, parents, genome)


def _seed(rng: Generator) -> int:
    return int(rng.integers(2**53))
