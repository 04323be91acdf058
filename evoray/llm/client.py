"""One call to OpenAI, vLLM or any server like them, with each way it can go wrong sorted into a kind."""

import json
import os
import re
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import openai
from pydantic import BaseModel, Field

from evoray.errors import InputError, RunError
from evoray.llm.chat import NO_ROOM, TOO_LONG, Reply, Request, rough_tokens
from evoray.spec.text import Model

T = TypeVar("T")
OPTIONAL = ("temperature", "seed")
"""Parameters that some models refuse, and that a call can do without."""


@dataclass
class Fault(Exception):
    kind: Literal["busy", "broken", "refused", "absent", "adapted"]
    """A rate limit; a fault that may pass; a request that will never be taken; a wrong path or model; a refused
    parameter, which the client sends no more."""
    reason: str
    """A few words, under which it is counted."""
    detail: str = ""
    retry_after: float = 0
    billed: Sequence[Reply] | None = (Reply(),)
    """By default a call without tokens. None where the server may have answered, and nobody knows what that cost."""

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}" if self.detail else self.reason


class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message = _Message()
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    """Some servers count a model's thoughts only here."""


class _Completion(BaseModel):
    """The openai client checks nothing that it receives."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class Client:
    def __init__(self, model: Model, role: str) -> None:
        self.model, self.role, self.url = model, role, model.base_url
        self.dropped: set[str] = set()
        self._key = os.environ.get(model.api_key_env, "").strip()
        if not re.fullmatch(r"[ -~]*", self._key):
            raise InputError(f"The key in {model.api_key_env} has a line break or a non-ASCII character. Set it again.")
        # The client wants a key even for a server that needs none.
        self._api = openai.AsyncOpenAI(
            base_url=self.url, api_key=self._key or "none", timeout=model.timeout, max_retries=0
        )

    async def models(self) -> list[str]:
        """The served models, which costs nothing to ask."""
        response = await self._sorted(self._api.with_options(timeout=15).get("/models", cast_to=object))
        listing = response.get("data") if isinstance(response, dict) else None
        return [str(each.get("id")) for each in listing or [] if isinstance(each, dict)]

    async def send(self, request: Request) -> Reply:
        optional = {name: getattr(request, name) for name in OPTIONAL if name not in self.dropped}
        body = {"model": self.model.name, "messages": request.messages, "max_completion_tokens": request.max_tokens}
        call = self._api.post("/chat/completions", body=body | optional | self.model.extra_body, cast_to=bytes)
        try:
            return _reply(_Completion.model_validate(json.loads(await self._sorted(call))), request)
        except ValueError:
            raise Fault("broken", "malformed reply", billed=None) from None
        except Fault as fault:
            unwanted = {
                name for name in optional if fault.kind == "refused" and re.search(rf"\b{name}\b", fault.detail)
            }
            if not unwanted:
                raise
            self.dropped |= unwanted
            raise Fault("adapted", fault.reason) from None

    async def close(self) -> None:
        await self._api.close()

    async def _sorted(self, call: Awaitable[T]) -> T:
        # Nothing is chained, because a server's own words may repeat the key.
        try:
            return await call
        except openai.APITimeoutError:
            raise Fault("broken", "timeout", billed=None) from None
        except openai.APIConnectionError as error:
            detail, unsent = self._safe(str(error.__cause__ or "")), type(error.__cause__).__name__ == "ConnectError"
            raise Fault("broken", "no connection", detail, billed=() if unsent else None) from None
        except openai.APIStatusError as error:
            raise self._status_fault(error) from None

    def _status_fault(self, error: openai.APIStatusError) -> Exception:
        status, variable = error.status_code, self.model.api_key_env
        body = error.body if isinstance(error.body, dict) else {"message": error.body or ""}
        detail = self._safe(f"{body.get('message', body)}" + (f" ({error.param})" if error.param else ""))
        if status == 401 or status == 403:
            cause = f"refused the key in {variable}" if self._key else f"needs a key, and {variable} is not set"
            return RunError(
                f"{self.url} {cause} (HTTP {status}). Set it, or name another with {self.role}.api_key_env."
            )
        if status == 402 or error.code == "insufficient_quota":
            return RunError(f"The quota at {self.url} is used up: {detail}")
        if status == 429:
            wait = error.response.headers.get("retry-after", "")
            return Fault("busy", "rate limit", detail, float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else 0, ())
        if status >= 500 or status in (408, 409):
            return Fault("broken", f"HTTP {status}", detail)
        if status in (404, 405):
            return Fault("absent", f"HTTP {status}", detail)
        too_long = status == 413 or re.search(r"context.(length|window)", f"{error.code} {detail}")
        return Fault("refused", TOO_LONG if too_long else f"HTTP {status}", detail)

    def _safe(self, text: str) -> str:
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:300]


def _reply(completion: _Completion, request: Request) -> Reply:
    choice, usage = completion.choices[0], completion.usage or _Usage()
    text, cut_off = choice.message.content, choice.finish_reason == "length"
    if isinstance(text, list):
        text = "".join(part.text for part in text)
    failure = None
    if choice.message.refusal or choice.finish_reason == "content_filter":
        failure = "refusal"
    elif cut_off and not text:
        failure = NO_ROOM
    hidden = (usage.total_tokens or 0) - usage.prompt_tokens if usage.prompt_tokens else 0
    # A reply may end in half an emoji, which is no valid text for a tokenizer.
    reply = Reply(
        (text or "").encode(errors="replace").decode(),
        cut_off,
        failure,
        usage.prompt_tokens or sum(map(rough_tokens, request.turns)),
        max(usage.completion_tokens or 0, hidden) or (rough_tokens(text) if text else 0),
    )
    if text is None and not failure:
        raise Fault("broken", "null reply", billed=[reply])
    return reply
