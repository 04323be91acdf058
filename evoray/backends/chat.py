"""Requests to a language model and its replies, wherever it runs."""

import json
from collections.abc import Callable, Collection, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any, Protocol

from evoray.spec.language_model import LIMIT_NAMES

TOO_LONG = "too long for the model"
NO_ROOM = "cut off before any answer (raise max_tokens)"
LIMIT_REFUSED = "max_tokens is too high for the model"
MIN_P = 0.1
"""Embedded sampling ignores tokens below this fraction of the top token's probability. The tail is nonsense."""
TOP_LOGPROBS = 20
"""The most top tokens that OpenAI and vLLM return. A server that allows fewer is asked for fewer."""
IN_TURN = ("user", "assistant")
Chat = Sequence[tuple[str, str]]
"""The role and the text of each message."""


@dataclass(frozen=True)
class Request:
    turns: tuple[str, ...]
    """The texts of the messages. Without `roles`, they alternate between user and assistant."""
    max_tokens: int
    temperature: float = 0.0
    seed: int = 0
    has_answer: Callable[[str], bool] | None = field(default=None, compare=False)
    """Whether a truncated reply is still usable. Without this, only a complete reply is."""
    roles: tuple[str, ...] = ()
    """evoray's own requests need none: they have no system message, since some chat templates reject one."""
    logprobs: bool = False
    """Ask an endpoint for the likeliest first tokens of its reply too."""
    choices: tuple[str, ...] = ()
    """For vLLM, the only allowed replies. The likeliest tokens are then all prefixes of these."""
    fields: str = ""
    """Further fields of the body for an endpoint, such as `tools`, as a JSON object."""
    turn_fields: tuple[str, ...] = ()
    """The same for each message, such as its `tool_calls`. Without any, the messages have only a role and a text."""

    @classmethod
    def of(cls, chat: Chat, max_tokens: int, **settings: Any) -> "Request":
        roles, turns = zip(*chat, strict=True)
        alternate = all(role == usual for role, usual in zip(roles, cycle(IN_TURN)))
        return cls(turns, max_tokens, roles=() if alternate else roles, **settings)

    @property
    def messages(self) -> list[dict[str, Any]]:
        plain = [{"role": role, "content": turn} for role, turn in zip(self.roles or cycle(IN_TURN), self.turns)]  # noqa: B905
        return [each | json.loads(more) for each, more in zip(plain, self.turn_fields, strict=False)] or plain

    @property
    def size(self) -> int:
        """The size of all that the model reads, in bytes."""
        return sum(len(text.encode(errors="replace")) for text in (*self.turns, self.fields, *self.turn_fields))


@dataclass(frozen=True)
class Reply:
    text: str = ""
    cut_off: bool = False
    failure: str | None = None
    """Why the model gave no answer at all."""
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The input tokens that the server read from its cache."""
    cache_write_tokens: int = 0
    """The input tokens that the server wrote to its cache."""
    unanswered: bool = False
    """The request did not cause the failure, as with a server error, so it is worth retrying."""
    logprobs: Mapping[str, float] = field(default_factory=dict)
    """The log-probabilities of the likeliest first tokens. Label scoring turns them into those of the labels."""
    shortened: bool = False
    """The input was cut to fit the model."""
    seconds: float = field(default=0, compare=False)
    """The time of an endpoint's call, or its share of the time of an embedded task model's batch."""
    calls: Sequence[Mapping[str, Any]] = field(default=(), compare=False)
    """The `id`, the `name` and the parsed `arguments` of each tool call."""


def limit_name(dropped: Collection[str]) -> str:
    """The reply limit's parameter name: the newer one, unless a server rejects or ignores it and takes the older."""
    older, newer = LIMIT_NAMES
    return older if newer in dropped and older not in dropped else newer


def one_of(choices: Sequence[str]) -> dict[str, Any]:
    """The parameter with which vLLM writes one of these texts."""
    return {"structured_outputs": {"choice": list(choices)}} if choices else {}


def as_fields(fields: Mapping[str, Any]) -> str:
    return json.dumps(fields, ensure_ascii=False) if fields else ""


def rough_tokens(text: str) -> int:
    """Estimate a text's tokens when no tokenizer is available."""
    return len(text.encode(errors="replace")) // 4 + 1


class Backend(Protocol):
    """The way to reach a model, whether it is an endpoint, a managed server or embedded in the actors."""

    async def complete(self, requests: Sequence[Request]) -> list[Reply]: ...


Ask = Callable[[Request], Coroutine[None, None, Reply]]
"""A backend's reply to a single request."""
