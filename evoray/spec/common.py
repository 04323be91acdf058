"""What the specs of all methods have."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
)

Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Word = Annotated[Text, BeforeValidator(lambda value: str(value).lower() if isinstance(value, bool) else value)]
Precision = Literal["auto", "fp32", "bf16"]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


def local_path(name: str | os.PathLike[str]) -> Path:
    return Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on `~typo`)


def absolute_if_local(name: str) -> str:
    """Actors and a later `resume` have working directories of their own."""
    path = local_path(name)
    return str(path.absolute()) if path.exists() else name


def _not_the_key_itself(name: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name):
        raise ValueError("expected the name of an environment variable, such as OPENAI_API_KEY, and not a key")
    return name


Location = Annotated[Text, AfterValidator(absolute_if_local)]
Variable = Annotated[Text, AfterValidator(_not_the_key_itself)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)


class Limit(Section):
    train: PositiveInt | None = None
    validation: PositiveInt | None = None
    test: PositiveInt | None = None


class Reading(Section):
    """How the rows of a data set are read."""

    inputs: Annotated[list[Text], OneOrMore] = []
    target: Text | None = None
    labels: dict[Word, Word] = {}
    """From a stored label to the word that the model should answer."""
    skip_labels: Annotated[list[Word], OneOrMore] = []
    limit: Limit = Limit()
    columns: Annotated[list[Word], OneOrMore] = []
    """Names for the columns of a file that has no header."""
    skip_rows: NonNegativeInt | None = None
    """The lines above the header, or with `columns` above the first row."""
    sheet: Text | None = None
    delimiter: Annotated[str, StringConstraints(min_length=1, max_length=1)] | None = None
    encoding: Text | None = None


class Data(Reading):
    path: Location
    """A file, a folder of train, validation and test files, or a hub id."""
    task: Literal["classification", "text", "summarization"] | None = None
    """Inferred from how often the target's values repeat. The last two are the same: any free-text answer."""


class Ray(Section):
    address: Text | None = None
    gpus: NonNegativeInt = 0
    cores: NonNegativeInt = 0
    """With `gpus`, what a cluster has to have free before the actors are placed. Its autoscaler is asked for them."""
    patience: PositiveFloat = 1200.0
    """Seconds to wait for those, and for an actor to load its models."""
    timeout: PositiveFloat | None = 3600.0
    """Seconds for one call to an actor."""
    gpu_memory: PositiveFloat | None = None
    """GiB to plan with where no GPU can be measured, as in a dry run on another machine."""
    env: Annotated[list[Variable], OneOrMore] = []
    """Environment variables that the actors get from the driver."""


class Spec(Section):
    method: str
    seed: NonNegativeInt = 0
    population: Annotated[int, Field(ge=2)] = 16
    generations: NonNegativeInt = 10
    """Those after the founders."""
    actors: Literal["auto"] | PositiveInt = "auto"
    precision: Precision = "auto"
    ray: Ray = Ray()


def check_distinct(section: Section, *keys: str) -> None:
    for key in keys:
        if len(set(getattr(section, key))) < len(getattr(section, key)):
            raise ValueError(f"{key} has the same entry twice")
