"""A genome, its score, and the candidates and generations that a search records."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

Genome = Mapping[str, Any]
"""Named parts: texts, the recipe for some weights, or any other JSON value. Equal genomes are one candidate."""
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
    """The gain over its parent that its operator predicts. Only this generation's race uses it."""


@dataclass(frozen=True)
class Generation:
    number: int
    children: tuple[Candidate, ...]
    population: tuple[Candidate, ...]
    rejections: Mapping[str, int]
    state: Any = None
    """Whatever the method has learnt so far, as JSON."""
    unfinished: int = field(default=0, compare=False)
    """How many children are still being scored, and will join a later generation."""


class Stalled(Exception):
    """The search has nothing to work with."""


class NoValidOffspring(Stalled):
    """The operators made no valid child."""


class Crashed(Stalled):
    """Work that fails whenever it is tried. A child that it was for is recorded as failed, and the search goes on."""
