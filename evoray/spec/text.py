"""What the specs of all searches for prompts have: models, prices and a budget."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from evoray.spec.common import (
    Data,
    Location,
    OneOrMore,
    Section,
    Spec,
    Text,
    Variable,
    absolute_if_local,
    check_distinct,
)

DEFAULT_OPERATOR = "HuggingFaceTB/SmolLM2-360M-Instruct"


class Price(Section):
    """Dollars for a million tokens."""

    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None

    @property
    def paid(self) -> bool:
        return bool(self.input or self.output)

    @model_validator(mode="after")
    def _both(self) -> Self:
        if (self.input is None) != (self.output is None):
            raise ValueError("expected both input and output, in dollars for a million tokens")
        return self


class Caps(Section):
    calls: PositiveInt | None = None
    tokens: PositiveInt | None = None
    usd: PositiveFloat | None = None
    minutes: PositiveFloat | None = None

    def given(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)


class Server(Section):
    executable: Location | None = None
    memory: PositiveFloat = 11.0
    """GiB of its GPU."""
    context: PositiveInt = 4096
    """Tokens of a prompt and its reply."""
    arguments: list[Text] = []
    patience: PositiveFloat = 1800.0
    """Seconds for it to download its model and start."""

    @field_validator("arguments")
    @classmethod
    def _not_ours(cls, words: list[str]) -> list[str]:
        ours = {"--host", "--port", "--uds", "--api-key", "--hf-token", "--gpu-memory-utilization"}
        if taken := ours.intersection(word.partition("=")[0].replace("_", "-") for word in words):
            raise ValueError(f"evoray sets {min(taken)} itself")
        return words


class Model(Section):
    base_url: Text | None = None
    """With it the model is an endpoint, as with `serve`. Without either, it runs embedded."""
    serve: Literal["vllm", "transformers"] | None = None
    server: Server = Server()
    name: Text
    api_key_env: Variable = "OPENAI_API_KEY"
    concurrency: PositiveInt = 16
    timeout: PositiveFloat = 120.0
    """Seconds for one call."""
    patience: PositiveFloat = 300.0
    """Seconds for which an endpoint may stay down before the run ends."""
    max_tokens: PositiveInt | None = None
    """The limit of a reply. By default it follows from what is asked."""
    extra_body: dict[str, Any] = {}
    """Sent to the endpoint with every call."""
    price: Price = Price()
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None

    @property
    def embedded(self) -> bool:
        return not (self.base_url or self.serve)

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

    @field_validator("extra_body")
    @classmethod
    def _one_whole_reply(cls, body: dict[str, Any]) -> dict[str, Any]:
        if body.get("n", 1) != 1 or body.get("stream"):
            raise ValueError("evoray reads one whole reply a call, so n and stream cannot be set")
        return body

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.serve and self.base_url:
            raise ValueError("serve starts a server, and base_url names one that runs. Set one of them to null")
        return self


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
    budget: Caps = Caps()
    _searches: bool = True

    def roles(self) -> dict[str, Model]:
        """The language models that this run asks."""
        return {"model": self.model} | ({"operator": self.operator} if self._searches else {})

    def without_search(self) -> Self:
        """For scoring what a search has found, which needs no operator."""
        scoring = self.model_copy()
        scoring._searches = False
        return scoring

    @staticmethod
    def with_operator(values: dict[str, Any]) -> dict[str, Any]:
        """An operator with no name of its own is the task's endpoint, or else a small embedded model."""
        model, operator = values.get("model"), values.get("operator", {})
        if not isinstance(operator, dict) or {"name", "base_url"} & operator.keys():
            return values
        shares = isinstance(model, dict) and (model.get("serve") or (model.get("base_url") and "serve" not in operator))
        shared = reach(model) if isinstance(model, dict) and shares else {"name": DEFAULT_OPERATOR}
        return values | {"operator": shared | operator}

    @classmethod
    def with_judge(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A judge with no name of its own is the operator."""
        values = cls.with_operator(values)
        operator, judge = values.get("operator"), values.get("judge", {})
        if isinstance(operator, dict) and isinstance(judge, dict) and not {"name", "base_url"} & judge.keys():
            return values | {"judge": reach(operator) | judge}
        return values

    @model_validator(mode="after")
    def _priced(self) -> Self:
        for role, model in self.roles().items():
            if self.budget.usd and model.base_url and model.price.input is None:
                raise ValueError(f"budget.usd needs {role}.price.input and {role}.price.output, in dollars a million")
            if model.embedded and (model.requests_per_minute or model.tokens_per_minute):
                raise ValueError(f"{role} has a limit per minute, which is for an endpoint, and no {role}.base_url")
        return self


class TaskSpec(TextSpec):
    """What the searches for an instruction over a table of examples have."""

    data: Data
    scoring: Literal["labels", "generate"] | None = None
    """By default `labels` where an embedded model classifies, and else `generate`."""

    @model_validator(mode="after")
    def _can_start(self) -> Self:
        if not self.model.embedded and self.scoring == "labels":
            raise ValueError("scoring=labels needs an embedded model. Set scoring=generate for an endpoint")
        if len(self.instructions) > self.population:
            raise ValueError(f"{len(self.instructions)} instructions do not fit a population of {self.population}")
        check_distinct(self, "instructions")
        return self
