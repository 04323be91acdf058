"""The spec of the `prompt` recipe."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import NonNegativeInt, model_validator

from evoray.spec.common import OneOrMore, Section, Text, check_distinct
from evoray.spec.functions import Function, name_of
from evoray.spec.text import Model, TaskSpec


class Bounds(Section):
    min: float | None = None
    max: float | None = None


class PromptSpec(TaskSpec):
    method: Literal["prompt"] = "prompt"
    judge: Model
    objectives: Annotated[list[Function], OneOrMore] = []
    """By default the task's metric and its cost."""
    rubrics: dict[Text, Text] = {}
    pipeline: Function | None = None
    """From a prompt and rows to their scores, in place of `model`."""
    constraints: dict[Text, Bounds] = {}
    frozen: Annotated[list[Text], OneOrMore] = []
    """Parts of the instructions that no operator may change."""
    examples: NonNegativeInt = 8
    racing: bool = True

    def limits(self) -> dict[str, tuple[float, float]]:
        return {
            name: (-math.inf if each.min is None else each.min, math.inf if each.max is None else each.max)
            for name, each in self.constraints.items()
        }

    def measured(self) -> list[str]:
        return list(dict.fromkeys((*self.objectives, *self.constraints)))

    def roles(self) -> dict[str, Model]:
        judged = self.rubrics and (not self.objectives or set(self.rubrics).intersection(self.measured()))
        needed = {
            "model": not self.pipeline,
            "operator": self._searches or (judged and self.judge.embedded),
            "judge": judged,
        }
        return {role: getattr(self, role) for role in needed if needed[role]}

    @model_validator(mode="before")
    @classmethod
    def _default_helpers(cls, values: dict[str, Any]) -> dict[str, Any]:
        if "pipeline" in values and not values.get("model"):
            values = values | {"model": {"name": name_of(values["pipeline"])}}
        return cls.with_judge(values)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_distinct(self, "objectives", "frozen")
        for part in self.frozen:
            if not self.instructions or not all(part in text for text in self.instructions):
                raise ValueError(f"frozen: {part!r} has to stand in each of the instructions, letter for letter")
        for name, (low, high) in self.limits().items():
            if low > high:
                raise ValueError(f"constraints.{name}: min is above max")
        if self.pipeline and self.rubrics:
            raise ValueError("rubrics rate the answers of `model`. A pipeline returns its own scores")
        is_operator = self.operator.embedded and self.judge.name == self.operator.name
        if "judge" in self.roles() and self.judge.embedded and not is_operator:
            raise ValueError("judge: expected an endpoint, with judge.base_url, or else the embedded operator")
        return self
