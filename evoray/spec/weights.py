"""The specs of a search for weights, and of the training that it starts from and is compared with."""

from os import PathLike
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from evoray.spec.common import ONLY_SET, Data, Ray, Reading, Spec
from evoray.spec.fields import Location, OneOrMore, Precision, Section, Text, check_distinct

Probability = Annotated[float, Field(ge=0, le=1)]
JustAPath = BeforeValidator(lambda value: {"path": value} if isinstance(value, str | PathLike) else value)


DRIFT = "drift"


class DataSet(Reading):
    path: Location


class OneOrSeveralSets(Reading):
    path: Location | None = None
    """A file, a folder of train, validation and test files, or a hub id. Required unless `data.sets` is given."""
    sets: dict[Text, Any] = {}

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.path) == bool(self.sets):
            raise ValueError("expected either data.path=... or data.sets={NAME: ..., NAME: ...}")
        return self

    @property
    def names(self) -> list[str]:
        """The names of the data sets. The one at `path` has the name ONLY_SET."""
        return list(self.sets or [ONLY_SET])

    def keys_of(self, name: str) -> dict[str, Any]:
        """The `data` keys of one set, which inherits the rest from this section."""
        shared = self.model_dump(exclude={"sets"})
        own = self.sets[name].model_dump(exclude_defaults=True, include=set(Data.model_fields)) if self.sets else {}
        return shared | own | {"limit": shared["limit"] | own.get("limit", {})}


class LabelledData(OneOrSeveralSets):
    sets: dict[Text, Annotated[DataSet, JustAPath]] = {}
    """Several data sets in place of `data.path`: a path, or a map of `data` keys, by name. Each is one objective."""

    def each(self) -> dict[str, Data]:
        return {name: Data.model_validate(self.keys_of(name) | {"task": "classification"}) for name in self.names}


class Encoder(Section):
    name: Location | None = None
    """A hub id or a folder. With `founders`, their common base. By default the EGA paper's encoder."""
    max_length: Annotated[int, Field(ge=8)] = 256
    """The maximum tokens per row, capped at the model's own limit."""
    pooling: Literal["mean", "native"] = "mean"
    """The pooling for a new head on a BERT. Other architectures always use their native head."""
    new_head: bool = False
    """Give a classifier a new head for the data's labels, in place of its own."""


class Founders(Section):
    path: Location
    """A checkpoint, a hub id, or a folder of checkpoints."""
    count: PositiveInt | None = None
    group: Text | None = None
    """Their name in a member's ancestry. By default the end of the path."""


FounderList = Annotated[list[Annotated[Founders, JustAPath]], OneOrMore]


class Adam(Section):
    learning_rate: PositiveFloat | None = None
    """By default 0.01 if only the head is trained, and otherwise 5e-5."""
    batch_size: PositiveInt = 32
    weight_decay: Annotated[float, Field(ge=0)] = 0.0


class WithLabelledData(Section):
    data: LabelledData

    @classmethod
    def spelled_out(cls, value: str, place: tuple[str, ...]) -> dict[str, Any]:
        return {"path": value} if place[:-1] == ("data", "sets") else {}


class WeightSearchSpec(WithLabelledData, Spec):
    NO_CHILD_HINT = (
        "Check that the objective gives numbers, or start a run with a smaller beta, mutation or learning rate."
    )

    population: Annotated[int, Field(ge=2)] = 20
    generations: NonNegativeInt = 100
    model: Encoder = Encoder()
    founders: FounderList = []
    """Checkpoints, hub ids or folders of checkpoints. An entry may be `{path: PATH, count: N, group: NAME}`."""
    evolve: Annotated[list[Text], OneOrMore] = []
    """`head`, `all`, or globs over tensor names. By default `head` for one model, and `all` for several."""
    objectives: Annotated[list[Text], OneOrMore, Field(min_length=1)] = ["accuracy"]
    """Any of `accuracy`, macro `f1`, `precision` and `recall`, `loss`, `module:function`, and `drift`."""
    fitness_rows: PositiveInt | None = None
    """How many of each set's train rows are used for fitness. Gradient steps and fitted heads use them all."""
    adam_steps: NonNegativeInt = 0
    """Gradient steps for each child."""
    training: Adam = Adam()
    """A setting of those gradient steps."""

    if TYPE_CHECKING:
        strategy: Any

    @property
    def metrics(self) -> list[str]:
        """The objectives that are measured on rows."""
        return [name for name in self.objectives if name != DRIFT]

    def for_new_rows(self) -> Self:
        """New rows belong to none of `data.sets`, so the objectives are the metrics themselves."""
        return self.model_copy(update={"data": self.data.model_copy(update={"sets": {}})})

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_distinct(self, "objectives")
        if not self.metrics:
            raise ValueError("objectives: drift alone would keep the model as it is. Add a metric")
        if self.data.sets and len(self.metrics) > 1:
            raise ValueError("with data.sets each set is an objective, so objectives names one metric for them all")
        return self


class Steps(Section):
    steps: PositiveInt = 32
    """The steps that each child takes."""
    batch_size: Annotated[int, Field(ge=2)] | None = None
    """The rows per step, each run through the model twice. By default 64, or 16 if the reward scores a reply."""
    rate: PositiveFloat = 1.0
    """The initial step size, as a multiple of the default. The search then adapts it."""

    def rows_for(self, writes: bool) -> int:
        return self.batch_size or (16 if writes else 64)


class Merging(Section):
    groups: PositiveInt = 4
    """The number of layer groups. In each, a founder has one weight for attention and one for the rest."""


class StrategySpec(WeightSearchSpec):
    es: Steps = Steps()
    merge: Merging = Merging()


class Epochs(Adam):
    epochs: PositiveInt | None = None
    """By default 3, or 30 if only the head is trained, or 15 for the EGA paper's encoder."""
    steps: PositiveInt | None = None
    """A number of steps in place of `training.epochs`."""


class TrainSpec(WithLabelledData):
    seed: NonNegativeInt = 0
    precision: Precision = "auto"
    fast_paths: bool = True
    model: Encoder = Encoder()
    evolve: Annotated[list[Text], OneOrMore, Field(min_length=1)] = ["all"]
    """The tensors to train: `head`, `all`, or globs over their names."""
    training: Epochs = Epochs()
    """A setting of AdamW, whose rate warms up and then decays."""


class Pretraining(Section):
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
    """A setting of the masked-language-model training. The defaults are the EGA paper's (appendix A.5)."""
    ray: Ray = Ray()
