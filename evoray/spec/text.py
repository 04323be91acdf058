"""What the specs of all searches for prompts have: models, prices and a budget."""

import re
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
OPENAI_KEY = "OPENAI_API_KEY"
LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
"""The older and the newer name of a reply's limit."""
SHAPES_AN_ANSWER = re.compile(
    r"response_\w+|\w*(?:schema|grammar|format)|structured_\w+|guided_\w+|tools?(?:_\w+)?|functions?(?:_call)?"
    r"|parallel_tool_calls|stop(?:_\w+)?|(?:max|min)_\w*tokens|\w*logit_bias|allowed_token_ids|bad_words|prediction"
    r"|temperature|top_[kpa]|min_p|seed|\w+_penalty|\w*logprobs|verbosity|ignore_eos|use_beam_search"
)
"""Keys of `extra_body` that are meant for the task's answers, and would spoil an operator's or a judge's."""


class Price(Section):
    """Dollars for a million tokens."""

    input: NonNegativeFloat | None = None
    output: NonNegativeFloat | None = None
    cached_input: NonNegativeFloat | None = None
    """For input that the server reads from its cache. By default that of `input`."""
    cache_write: NonNegativeFloat | None = None
    """For input that the server writes to its cache. By default 1.25 times that of `input`."""

    @property
    def paid(self) -> bool:
        return bool(self.input or self.output)

    @model_validator(mode="after")
    def _both(self) -> Self:
        if any(value is not None for value in self.model_dump().values()) and None in (self.input, self.output):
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
    api_key_env: Variable | None = None
    """The variable that holds this URL's key. Without it, only OpenAI gets a key: that in OPENAI_API_KEY."""
    concurrency: PositiveInt = 16
    timeout: PositiveFloat = 120.0
    """Seconds for one whole call."""
    patience: PositiveFloat = 300.0
    """Seconds for which an endpoint may stay down before the run ends."""
    max_tokens: PositiveInt | None = None
    """The limit of a reply. By default evoray finds the one that the model needs."""
    extra_body: dict[str, Any] = {}
    """Sent to the endpoint with every call."""
    price: Price = Price()
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: PositiveInt | None = None

    @property
    def embedded(self) -> bool:
        return not (self.base_url or self.serve)

    @property
    def is_openai(self) -> bool:
        parts = urlsplit(self.base_url or "")
        return parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")

    @property
    def key_variable(self) -> str | None:
        """The environment variable whose key is sent to this model's URL."""
        return self.api_key_env or (OPENAI_KEY if self.is_openai else None)

    @property
    def limit_in_body(self) -> bool:
        return not self.extra_body.keys().isdisjoint(LIMIT_NAMES)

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
    """What another role takes over from a model's settings: how to reach it, and nothing that shapes an answer."""
    shared = {key: value for key, value in model.items() if key in Model.model_fields and key != "max_tokens"}
    if isinstance(body := shared.get("extra_body"), dict):
        shared["extra_body"] = {key: value for key, value in body.items() if not SHAPES_AN_ANSWER.fullmatch(str(key))}
    return shared


def with_shared_keys(values: dict[str, Any]) -> dict[str, Any]:
    """A key that one role names for a URL serves the other roles at that URL too."""
    roles = {role: values[role] for role in ("model", "operator", "judge") if isinstance(values.get(role), dict)}
    urls = {role: str(model["base_url"]).rstrip("/") for role, model in roles.items() if model.get("base_url")}
    named = {url: roles[role]["api_key_env"] for role, url in reversed(urls.items()) if roles[role].get("api_key_env")}
    return values | {role: {"api_key_env": named[url]} | roles[role] for role, url in urls.items() if url in named}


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

    @model_validator(mode="before")
    @classmethod
    def _shared_keys(cls, values: dict[str, Any]) -> dict[str, Any]:
        return with_shared_keys(values)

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
    match: Literal["label", "number", "exact", "set", "json"] | None = None
    """When an answer counts for `accuracy`. Inferred from the true answers."""
    tolerance: NonNegativeFloat = 0.0
    """How much of the first metric the user gives up for a cheaper prompt."""

    @model_validator(mode="before")
    @classmethod
    def _task_follows_match(cls, values: dict[str, Any]) -> dict[str, Any]:
        if not (values.get("match") and isinstance(values.get("data"), dict)):
            return values
        return values | {"data": {"task": "classification" if values["match"] == "label" else "text"} | values["data"]}

    @model_validator(mode="after")
    def _can_start(self) -> Self:
        if not self.model.embedded and self.scoring == "labels":
            raise ValueError("scoring=labels needs an embedded model. Set scoring=generate for an endpoint")
        if len(self.instructions) > self.population:
            raise ValueError(f"{len(self.instructions)} instructions do not fit a population of {self.population}")
        check_distinct(self, "instructions")
        return self
