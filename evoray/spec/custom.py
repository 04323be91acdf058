"""The spec of a search over the user's own kind of genome."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from evoray.spec.common import OneOrMore, Spec, check_distinct
from evoray.spec.functions import Function


class CustomSpec(Spec):
    method: Literal["custom"] = "custom"
    problem: Function
    """A class like `evoray.Problem`."""
    variation: Annotated[list[Function], OneOrMore, Field(min_length=2)]
    """Functions from no, one or two parents and a generator to a genome."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_distinct(self, "variation")
        return self
