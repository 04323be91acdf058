"""The spec of the `weights` method."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, model_validator

from evoray.spec.fields import OneOrMore, Section
from evoray.spec.weights import Probability, WeightSearchSpec

Range = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value, value])
Pair = Field(min_length=2, max_length=2)


class ScaledMutation(Section):
    probability: Probability = 0.5
    """The chance that a child gets Gaussian noise on one of its tensors."""
    scale: Annotated[list[PositiveFloat], Range, Pair] = [0.01, 0.3]
    """The range of the noise's size, as a share of the tensor's root mean square."""


class WeightsSpec(WeightSearchSpec):
    method: Literal["weights"] = "weights"
    beta: Annotated[list[float], Range, Pair] = [0.0, 1.5]
    """The range of the crossover's β."""
    beta_per: Annotated[list[Literal["layer", "weight"]], OneOrMore, Field(min_length=1)] = ["layer", "weight"]
    """Whether β is drawn for each layer or for each weight. Each child takes one of these ways."""
    mutation: ScaledMutation = ScaledMutation()
    head: Literal["fitted", "random"] = "fitted"
    """How the head of a founder that has none starts."""

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if not (self.model.name or self.founders):
            raise ValueError("expected model.name=ENCODER, or founders=[CHECKPOINT, ...]")
        return self
