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
    """It lost a race, and so has no values: those of its few rows could not be compared with others."""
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


@dataclass(frozen=True)
class Birth:
    """A child that a method wants. `make` may raise `Rejected`, and is then called again with new randomness."""

    operator: str
    parents: tuple[Candidate, ...]
    make: Callable[[Generator], Awaitable[Genome]]


@dataclass(frozen=True)
class Generation:
    number: int
    children: tuple[Candidate, ...]
    population: tuple[Candidate, ...]
    rejections: Mapping[str, int]
    state: Any = None
    """The method's own, as JSON."""


class Rejected(Exception):
    """An operator's result is no valid genome. The message is the reason under which it is counted."""


class Stalled(Exception):
    """The search has nothing to work with."""


class Barren(Stalled):
    """The operators made no valid child."""


class Crashed(Stalled):
    """Work that fails whenever it is tried. A child that it was for is recorded as failed, and the search goes on."""


class Problem(Protocol):
    async def score(self, genome: Genome) -> Score: ...


class Method(Protocol):
    def found(self, rng: Generator) -> list[Birth]:
        """The births of generation 0."""

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Birth]: ...

    def select(
        self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator
    ) -> list[Candidate]: ...


class Watcher(Protocol):
    def expect(self, title: str, candidates: int) -> None: ...

    def advance(self) -> None: ...
