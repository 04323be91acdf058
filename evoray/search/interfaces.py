"""What the loop works with: a problem scores genomes, and a method breeds and selects candidates."""

import hashlib
import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.random import Generator

Genome = Mapping[str, Any]
"""Plain JSON, so that the journal can hold it. Equal genomes are one candidate."""
Limits = Mapping[str, tuple[float, float]]
"""The least and the most that a value may be."""
GIVEN = "given"
"""The operator of a starting point. A search whose starting point cannot be scored stops at once."""
_sorted_json = json.JSONEncoder(sort_keys=True).encode


def digest(*values: object) -> str:
    """A stable name for JSON values."""
    return hashlib.sha256(_sorted_json(values).encode()).hexdigest()


@dataclass(frozen=True)
class Objective:
    name: str
    maximize: bool

    def cost(self, values: Mapping[str, float]) -> float:
        """This objective's value, with the sign that makes lower better."""
        return -values[self.name] if self.maximize else values[self.name]


@dataclass(frozen=True)
class Score:
    values: Mapping[str, float] = field(default_factory=dict)
    """The objectives and any other metrics, each in its natural direction."""
    rows: int = 0
    caveats: Mapping[str, int] = field(default_factory=dict)
    """How many rows were not scored in the ordinary way, by reason."""
    error: str | None = None
    """Why there are no values. Such a candidate ranks last."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What the values were computed from, as JSON."""
    dropped: bool = False
    """It left a race before the end, and so has no values: those of its few rows could not be compared with others."""
    unanswered: Sequence[int] = ()
    """The places of the rows that a server left without an answer. The values are those of the other rows."""


@dataclass(frozen=True)
class Candidate:
    id: str
    generation: int
    operator: str
    parents: tuple[str, ...]
    genome: Genome
    score: Score
    reason: str | None = None
    """Why its operator made this change, in the operator's words."""
    lead: float = field(default=0, compare=False)
    """The `lead` that its operator expects of it. Only the race of its own generation reads it, so it is not kept."""


@dataclass(frozen=True)
class Reasoned:
    """A new genome, with the reason that its operator gave for it."""

    genome: Genome
    reason: str | None = None
    lead: float = 0
    """How much better than its first parent it is expected to be in the first objective."""


@dataclass(frozen=True)
class Birth:
    """A child that a method wants. `make` may raise `Rejected`, and is then called again with new randomness."""

    operator: str
    parents: tuple[Candidate, ...]
    make: Callable[[Generator], Awaitable[Genome | Reasoned]]

    @classmethod
    def of(cls, genome: Genome, operator: str = GIVEN, parents: tuple[Candidate, ...] = ()) -> "Birth":
        """The birth of a genome that is known already."""

        async def make(rng: Generator) -> Genome:
            return genome

        return cls(operator, parents, make)


@dataclass(frozen=True)
class Generation:
    number: int
    children: tuple[Candidate, ...]
    population: tuple[Candidate, ...]
    rejections: Mapping[str, int]
    state: Any = None
    """Whatever the method has learnt so far, as JSON."""


Once = Callable[[str, Callable[[], Awaitable[Score]]], Awaitable[Score]]
"""Gives the score that is recorded under a key, and computes it only if there is none."""


class Rejected(Exception):
    """An operator's result is no valid genome. The message is the reason under which it is counted."""


class Stalled(Exception):
    """The search has nothing to work with."""


class NoValidOffspring(Stalled):
    """The operators made no valid child."""


class Crashed(Stalled):
    """Work that fails whenever it is tried. A child that it was for is recorded as failed, and the search goes on."""


class Problem(Protocol):
    async def score(self, genome: Genome) -> Score: ...


class Method(Protocol):
    def initial_population(self, rng: Generator) -> list[Birth]:
        """The births of generation 0."""

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Birth]: ...

    async def screen(self, parents: Sequence[Candidate], children: list[Candidate]) -> list[Candidate]:
        """Give the most promising of the children more rows, now that all have had their first. It may add children."""
        return children

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """The next population, best first."""

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        """Learn from a finished generation. The `state` of the one that is returned is committed with it."""
        return generation


class Watcher(Protocol):
    def expect(self, title: str, candidates: int) -> None: ...

    def advance(self) -> None: ...
