"""A prompt's task, and the size of the search for it."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, NonNegativeInt, model_validator

from evoray.prompts.spec import PromptTask
from evoray.spec.language_model import Model

CALLS_A_ROW, FEWEST_ROWS, MOST_ROWS = 10, 30, 300
"""A split whose limit is `auto` has a row for so many calls of the budget, within these bounds."""


class PromptSearch(PromptTask):
    NO_CHILD_HINT = f"{PromptTask.NO_CHILD_HINT} A small model may need brief=short."
    REPORTS_CALLS = True

    population: Annotated[int, Field(ge=2)] = 12
    """How many prompts breed, and the most children of a generation."""
    taper: bool = True
    """Under a `budget`, breed fewer children for more generations. Off by default where you give a `population`."""
    generations: NonNegativeInt | None = 10  # type: ignore[assignment]
    """How many generations follow the founders. With a `budget`, by default as many as that has room for."""
    racing: bool = True
    """Try children on a few rows, and score only the most promising in full. With `false`, all get every row."""

    @property
    def last_generation(self) -> float:
        return math.inf if self.generations is None else self.generations

    @property
    def first_written_generation(self) -> int:
        return 1

    def roles(self) -> dict[str, Model]:
        """A search that ends before the operator writes anything does not load it."""
        roles = super().roles()
        if self.last_generation < self.first_written_generation and not ("judge" in roles and self.judge.embedded):
            roles.pop("operator", None)
        return roles

    @model_validator(mode="before")
    @classmethod
    def _sized_to_the_budget(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A budget decides the sizes that are not given: `generations`, their children, and each `auto` split."""
        values = {"taper": "population" not in values} | values
        budget, data = values.get("budget"), values.get("data")
        budget = budget if isinstance(budget, dict) else {}
        if isinstance(data, dict) and isinstance(data.get("limit"), dict):
            calls = budget["calls"] if isinstance(budget.get("calls"), int) else math.inf
            rows = int(min(max(calls / CALLS_A_ROW, FEWEST_ROWS), MOST_ROWS))
            limit = {split: rows if most == "auto" else most for split, most in data["limit"].items()}
            values = values | {"data": data | {"limit": limit}}
        return ({"generations": None} if any(budget.values()) else {}) | values

    @model_validator(mode="after")
    def _has_an_end(self) -> Self:
        if self.generations is None and not self.budget.given():
            raise ValueError("generations: expected a number, since no budget ends the search")
        return self
