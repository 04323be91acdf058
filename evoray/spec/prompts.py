"""The spec of a search for instructions."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, ValidationInfo, field_validator, model_validator

from evoray.spec.common import Data, Location, OneOrMore, Section, Spec, Text, absolute_if_local, check_distinct

DEFAULT_OPERATOR = "HuggingFaceTB/SmolLM2-360M-Instruct"


class Model(Section):
    base_url: Text | None = None
    """With it the model is an endpoint. Without, it runs embedded."""
    name: Text
    api_key_env: Text = "OPENAI_API_KEY"
    concurrency: PositiveInt = 16
    timeout: PositiveFloat = 120.0
    """Seconds for one call."""
    patience: PositiveFloat = 300.0
    """Seconds for which an endpoint may stay down before the run ends."""
    max_tokens: PositiveInt | None = None
    """The limit of a reply. By default it follows from what is asked."""
    extra_body: dict[str, Any] = {}
    """Sent to the endpoint with every call."""

    @field_validator("name")
    @classmethod
    def _located(cls, name: str, earlier: ValidationInfo) -> str:
        return name if earlier.data.get("base_url") else absolute_if_local(name)

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if url and (parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0):
            raise ValueError("expected a URL such as http://localhost:8000/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("a URL is saved with the run, so it may hold no password or query; use api_key_env")
        return url and url.rstrip("/")

    @field_validator("api_key_env")
    @classmethod
    def _not_the_key_itself(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Z_][A-Z0-9_]*|[a-z_]+", name):
            raise ValueError("expected the name of an environment variable, such as OPENAI_API_KEY, and not a key")
        return name


class SampledModel(Model):
    temperature: Annotated[float, Field(ge=0, le=2)] = 1.0


def reach(model: dict[str, Any]) -> dict[str, Any]:
    """What another role takes over from a model's settings."""
    return {key: value for key, value in model.items() if key in Model.model_fields and key != "max_tokens"}


class TextSpec(Spec):
    """What the searches for prompts have."""

    model: Model
    operator: SampledModel
    instructions: Annotated[list[Text], OneOrMore] = []

    def roles(self) -> dict[str, Model]:
        """The language models that this run asks."""
        return {"model": self.model, "operator": self.operator}

    @staticmethod
    def with_operator(values: dict[str, Any]) -> dict[str, Any]:
        """An operator with no name of its own is the task's endpoint, or else a small embedded model."""
        model, operator = values.get("model"), values.get("operator", {})
        if not isinstance(operator, dict) or {"name", "base_url"} & operator.keys():
            return values
        shared = reach(model) if isinstance(model, dict) and model.get("base_url") else {"name": DEFAULT_OPERATOR}
        return values | {"operator": shared | operator}


class Training(Section):
    """InstOptima, appendix A.1.3."""

    epochs: PositiveInt = 3
    learning_rate: PositiveFloat = 5e-5
    batch_size: PositiveInt = 16
    weight_decay: Annotated[float, Field(ge=0)] = 0.01


class Perplexity(Section):
    model: Location = "FacebookAI/roberta-base"


class PromptSpec(TextSpec):
    method: Literal["instoptima"] = "instoptima"
    data: Data
    objectives: Annotated[list[Text], OneOrMore, Field(min_length=1)] = ["performance", "length", "perplexity"]
    scoring: Literal["labels", "generate"] | None = None
    """By default `labels` where an embedded model classifies, and else `generate`."""
    examples: NonNegativeInt = 2
    """The most examples that an instruction may have."""
    guidance: bool = True
    """Show the operator its parents' scores. Without, this is the paper's InstOptima-N."""
    replacement: Annotated[float, Field(ge=0, le=1)] = 0.1
    """The share of the front that new instructions replace in each generation, on average."""
    finetune: Literal["none", "finalists", "every"] = "none"
    training: Training = Training()
    baselines: Annotated[list[Literal["RanInstruct", "NoInstruct"]], OneOrMore] = []
    perplexity: Perplexity = Perplexity()

    @model_validator(mode="before")
    @classmethod
    def _default_operator(cls, values: dict[str, Any]) -> dict[str, Any]:
        return cls.with_operator(values)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.model.base_url and self.finetune != "none":
            raise ValueError(f"finetune={self.finetune} needs the weights, which an endpoint keeps. Set finetune=none")
        if self.model.base_url and self.scoring == "labels":
            raise ValueError("scoring=labels needs an embedded model. Set scoring=generate for an endpoint")
        if len(self.instructions) > self.population:
            raise ValueError(f"{len(self.instructions)} instructions do not fit a population of {self.population}")
        check_distinct(self, "instructions", "objectives", "baselines")
        return self
