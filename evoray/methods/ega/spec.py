"""The spec of EGA."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from evoray.spec.fields import Section
from evoray.spec.weights import Probability, WeightSearchSpec

LEAST_RACED_SHARE = 1e-4
"""A sparser mutation changes so few rows that a sample may miss them all."""


class UniformMutation(Section):
    probability: Probability = 0.2
    """The chance that a child is mutated."""
    reach: Literal["embeddings", "all"] = "embeddings"
    """The weights that may mutate. If the token embeddings do not evolve, any evolving weight may."""
    share: Annotated[float, Field(gt=0, le=1)] = 4e-3
    """The share of the weights in `reach` to which a mutation adds a draw from -1 to 1, and at least one weight."""


class EgaSpec(WeightSearchSpec):
    strategy: ClassVar[str] = "ga"  # type: ignore[misc]
    method: Literal["ega"] = "ega"
    beta: Annotated[float, Field(ge=0)] = 0.5
    """The β of the crossover: child = ((1 + β) near + (1 - β) far) / 2."""
    mutation: UniformMutation = UniformMutation()
    racing: bool = True
    """Drop a child once a few rows show that it is unlikely to survive. With `false`, each is scored on all rows."""

    @property
    def races(self) -> bool:
        return self.racing and self.objectives == ["accuracy"] and self.mutation.share >= LEAST_RACED_SHARE

    @model_validator(mode="after")
    def _one_fitness(self) -> Self:
        if max(len(self.objectives), len(self.data.sets)) > 1:
            raise ValueError("ega ranks by one objective. The weights recipe takes several")
        return self
