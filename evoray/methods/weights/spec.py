"""The spec of the `weights` method."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, model_validator

from evoray.methods.weights.kind import is_language_model
from evoray.spec.fields import OneOrMore, Section
from evoray.spec.weights import Probability, StrategySpec

Range = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value, value])
Pair = Field(min_length=2, max_length=2)
KEYS = dict.fromkeys(("beta", "beta_per", "mutation", "adam_steps"), "ga") | {"es": "es", "merge": "merge"}
"""The strategy that each of these keys chooses. Only `adam_steps` has a meaning with another, which is `adam`."""


class ScaledMutation(Section):
    probability: Probability | None = None
    """The chance that a child gets Gaussian noise on one of its tensors. By default 0.5, or 0 with `adam_steps`."""
    scale: Annotated[list[PositiveFloat], Range, Pair] = [0.01, 0.3]
    """The range of the noise's size, as a share of the tensor's root mean square."""


class WeightsSpec(StrategySpec):
    method: Literal["weights"] = "weights"
    strategy: Literal["adam", "es", "ga", "merge"] | None = None
    """By default `merge` for several classifiers, `ga` for a head alone with your own metric, and else `adam`."""
    population: Annotated[int, Field(ge=2)] | None = None  # type: ignore[assignment]
    """By default 20 for `ga`, 12 for `merge`, and for `adam` and `es` two for each weighting of the objectives."""
    generations: NonNegativeInt | None = None  # type: ignore[assignment]
    """By default 100 for `ga`, 8 for `merge`, 8 to 20 for `es`, and for `adam` enough for 3 epochs, or 30 of a head."""
    beta: Annotated[list[float], Range, Pair] | None = None
    """For `ga`: the range of the crossover's β. By default 0 to 1.5, or 0 to 0.5 with `adam_steps`."""
    beta_per: Annotated[list[Literal["layer", "weight"]], OneOrMore, Field(min_length=1)] = ["layer", "weight"]
    """For `ga`: whether β is drawn for each layer or for each weight. Each child takes one of these ways."""
    mutation: ScaledMutation = ScaledMutation()
    head: Literal["fitted", "random"] = "fitted"
    """How the head of a checkpoint that has none starts."""

    @classmethod
    def successor(cls, values: Mapping[str, Any]) -> str | None:
        return "adapter" if is_language_model(values) else None

    @model_validator(mode="after")
    def _one_strategy(self) -> Self:
        """A key of one strategy chooses that strategy."""
        fields = type(self).model_fields
        given = {key: own for key, own in KEYS.items() if getattr(self, key) != fields[key].default}
        strategy: str | None = self.strategy
        strategy = strategy or next(iter(given.values()), None)
        if odd := [key for key, own in given.items() if own != strategy and (key, strategy) != ("adam_steps", "adam")]:
            raise ValueError(f"{odd[0]} is a key of strategy={given[odd[0]]}, and has no meaning with {strategy}")
        if strategy in ("adam", "es") and self.fitness_rows:
            raise ValueError(f"fitness_rows has no meaning with strategy={strategy}, whose steps use all train rows")
        if strategy not in ("adam", "es", None) and not (self.model.name or self.founders):
            raise ValueError(f"strategy={strategy} expects model.name=ENCODER, or founders=[CHECKPOINT, ...]")
        object.__setattr__(self, "strategy", strategy)
        return self
