"""The settings of a language model in one role: where it runs, its key, its limits and its price."""

import ipaddress
import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import pydantic
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator, model_validator

from evoray.spec.fields import Location, Section, Text, Variable, absolute_if_local

ROLES = ("model", "operator", "judge")
OPENAI_KEY = "OPENAI_API_KEY"
LIMIT_NAMES = ("max_tokens", "max_completion_tokens")
"""The older and the newer name of the reply limit parameter."""
NO_THINKING = ("--default-chat-template-kwargs", '{"enable_thinking": false}')
"""For vLLM, since reasoning would use up a short reply. Mistral's tokenizers would reject this in a request."""
LLAMA_SLOTS = 4
"""llama.cpp sets aside a whole context for each concurrent call, so a laptop has memory for only a few."""
SHAPES_AN_ANSWER = re.compile(
    r"response_\w+|\w*(?:schema|grammar|format)|structured_\w+|guided_\w+|tools?(?:_\w+)?|functions?(?:_call)?"
    r"|parallel_tool_calls|stop(?:_\w+)?|(?:max|min)_\w*tokens|\w*logit_bias|allowed_token_ids|bad_words|prediction"
    r"|temperature|top_[kpa]|min_p|seed|\w+_penalty|\w*logprobs|verbosity|ignore_eos|use_beam_search"
    r"|regex|ebnf|structural_tag|n(?:um)?_predict|max_length"
)
"""Keys of `extra_body` that are meant for the task's answers, and would break an operator's or a judge's."""


class Price(Section):
    input: NonNegativeFloat | None = None
    """Dollars per million input tokens."""
    output: NonNegativeFloat | None = None
    """Dollars per million output tokens."""
    cached_input: NonNegativeFloat | None = None
    """The price of input that the server reads from its cache. By default the same as `input`."""
    cache_write: NonNegativeFloat | None = None
    """The price of input that the server writes to its cache. By default 1.25 times `input`."""

    @property
    def paid(self) -> bool:
        return bool(self.input or self.output)

    @model_validator(mode="after")
    def _both(self) -> Self:
        if any(value is not None for value in self.model_dump().values()) and None in (self.input, self.output):
            raise ValueError("expected both input and output, in dollars per million tokens")
        return self


class Server(Section):
    executable: Location | None = None
    """The server's executable, which may be in another environment. By default it is looked up by name."""
    memory: PositiveFloat = 11.0
    """The GPU memory for the server, in GiB."""
    context: PositiveInt = 4096
    """The limit of vLLM or llama.cpp on the tokens of a prompt plus its reply."""
    arguments: list[Text] = []
    """Extra command-line arguments, as in `[--enforce-eager]`."""
    patience: PositiveFloat = 1800.0
    """Seconds for the server to download its model and start."""

    @field_validator("arguments")
    @classmethod
    def _not_ours(cls, words: list[str]) -> list[str]:
        ours = {"--host", "--port", "--uds", "--api-key", "--hf-token", "--gpu-memory-utilization"}
        if taken := ours.intersection(word.partition("=")[0].replace("_", "-") for word in words):
            raise ValueError(f"evoray sets {min(taken)} itself")
        return words


class Model(Section):
    base_url: Text | None = None
    """The URL of an OpenAI-compatible endpoint. Without it and without `serve`, the model runs embedded."""
    serve: Literal["vllm", "llama.cpp", "transformers"] | None = None
    """The program with which evoray starts a server for the model: `vllm`, `llama.cpp` or `transformers`."""
    server: Server = Server()
    name: Text
    """A hub id, a folder, or the name that an endpoint knows. For llama.cpp, a GGUF file or a hub id that has one."""
    api_key_env: Variable | None = None
    """The variable that holds this URL's API key. By default only OpenAI gets a key, from OPENAI_API_KEY."""
    concurrency: PositiveInt = 16
    """The maximum concurrent calls, or 4 for llama.cpp. Two roles with the same URL and value share that limit."""
    timeout: PositiveFloat = 120.0
    """The timeout for one whole call, in seconds."""
    patience: PositiveFloat = 300.0
    """How many seconds an endpoint may stay down before the run stops."""
    max_tokens: PositiveInt | None = None
    """The maximum tokens in a reply. By default evoray finds the limit that the model needs."""
    extra_body: dict[str, Any] = {}
    """Fields to send with every call, as in `{reasoning_effort: low}`. The run saves them, so put no key here."""
    price: Price = Price()
    requests_per_minute: PositiveInt | None = None
    """The endpoint's request limit, which evoray stays within."""
    tokens_per_minute: PositiveInt | None = None
    """The endpoint's token limit, which evoray stays within."""
    cache: bool | None = None
    """Keep a task model's replies in a disk cache that runs share. By default on only for embedded models."""

    @property
    def is_cached(self) -> bool:
        return self.embedded if self.cache is None else self.cache

    @property
    def embedded(self) -> bool:
        return not (self.base_url or self.serve)

    @property
    def place(self) -> str:
        """Where the model runs, in words."""
        return "embedded" if self.embedded else f"at {self.base_url or f'a {self.serve} server that evoray starts'}"

    @property
    def is_on_another_machine(self) -> bool:
        host = urlsplit(self.base_url or "//localhost").hostname
        try:
            address = ipaddress.ip_address(str(host))
        except ValueError:
            return host != "localhost"
        return not (address.is_loopback or address.is_unspecified)

    @property
    def is_openai(self) -> bool:
        parts = urlsplit(self.base_url or "")
        return parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")

    @property
    def key_variable(self) -> str | None:
        """The environment variable whose key is sent to this model's URL."""
        return self.api_key_env or (OPENAI_KEY if self.is_openai else None)

    @property
    def key_line(self) -> str:
        """Tell the user which key goes to this model's URL. It names the variable, and never shows the key."""
        if not (variable := self.key_variable):
            return f"Key: none is sent to {self.base_url}. If it needs one, name its variable with api_key_env."
        if not os.environ.get(variable, "").strip():
            return f"Key: {variable} is not set, so none is sent to {self.base_url}."
        return f"Key: {variable} is sent to {self.base_url}."

    @property
    def limit_in_body(self) -> bool:
        return not self.extra_body.keys().isdisjoint(LIMIT_NAMES)

    @model_validator(mode="before")
    @classmethod
    def _few_slots(cls, values: Any) -> Any:
        is_llama = isinstance(values, dict) and values.get("serve") == "llama.cpp"
        return {"concurrency": LLAMA_SLOTS} | values if is_llama else values

    @field_validator("name")
    @classmethod
    def _located(cls, name: str, earlier: pydantic.ValidationInfo) -> str:
        return name if earlier.data.get("base_url") else absolute_if_local(name)

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        parts = urlsplit(url or "")
        if url and (parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0):
            raise ValueError("expected a URL such as http://localhost:8000/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("a URL is saved with the run, so it must not have a password or query; use api_key_env")
        return url and url.rstrip("/")

    @field_validator("extra_body")
    @classmethod
    def _one_whole_reply(cls, body: dict[str, Any]) -> dict[str, Any]:
        if body.get("n", 1) != 1 or body.get("stream"):
            raise ValueError("evoray reads one whole reply per call, so n and stream cannot be set")
        return body

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.serve and self.base_url:
            raise ValueError("serve starts a server, and base_url names one that runs. Set one of them to null")
        if self.serve == "llama.cpp" and Path(self.name).is_dir():
            raise ValueError("llama.cpp reads a GGUF file, and not a folder. Its convert_hf_to_gguf.py makes one")
        return self


class SampledModel(Model):
    temperature: Annotated[float, Field(ge=0, le=2)] = 1.0
    """The sampling temperature of the operator, and of MOPO's generator. A task's model runs at 0."""


def reach(model: dict[str, Any]) -> dict[str, Any]:
    """What another role inherits from a model's settings: how to reach it, but nothing that shapes an answer."""
    shared = {key: value for key, value in model.items() if key in Model.model_fields and key != "max_tokens"}
    if isinstance(body := shared.get("extra_body"), dict):
        shared["extra_body"] = {key: value for key, value in body.items() if not _shapes_an_answer(key, value)}
    return shared


def _shapes_an_answer(key: str, value: Any) -> bool:
    """Some servers take such a setting inside another field, which may even be JSON in a string."""
    return any(map(SHAPES_AN_ANSWER.fullmatch, [str(key), *re.findall(r"""(\w+)['"]:""", str(value))]))


def with_shared_keys(values: dict[str, Any]) -> dict[str, Any]:
    """A key that one role sets for a URL also applies to the other roles at that URL."""
    roles = {role: values[role] for role in ROLES if isinstance(values.get(role), dict)}
    urls = {role: str(model["base_url"]).rstrip("/") for role, model in roles.items() if model.get("base_url")}
    named = {url: roles[role]["api_key_env"] for role, url in reversed(urls.items()) if roles[role].get("api_key_env")}
    return values | {role: {"api_key_env": named[url]} | roles[role] for role, url in urls.items() if url in named}
