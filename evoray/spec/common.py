"""The settings that all methods share."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, StringConstraints

from evoray.errors import InputError
from evoray.spec.fields import Location, OneOrMore, Precision, Section, Text, Variable, Word
from evoray.spec.language_model import Model

Keys = tuple[str, ...]
ONLY_SET = ""
"""The name of the data set in a run that has only one, given by `data.path`."""
DEFAULT_USD, DEFAULT_TOKENS = 10, 10_000_000
"""The default caps: on dollars if a model has a price, and on tokens if a remote model has none."""


class Limit(Section):
    train: PositiveInt | None = None
    validation: PositiveInt | None = None
    test: PositiveInt | None = None


class Reading(Section):
    """How the rows of a data set are read."""

    inputs: Annotated[list[Text], OneOrMore] = []
    """The columns that the model reads, inferred by default. A dotted path names a nested field."""
    target: Text | Annotated[list[Text], Field(min_length=1)] | None = None
    """The column with the true answer, inferred by default. Several, as in `[a, b]`, are answered as a JSON object.

    `none` is for rows without answers.
    """
    labels: dict[Word, Word] = {}
    """The word for each stored label, as in `{0: negative, 1: positive}`."""
    skip_labels: Annotated[list[Word], OneOrMore] = []
    """Stored labels whose rows are skipped and counted, as in `[-1]`."""
    limit: Limit = Limit()
    """The maximum rows in each split. They are sampled with the seed, and stratified."""
    columns: Annotated[list[Word], OneOrMore] = []
    """Names for the columns of a file that has no header."""
    skip_rows: NonNegativeInt | None = None
    """The number of lines above the header, or with `data.columns` above the first row. Inferred by default."""
    sheet: Text | None = None
    """The sheet to read, if a workbook has several."""
    delimiter: Annotated[str, StringConstraints(min_length=1, max_length=1)] | None = None
    """The character between cells, inferred by default. If you set it, single quotes are always text."""
    encoding: Text | None = None
    """An encoding that Python knows, such as `cp1252`. Inferred by default."""

    def targets(self) -> list[str]:
        """The target columns that are named."""
        return self.target if isinstance(self.target, list) else [self.target] if self.target else []


class Data(Reading):
    path: Location
    """A file, a folder of train, validation and test files, a hub id (`owner/name:subset`), or `recipe:tickets`."""
    task: Literal["classification", "text", "summarization"] | None = None
    """By default inferred from how often the target's values repeat. `summarization` means the same as `text`."""
    reply: Text | None = None
    """For `rubrics` on rows without answers, a column with earlier replies. They only check the judge."""
    rating: Text | None = None
    """The column with people's ratings of those replies, where higher is better. Rows may leave both empty."""


class Ray(Section):
    address: Text | None = None
    """The address of a running cluster. By default RAY_ADDRESS, or else a private Ray on this machine."""
    gpus: NonNegativeInt = 0
    """The number of GPUs that must be free before the run starts. evoray requests them from the autoscaler."""
    cores: NonNegativeInt = 0
    """The number of cores that must be free, which are requested in the same way."""
    patience: PositiveFloat = 1200.0
    """Seconds to wait for those GPUs and cores, and for an actor to load its models."""
    timeout: PositiveFloat | None = 3600.0
    """The timeout in seconds for one actor call, such as fine-tuning a candidate. `pretrain` has none."""
    gpu_memory: PositiveFloat | None = None
    """The GPU memory in GiB to plan with if no GPU can be measured, as in a dry run on another machine."""
    env: Annotated[list[Variable], OneOrMore] = []
    """Environment variables to pass from the driver to the actors."""


class Caps(Section):
    minutes: PositiveFloat | None = None

    def given(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


class Spec(Section):
    MAY_CHANGE: ClassVar[Keys] = ("generations", "actors", "ray", "budget", "ignore_edits", "track")
    """The keys that `resume` may change. Any other would make new scores incomparable with recorded ones."""
    UNTIL_SCORED: ClassVar[Keys] = ()
    """The keys that `resume` may change only to fix a run that has not scored its start yet."""
    DECIDING: ClassVar[Keys] = ()
    """The keys whose change makes a finished run recompute its recommendation."""
    NO_CHILD_HINT: ClassVar[str] = ""
    """What the user may try when the operators make no valid child."""

    method: str
    """The kind of search."""
    seed: NonNegativeInt = 0
    """The random seed, which decides the data splits and every random choice."""
    population: Annotated[int, Field(ge=2)] = 16
    """How many individuals survive each generation and can become parents."""
    generations: NonNegativeInt = 10
    """How many generations follow the initial population."""
    actors: Literal["auto"] | PositiveInt = "auto"
    """The number of scoring actors. `auto` is up to four per GPU or one per core, within memory and population."""
    precision: Precision = "auto"
    """The precision of embedded models. `auto` is bf16 if the hardware has it, but task models answer as in fp32."""
    fast_paths: bool = True
    """Use shared prefixes, and evoray's own forward passes for T5, Llama, Qwen2 and BERT. `false` uses neither."""
    budget: Caps = Caps()
    """A hard cap on the whole run, including its final test."""
    ignore_edits: Annotated[list[Text], OneOrMore] = []
    """Names in your code, such as `metrics.KEY`, whose current edits change no score. It applies to one `resume`."""
    track: Literal["mlflow"] | None = None
    """Log the generations, the front and the export to the store at MLFLOW_TRACKING_URI."""
    ray: Ray = Ray()

    @classmethod
    def successor(cls, values: Mapping[str, Any]) -> str | None:
        """The method that handles a spec with these values instead, if they need a different one."""
        return None

    @property
    def last_generation(self) -> float:
        """The number of the last generation, which is infinite for a search that runs until its budget is spent."""
        return self.generations

    @property
    def takes_steps(self) -> bool:
        """Whether each child takes many steps, which would amplify rounding errors."""
        return getattr(self, "strategy", None) in ("adam", "es")

    def limits(self) -> dict[str, tuple[float, float]]:
        """The minimum and maximum that the user allows for each value."""
        return {}

    def scoring_code(self) -> list[str]:
        """The user's functions and classes that scores depend on, as `module:name`."""
        return [name for name in getattr(self, "objectives", ()) if ":" in name]

    def scoring_models(self) -> list[str]:
        """The hub ids or the folders of the models that evoray loads or serves for scoring."""
        return [each.name for role, each in self.roles().items() if role != "operator" and not each.base_url]

    def deciding(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(self.DECIDING))

    def servers(self) -> dict[str, str]:
        """The URL of each role whose replies decide scores."""
        return {role: each.base_url for role, each in self.roles().items() if each.base_url and role != "operator"}

    def ceiling(self) -> dict[str, float]:
        """The default caps of a run that may cost money, if the user has set none that limits the bill."""
        if self.budget.given().keys() - {"minutes"}:
            return {}
        models, caps = self.roles().values(), dict[str, float]()
        if any(model.price.paid for model in models):
            caps["usd"] = DEFAULT_USD
        if any(model.is_on_another_machine and model.price.input is None for model in models):
            caps["tokens"] = DEFAULT_TOKENS
        return caps

    def caps(self) -> dict[str, float]:
        """The caps that apply to the run: the user's and the default ones."""
        return self.budget.given() | self.ceiling()

    def roles(self) -> dict[str, Model]:
        """The language models that this run calls, by role."""
        return {}

    def task_models(self) -> dict[str, Model]:
        """The roles whose models answer the rows, as opposed to the operator and the judge."""
        return {role: model for role, model in self.roles().items() if role.startswith("model")}

    def separate_operator(self) -> Model | None:
        """The operator model, if it is embedded in an actor of its own."""
        operator = self.roles().get("operator")
        return operator if operator and operator.embedded else None

    def for_new_rows(self) -> Self:
        """The spec with which `evaluate` scores a front."""
        raise InputError(f"A run of {self.method} is not scored on rows, so it cannot be evaluated on new ones.")

    def on_another_model(self, given: Mapping[str, Any]) -> dict[str, Any] | None:
        """The values of a spec that `evaluate` can use, where these dotted keys name another task model."""
        return None

    def implied_changes(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The further changes that follow when `resume` is given these dotted keys."""
        return {}
