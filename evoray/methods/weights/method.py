"""Who founds, who mates and who survives under `strategy=ga`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import TYPE_CHECKING

from numpy.random import Generator

from evoray.search import pareto
from evoray.search.interfaces import GIVEN, Birth, Candidate, Genome, Method
from evoray.spec.weights import WeightSearchSpec
from evoray.weights.problem import CheckpointSet, Plan, key_of, objectives_of

if TYPE_CHECKING:
    from evoray.methods.weights.weight_store import WeightStore

AVERAGE, TASK_ARITHMETIC, TIES = BASELINES = ("average", "task arithmetic", "ties")
RANDOM, SOUP = "random", "soup"
Founding = Callable[[Generator], list[Birth]]


@dataclass(frozen=True)
class Weights(Method):
    spec: WeightSearchSpec
    founders: CheckpointSet

    def initial_population(self, rng: Generator) -> list[Birth]:
        return founder_births(self.founders, self.spec.population, rng)

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Birth]:
        """The nearer parent is the better of two drawn at random, and the other is any other member."""
        nearer = (int(min(rng.integers(len(population), size=2))) for _ in range(self.spec.population))
        return [crossover_birth(population[near], mate_for(near, population, rng), rng) for near in nearer]

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """NSGA-II. Metrics move in steps, so of equals the one with the lower loss comes first."""
        by_loss = sorted([*parents, *children], key=lambda each: each.score.values["loss"])
        return pareto.survivors(by_loss, objectives_of(self.spec), self.spec.population)


def founder_births(founders: CheckpointSet, population: int, rng: Generator) -> list[Birth]:
    """The checkpoints, and the plain average of those that are classifiers already. With none, a random encoder."""
    births = checkpoint_births(founders, population, rng) or [random_birth(rng)]
    groups = {each.key: each.group for each in founders.checkpoints if each.key not in founders.headless}
    if len(groups) < 2:
        return births
    return [*births, Birth.of(Plan(list(groups), 0, list(groups.values())).genome(), AVERAGE)]


def random_birth(rng: Generator) -> Birth:
    return Birth.of(Plan([], new_seed(rng), [RANDOM], new_head=True).genome(), RANDOM)


def checkpoint_births(founders: CheckpointSet, population: int, rng: Generator) -> list[Birth]:
    """Each checkpoint founds once, and those without a head again with other heads until `population` is reached."""
    headless = [each for each in founders.checkpoints if each.key in founders.headless]
    again = islice(cycle(headless), max(0, population - len(founders.checkpoints)))
    births = []
    for each in [*founders.checkpoints, *again]:
        plan = Plan([each.key], new_seed(rng), [each.group], new_head=each in headless)
        births.append(Birth.of(plan.genome(), "new head" if plan.new_head else GIVEN))
    return births


def mate_for(near: int, population: Sequence[Candidate], rng: Generator) -> Candidate:
    """Any member but the one at the place `near`, unless that is the only one."""
    return population[(near + int(rng.integers(1, max(2, len(population))))) % len(population)]


def crossover_birth(near: Candidate, far: Candidate, rng: Generator, rate: float = 0, decay: float = 0) -> Birth:
    plan = Plan([key_of(near.genome), key_of(far.genome)], new_seed(rng), rate=rate, decay=decay)
    return Birth.of(plan.genome(), "crossover", (near, far))


def mean_of(members: Sequence[Candidate]) -> Genome:
    return Plan([key_of(each.genome) for each in members], 0, soup=True).genome()


async def soup_of(members: Sequence[Candidate], number: int, place: int, store: "WeightStore") -> Candidate | None:
    """The mean of some members as the child at a `place` of a generation, or None if it has no score."""
    for each in members:
        await store.save(each.genome)
    score = await store.score(genome := mean_of(members))
    soup = Candidate(f"g{number}-{place}", number, SOUP, tuple(each.id for each in members), genome, score)
    return None if score.error else soup


def new_seed(rng: Generator) -> int:
    return int(rng.integers(2**53))
