"""Who founds, who mates and who survives in the `weights` method."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import cycle, islice

from numpy.random import Generator

from evoray.methods.weights.spec import WeightsSpec
from evoray.search import pareto
from evoray.search.interfaces import GIVEN, Birth, Candidate, Method
from evoray.weights.problem import CheckpointSet, Plan, key_of, objectives_of

AVERAGE = "average"


@dataclass(frozen=True)
class Weights(Method):
    spec: WeightsSpec
    founders: CheckpointSet

    def initial_population(self, rng: Generator) -> list[Birth]:
        """The checkpoints, and the plain average of those that are classifiers already."""
        births = checkpoint_births(self.founders, self.spec.population, rng)
        groups = {each.key: each.group for each in self.founders.checkpoints if each.key not in self.founders.headless}
        return births + [Birth.of(asdict(Plan(list(groups), 0, list(groups.values()))), AVERAGE)] * (len(groups) > 1)

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Birth]:
        """The nearer parent is the better of two drawn at random, and the other is any other member."""
        births = []
        for _ in range(self.spec.population):
            near = min(rng.integers(len(population), size=2))
            far = (near + rng.integers(1, max(2, len(population)))) % len(population)
            births.append(crossover_birth(population[near], population[far], rng))
        return births

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """NSGA-II. Metrics move in steps, so of equals the one with the lower loss comes first."""
        by_loss = sorted([*parents, *children], key=lambda each: each.score.values["loss"])
        return pareto.survivors(by_loss, objectives_of(self.spec), self.spec.population)


def checkpoint_births(founders: CheckpointSet, population: int, rng: Generator) -> list[Birth]:
    """Each checkpoint founds once, and those without a head again with other heads until `population` is reached."""
    headless = [each for each in founders.checkpoints if each.key in founders.headless]
    again = islice(cycle(headless), max(0, population - len(founders.checkpoints)))
    births = []
    for each in [*founders.checkpoints, *again]:
        plan = Plan([each.key], new_seed(rng), [each.group], new_head=each in headless)
        births.append(Birth.of(asdict(plan), "new head" if plan.new_head else GIVEN))
    return births


def crossover_birth(near: Candidate, far: Candidate, rng: Generator) -> Birth:
    return Birth.of(asdict(Plan([key_of(near.genome), key_of(far.genome)], new_seed(rng))), "crossover", (near, far))


def new_seed(rng: Generator) -> int:
    return int(rng.integers(2**53))
