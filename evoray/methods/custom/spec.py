"""The spec of a search over the user's own kind of genome."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evoray.spec.common import Spec
from evoray.spec.fields import OneOrMore, check_distinct
from evoray.spec.functions import Function


class CustomSpec(Spec):
    method: Literal["custom"] = "custom"
    problem: Function
    """The class that scores a genome, like `evoray.Problem`, as `module:Class`."""
    variation: Annotated[list[Function], OneOrMore, Field(min_length=2)]
    """The operators: functions that make a genome from no, one or two parents and a random generator."""

    def scoring_code(self) -> list[str]:
        return [self.problem]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_distinct(self, "variation")
        return self
