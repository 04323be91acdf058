"""The spec of the `text` recipe."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from evoray.errors import InputError
from evoray.operators.edits.regions import END, START, are_paired
from evoray.prompts.spec import Bounds
from evoray.spec.common import Data
from evoray.spec.fields import Text
from evoray.spec.functions import Function
from evoray.spec.text import OperatorSpec

ONLY_PART = "text"
COSTS = ("length", "latency", "seconds", "cost", "tokens", "calls", "loss")
"""The names that are minimised where `objectives` is a list."""


class AnyTextSpec(OperatorSpec):
    MAY_CHANGE = (*OperatorSpec.MAY_CHANGE, "goal", "asynchronous")
    UNTIL_SCORED = ("timeout", "memory", "objectives", "reuse_process")
    REPLACED_WHOLE = ("objectives", "examples")

    method: Literal["text"] = "text"
    start: str | None = None
    """The text to evolve, or a UTF-8 file that holds it. The function then gets one text."""
    parts: dict[str, str] = {}
    """Named texts or files, in place of `start`. The function then gets a dict."""
    evaluate: Function
    """The function from the texts, and an example if there are any, to a score, as `module:function`."""
    goal: Text | None = None
    """What the text is for, and anything else that the operator should know."""
    objectives: dict[Text, Literal["max", "min"]] = Field(default={"score": "max"}, min_length=1)
    """The function's values to optimise, most important first. evoray measures `length` and `latency` itself.

    In a list, `length`, `latency`, `seconds`, `cost`, `tokens`, `calls` and `loss` are minimised.
    """
    constraints: dict[Text, Bounds] = {}
    """Limits on values, as in `{correct: {min: 1}}`."""
    data: Data | None = None
    """`data.path` is a file or a folder of examples. The function gets each row as a dict."""
    examples: Any = Field(default=None, exclude=True)
    """In place of `data`, a list of JSON values, or such lists under `train`, `validation` and `test`."""
    population: Annotated[int, Field(ge=2)] = 8
    """How many candidates breed, and how many children a generation has, or more where actors would idle."""
    generations: NonNegativeInt | None = 10  # type: ignore[assignment]
    """How many generations follow the founders. With a `budget`, by default as many as that has room for."""
    timeout: PositiveFloat | None = None
    """The seconds for one evaluation. By default 20 times the start's slowest, and at least 30."""
    memory: PositiveFloat | None = 4.0
    """The GiB of RAM for one evaluation, with the processes that it starts."""
    reuse_process: bool = False
    """Keep an actor's process until an evaluation fails, for a function that loads a model once."""
    repeats: Annotated[int, Field(ge=3)] | None = None
    """How often a noisy function scores a finalist to confirm it, and to test it. By default 4 to 10."""
    asynchronous: bool = True
    """Breed on while slow evaluations finish. With `false`, the result does not depend on timing."""

    @property
    def last_generation(self) -> float:
        return math.inf if self.generations is None else self.generations

    @property
    def texts(self) -> dict[str, str]:
        return self.parts or {ONLY_PART: self.start or ""}

    @property
    def measured(self) -> list[str]:
        return list(dict.fromkeys([*self.objectives, *self.constraints]))

    def limits(self) -> dict[str, tuple[float, float]]:
        return {name: bounds.span for name, bounds in self.constraints.items()}

    def for_new_rows(self) -> Self:
        raise InputError("`evaluate` does not apply to `text`. Export the text, and call your function on it.")

    def scoring_code(self) -> list[str]:
        return [self.evaluate]

    @model_validator(mode="before")
    @classmethod
    def _with_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        if isinstance(names := values.get("objectives"), str | list | tuple):
            names = [names] if isinstance(names, str) else names
            values = values | {"objectives": {str(name): "min" if name in COSTS else "max" for name in names}}
        budget = values.get("budget")
        return ({"generations": None} if isinstance(budget, dict) and any(budget.values()) else {}) | values

    @model_validator(mode="after")
    def _can_start(self) -> Self:
        if (self.start is None) == (not self.parts):
            raise ValueError("give either start=FILE for one text, or parts.NAME=FILE for named ones")
        if self.data and self.examples is not None:
            raise ValueError("give either examples or data.path")
        if unpaired := [name for name, text in self.texts.items() if not are_paired(text)]:
            raise ValueError(f"{unpaired[0]}: each line with {START} needs a later line with {END}")
        if self.generations is None and not self.budget.given():
            raise ValueError("generations: expected a number, since no budget ends the search")
        if self.timeout and self.ray.timeout and self.timeout > 0.9 * self.ray.timeout:
            raise ValueError(f"timeout has to be well below ray.timeout, which is {self.ray.timeout:g}. Raise that too")
        return self
