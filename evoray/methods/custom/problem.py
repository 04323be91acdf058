"""The user's own kind of genome: a `Problem` that scores it, and plain functions that make and vary it."""

import inspect
import json
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any, ClassVar, Literal, Protocol

from evoray.search.candidates import Genome, Objective, Stalled
from evoray.search.operators import Operator


class Problem(Protocol):
    """The user's class, which each actor builds without arguments. An optional `test(genome)` scores the front."""

    objectives: ClassVar[Mapping[str, Literal["max", "min"]]]

    def score(self, genome: Any) -> Mapping[str, float]:
        """A number for each objective. A genome is anything that JSON can hold."""


class Hosted:
    def __init__(self, problem: Callable[[], Problem]) -> None:
        self.problem = problem()

    def __call__(self, method: str, genome: Any) -> dict[str, float]:
        return {name: float(value) for name, value in getattr(self.problem, method)(genome).items()}


def objectives_of(problem: Any) -> list[Objective]:
    return [Objective(name, maximize=direction == "max") for name, direction in problem.objectives.items()]


def parents_of(function: Callable[..., Any]) -> int:
    """How many parents an operator takes: its arguments without a default, less the generator."""
    return sum(each.default is each.empty for each in inspect.signature(function).parameters.values()) - 1


def operator_of(name: str, function: Callable[..., Any]) -> Operator:
    def make(*arguments: Any) -> Genome:
        *parents, rng = arguments
        try:
            child = function(*(deepcopy(parent.genome["value"]) for parent in parents), rng)
            # Through JSON, so that a resumed run sees the same genome. NumPy's values become plain ones.
            return {"value": json.loads(json.dumps(child, default=lambda value: value.tolist(), allow_nan=False))}
        except Exception as error:
            raise Stalled(f"{name} made no genome that JSON can hold: {type(error).__name__}: {error}.") from error

    return Operator(name, make, parents_of(function))
