"""An operator makes a child's genome from its parents. It changes one part, and knows no method."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from numpy.random import Generator

from evoray.search.candidates import GIVEN, Candidate, Genome

T = TypeVar("T")


class Rejected(Exception):
    """An operator's result is not a valid genome. The message is the reason under which it is counted."""


@dataclass(frozen=True)
class Child:
    """A new genome, with what its operator says about it."""

    genome: Genome
    reason: str | None = None
    lead: float = 0
    """The gain over its first parent, in the first objective, that the operator predicts."""


Made = Genome | Child | Awaitable[Genome | Child]
"""What an operator returns. One that asks a model is an `async` function."""


@dataclass(frozen=True)
class Proposal:
    """A child that is still to be made. If `make` raises `Rejected`, it is called again with new randomness."""

    operator: str
    parents: tuple[Candidate, ...]
    make: Callable[[Generator], Made]

    @classmethod
    def of(cls, genome: Genome, operator: str = GIVEN, parents: tuple[Candidate, ...] = ()) -> "Proposal":
        """The proposal of a genome that is already known."""
        return cls(operator, parents, lambda rng: genome)


@dataclass(frozen=True)
class Operator:
    name: str
    make: Callable[..., Made]
    """Takes the parents, which are candidates with their scores, and then a random generator."""
    parents: int = 1
    suits: Callable[..., object] = lambda *parents: True
    """Whether it can make a child of these parents."""
    share: float = 0
    """The share of children that are reserved for it wherever it suits. At most one operator has a share."""
    weight: float = 1
    """Its chance of being chosen relative to the others, until their success rates are known."""

    def propose(self, *parents: Candidate) -> Proposal:
        return Proposal(self.name, parents, partial(self.make, *parents))


async def made(proposal: Proposal, rng: Generator) -> Child:
    result = proposal.make(rng)
    child = await result if inspect.isawaitable(result) else result
    return child if isinstance(child, Child) else Child(child)


def pick(options: Sequence[T], rng: Generator) -> T:
    return options[int(rng.integers(len(options)))]


def shuffled(items: Sequence[T], rng: Generator) -> list[T]:
    return [items[place] for place in rng.permutation(len(items))]
