"""The spec of the `prompt` recipe."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import NonNegativeInt, model_validator

from evoray.spec.fields import OneOrMore, Section, Text, check_distinct
from evoray.spec.functions import Function, name_of
from evoray.spec.language_model import Model
from evoray.spec.text import TaskSpec, keys_to_reach


class Bounds(Section):
    min: float | None = None
    max: float | None = None


class PromptSpec(TaskSpec):
    MAY_CHANGE = (*TaskSpec.MAY_CHANGE, "constraints", *keys_to_reach("judge"))
    UNTIL_SCORED = (*TaskSpec.UNTIL_SCORED, "frozen", "model.price", "judge.max_tokens", "judge.extra_body")
    DECIDING = (*TaskSpec.DECIDING, "constraints")
    REPLACED_WHOLE = ("rubrics",)

    method: Literal["prompt"] = "prompt"
    judge: Model
    objectives: Annotated[list[Function], OneOrMore] = []
    """Metrics, costs, rubrics or `module:function`. By default the task's metric and `cost`."""
    rubrics: dict[Text, Text] = {}
    """What the judge rates each answer for, by the name of the objective."""
    pipeline: Function | None = None
    """A function from a prompt and rows to their scores, in place of `model`."""
    constraints: dict[Text, Bounds] = {}
    """The `min` or `max` of any metric or cost on validation, as in `constraints.tokens.max=300`."""
    frozen: Annotated[list[Text], OneOrMore] = []
    """Parts of the instructions that stay letter for letter. No operator sees them."""
    examples: NonNegativeInt = 8
    """The most train rows in a prompt."""
    racing: bool = True
    """Drop a child as soon as a few rows show that it will not reach the front."""

    def limits(self) -> dict[str, tuple[float, float]]:
        return {
            name: (-math.inf if each.min is None else each.min, math.inf if each.max is None else each.max)
            for name, each in self.constraints.items()
        }

    def measured(self) -> list[str]:
        return list(dict.fromkeys((*self.objectives, *self.constraints)))

    def roles(self) -> dict[str, Model]:
        judged = self.rubrics and (not self.objectives or set(self.rubrics).intersection(self.measured()))
        writes = self._searches or (judged and self.judge.embedded)
        needed = {"model": not self.pipeline, "operator": writes, "judge": judged}
        return {role: getattr(self, role) for role in needed if needed[role]}

    @model_validator(mode="before")
    @classmethod
    def _pipeline_as_model(cls, values: dict[str, Any]) -> dict[str, Any]:
        if "pipeline" in values and not values.get("model"):
            return values | {"model": {"name": name_of(values["pipeline"])}}
        return values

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
