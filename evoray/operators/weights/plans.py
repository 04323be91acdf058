"""The operators for weights. Each returns a plan, from which an actor makes the weights."""

from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING, Any

from numpy.random import Generator

from evoray.search.candidates import GIVEN, Candidate, Genome
from evoray.search.operators import Proposal
from evoray.weights.problem import CheckpointSet, Plan, key_of

if TYPE_CHECKING:
    from evoray.evaluators.weight_store import WeightStore

AVERAGE, TASK_ARITHMETIC, TIES = BASELINES = ("average", "task arithmetic", "ties")
RANDOM, SOUP = "random", "soup"
Founding = Callable[[Generator], list[Proposal]]


def founder_proposals(founders: CheckpointSet, population: int, rng: Generator) -> list[Proposal]:
    """The checkpoints, and the plain average of those that are classifiers already. With none, a random encoder."""
    proposals = checkpoint_founders(founders, population, rng) or [random_founder(rng)]
    groups = {each.key: each.group for each in founders.checkpoints if each.key not in founders.headless}
    if len(groups) < 2:
        return proposals
    return [*proposals, Proposal.of(Plan(list(groups), 0, list(groups.values())).genome(), AVERAGE)]


def random_founder(rng: Generator) -> Proposal:
    return Proposal.of(Plan([], new_seed(rng), [RANDOM], new_head=True).genome(), RANDOM)


def checkpoint_founders(founders: CheckpointSet, population: int, rng: Generator) -> list[Proposal]:
    """Each checkpoint founds once, and those without a head again with other heads until `population` is reached."""
    headless = [each for each in founders.checkpoints if each.key in founders.headless]
    again = islice(cycle(headless), max(0, population - len(founders.checkpoints)))
    proposals = []
    for each in [*founders.checkpoints, *again]:
        plan = Plan([each.key], new_seed(rng), [each.group], new_head=each in headless)
        proposals.append(Proposal.of(plan.genome(), "new head" if plan.new_head else GIVEN))
    return proposals


def mate_for(near: int, population: Sequence[Candidate], rng: Generator) -> Candidate:
    """Any member but the one at the place `near`, unless that is the only one."""
    return population[(near + int(rng.integers(1, max(2, len(population))))) % len(population)]


def crossover(near: Candidate, far: Candidate, rng: Generator, **steps: Any) -> Genome:
    """The nearer parent, with its weights crossed with the other's. `steps` are further fields of the `Plan`."""
    return {**near.genome, **Plan([key_of(near.genome), key_of(far.genome)], new_seed(rng), **steps).genome()}


def crossover_proposal(near: Candidate, far: Candidate, rng: Generator, **fields: float) -> Proposal:
    return Proposal.of(crossover(near, far, rng, **fields), "crossover", (near, far))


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
