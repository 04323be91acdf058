"""The specs of a search for weights, and of the training that it starts from and is compared with."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from evoray.spec.common import Data, Location, OneOrMore, Precision, Ray, Reading, Section, Spec, Text, check_distinct

Probability = Annotated[float, Field(ge=0, le=1)]
JustAPath = BeforeValidator(lambda value: {"path": value} if isinstance(value, str) else value)
Range = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value, value])
Pair = Field(min_length=2, max_length=2)


class DataSet(Reading):
    path: Location


class LabelledData(Reading):
    path: Location | None = None
    sets: dict[Text, Annotated[DataSet, JustAPath]] = {}
    """In place of `path`. A key that a set leaves out is that of `data`."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.path) == bool(self.sets):
            raise ValueError("expected either data.path=... or data.sets={NAME: ..., NAME: ...}")
        return self

    def each(self) -> dict[str, Data]:
        """By name. The set at `path` has the empty name."""
        shared = self.model_dump(exclude={"sets"}) | {"task": "classification"}
        own = {name: each.model_dump(exclude_defaults=True) for name, each in self.sets.items()} or {"": {}}
        return {
            name: Data.model_validate(shared | keys | {"limit": shared["limit"] | keys.get("limit", {})})
            for name, keys in own.items()
        }


class Encoder(Section):
    name: Location | None = None
    """Without it and without founders, the EGA paper's encoder."""
    max_length: Annotated[int, Field(ge=8)] = 256
    """Tokens of a row, and never more than the model takes."""
    pooling: Literal["mean", "native"] = "mean"
    """What a new head on a BERT reads. Other architectures always have their native head."""


class Founders(Section):
    path: Location
    """A checkpoint, a hub id, or a folder of checkpoints."""
    count: PositiveInt | None = None
    group: Text | None = None
    """Their name in a member's ancestry. By default the end of the path."""


class Adam(Section):
    learning_rate: PositiveFloat | None = None
    """By default it suits what is trained."""
    batch_size: PositiveInt = 32
    weight_decay: Annotated[float, Field(ge=0)] = 0.0


class WeightSearchSpec(Spec):
    population: Annotated[int, Field(ge=2)] = 20
    generations: NonNegativeInt = 100
    data: LabelledData
    model: Encoder = Encoder()
    founders: Annotated[list[Annotated[Founders, JustAPath]], OneOrMore] = []
    evolve: Annotated[list[Text], OneOrMore] = []
    """`head`, `all`, or globs over the names of tensors."""
    objectives: Annotated[list[Text], OneOrMore, Field(min_length=1)] = ["accuracy"]
    fitness_rows: PositiveInt | None = None
    """How many of each set's train rows give the fitness."""
    adam_steps: NonNegativeInt = 0
    training: Adam = Adam()

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_distinct(self, "objectives")
        if self.data.sets and len(self.objectives) > 1:
            raise ValueError("with data.sets each set is an objective, so objectives names one metric for them all")
        return self


class UniformMutation(Section):
    probability: Probability = 0.2
    share: Annotated[float, Field(gt=0, le=1)] = 1e-4
    """Of the evolving weights, and at least one."""


class EgaSpec(WeightSearchSpec):
    method: Literal["ega"] = "ega"
    beta: Annotated[float, Field(ge=0)] = 1.2
    mutation: UniformMutation = UniformMutation()

    @model_validator(mode="after")
    def _one_fitness(self) -> Self:
        if max(len(self.objectives), len(self.data.sets)) > 1:
            raise ValueError("ega ranks by one objective. The weights recipe takes several")
        return self


class ScaledMutation(Section):
    probability: Probability = 0.5
    scale: Annotated[list[PositiveFloat], Range, Pair] = [0.01, 0.3]
    """The range of the noise's size, as a share of the tensor's root mean square."""


class WeightsSpec(WeightSearchSpec):
    method: Literal["weights"] = "weights"
    beta: Annotated[list[float], Range, Pair] = [0.0, 1.5]
    beta_per: Annotated[list[Literal["layer", "weight"]], OneOrMore, Field(min_length=1)] = ["layer", "weight"]
    """Each child takes one of these."""
    mutation: ScaledMutation = ScaledMutation()
    head: Literal["fitted", "random"] = "fitted"
    """How the head of a founder that has none starts."""

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if not (self.model.name or self.founders):
            raise ValueError("expected model.name=ENCODER, or founders=[CHECKPOINT, ...]")
        return self


class Epochs(Adam):
    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    """In place of `epochs`."""


class TrainSpec(Section):
    seed: NonNegativeInt = 0
    precision: Precision = "auto"
    data: LabelledData
    model: Encoder = Encoder()
    evolve: Annotated[list[Text], OneOrMore, Field(min_length=1)] = ["all"]
    """The tensors to train, under the key that a search has for them."""
    training: Epochs = Epochs()


class Pretraining(Section):
    """EGA, appendix A.5."""

    epochs: PositiveInt = 8
    learning_rate: PositiveFloat = 5e-4
    batch_size: PositiveInt = 128
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    mask_rate: Annotated[float, Field(gt=0, lt=1)] = 0.25


class PretrainSpec(Section):
    seed: NonNegativeInt = 0
    """The first of the seeds."""
    actors: Literal["auto"] | PositiveInt = "auto"
    precision: Precision = "auto"
    training: Pretraining = Pretraining()
    ray: Ray = Ray()
