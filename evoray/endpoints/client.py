"""One call to OpenAI, vLLM or any server like them, with each way it can go wrong sorted into a kind."""

import asyncio
import json
import math
import os
import re
from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

import openai
from pydantic import AliasChoices, BaseModel, Field

from evoray.endpoints.chat import (
    LIMIT_REFUSED,
    LOGPROBS,
    NO_ROOM,
    TOO_LONG,
    Reply,
    Request,
    limit_name,
    one_of,
    rough_tokens,
)
from evoray.errors import InputError, RunError
from evoray.spec.language_model import LIMIT_NAMES, Model

T = TypeVar("T")
OPTIONAL = ("temperature", "seed")
"""Parameters that some models refuse, and that a call can do without."""
LIMIT_RAN_OUT = re.compile(
    r"(?i)limit was reached|higher max_|max_\w*tokens\b.{0,40}(?:too (?:low|small)|must be (?:greater|at least))"
)
LIMIT_TOO_HIGH = re.compile(r"(?i)max_\w*tokens\b.{0,80}(?:too (?:large|high)|at most|less than|exceed|maximum)")
LISTING_SECONDS = 15


@dataclass
class Fault(Exception):
    kind: Literal["busy", "unreachable", "malformed", "broken", "refused", "forbidden", "short", "absent", "adapted"]
    """In that order: a rate limit; no reply; a reply that is no completion; another fault that may pass; a request
    that will never be taken; one that this key may not make; a limit that ran out before the answer; a wrong path or
    model; and a refused parameter, which the client sends no more."""
    reason: str
    """The fault in a few words, under which it is counted."""
    detail: str = ""
    retry_after: float = 0
    billed: Sequence[Reply] | None = (Reply(),)
    """By default a call without tokens. None where the server may have answered, and nobody knows what that cost."""

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail[:300]}" if self.detail else self.reason

    @property
    def is_final(self) -> bool:
        """Whether the same request would meet the same fault again."""
        return self.kind in ("refused", "forbidden")

    def as_reply(self) -> Reply:
        """A refusal keeps the server's words, without the ids that would make each one different."""
        if not self.is_final or self.reason in (TOO_LONG, LIMIT_REFUSED):
            return Reply(failure=self.reason, unanswered=not self.is_final)
        return Reply(failure=re.sub(r"(?=[\w-]*\d)[\w-]{16,}", "...", str(self))[:160])


class _Part(BaseModel):
    text: str = ""


class _Function(BaseModel):
    name: str
    arguments: Any = Field(None, validation_alias=AliasChoices("arguments", "input"))
    """JSON in a string, though some servers send the object itself. A custom tool has free text as its `input`."""

    def parsed(self) -> dict[str, Any]:
        """Arguments that are not valid JSON stay the text that the model wrote."""
        arguments = self.arguments or {}
        if isinstance(arguments, str):
            with suppress(ValueError, RecursionError):
                arguments = json.loads(arguments)
        return {"name": self.name, "arguments": arguments}


class _ToolCall(BaseModel):
    function: _Function = Field(validation_alias=AliasChoices("function", "custom"))


class _Message(BaseModel):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None
    function_call: _Function | None = None
    """The older form of a single tool call."""

    def text(self, cut_off: bool) -> str | None:
        """A message that only calls tools reads as the JSON list of those calls, unless they were cut off."""
        text = "".join(part.text for part in self.content) if isinstance(self.content, list) else self.content
        functions = [call.function for call in self.tool_calls or ()]
        if not functions and self.function_call:
            functions = [self.function_call]
        if not functions or (text and text.strip()):
            return text
        return "" if cut_off else json.dumps([each.parsed() for each in functions], ensure_ascii=False)


class _Token(BaseModel):
    token: str
    logprob: float
    top_logprobs: list["_Token"] | None = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Choice(BaseModel):
    logprobs: _Logprobs | None = None
    message: _Message = _Message()
    finish_reason: str | None = None


class _Cache(BaseModel):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens_details: _Cache | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    """Some servers count a model's thoughts only here."""


class _Completion(BaseModel):
    """The parts of a reply that evoray reads. They are checked here, since the openai client checks nothing."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


class Client:
    def __init__(self, model: Model, role: str) -> None:
        self.model, self.role, self.url = model, role, model.base_url
        self.dropped: set[str] = set()
        self._key = os.environ.get(model.key_variable or "", "").strip()
        if not re.fullmatch(r"[ -~]*", self._key):
            raise InputError(f"Set {model.key_variable} again: its key has a line break or a non-ASCII character.")
        # The client wants a key even for a server that needs none.
        key = self._key or "none"
        headers = {} if model.is_openai else _without_openai_account() | {"Authorization": f"Bearer {key}"}
        self._api = openai.AsyncOpenAI(
            base_url=self.url, api_key=key, default_headers=headers, timeout=model.timeout, max_retries=0
        )

    async def models(self) -> list[str]:
        """List the served models, which costs nothing."""
        response = await self._with_faults(self._api.get("/models", cast_to=object), LISTING_SECONDS)
        listing = response.get("data") if isinstance(response, dict) else None
        return [str(each.get("id")) for each in listing or [] if isinstance(each, dict)]

    async def send(self, request: Request) -> Reply:
        optional = {name: getattr(request, name) for name in OPTIONAL if name not in self.dropped}
        limit = {} if self.model.limit_in_body else {limit_name(self.dropped): request.max_tokens}
        droppable = {*optional, *limit} - self.dropped
        body = {"model": self.model.name, "messages": request.messages} | limit | optional
        body |= (LOGPROBS if request.logprobs else {}) | one_of(request.choices) | self.model.extra_body
        call = self._api.post("/chat/completions", body=body, cast_to=bytes)
        try:
            completion = _Completion.model_validate(json.loads(await self._with_faults(call, self.model.timeout)))
        except (ValueError, RecursionError):
            raise Fault("malformed", "malformed reply", billed=None) from None
        except Fault as fault:
            if fault.kind == "short":
                return Reply("", True, NO_ROOM, sum(map(rough_tokens, request.turns)), request.max_tokens)
            # A refusal may quote the request, so a word that this has too is left for a probe to settle.
            named = {name for name in droppable if re.search(rf"\b{name}\b", fault.detail)}
            unwanted = {name for name in named if not any(name in turn for turn in request.turns)}
            if not unwanted or fault.kind != "refused" or fault.reason in (TOO_LONG, LIMIT_REFUSED):
                raise
            self.dropped |= unwanted
            raise Fault("adapted", fault.reason) from None
        if completion.usage and (completion.usage.completion_tokens or 0) > request.max_tokens:
            self.dropped |= limit.keys() & {LIMIT_NAMES[1]}
        return _reply(completion, request)

    @contextmanager
    def trying_plainest(self) -> Iterator[None]:
        """Send no optional parameter and only the older name of the limit, and keep to that unless a call fails."""
        before, self.dropped = self.dropped, {*OPTIONAL, LIMIT_NAMES[1]}
        try:
            yield
        except Fault:
            self.dropped = before
            raise

    async def close(self) -> None:
        await self._api.close()

    def key_error(self, fault: Fault) -> RunError:
        variable, setting = self.model.key_variable, f"{self.role}.api_key_env"
        if not variable:
            cause = f"needs a key ({fault}). Name the variable that holds its key with {setting}=NAME"
        elif self._key:
            cause = f"refused the key in {variable} ({fault}). Correct it, or name another with {setting}"
        else:
            cause = f"needs a key, and {variable} is not set ({fault}). Set it, or name another with {setting}"
        return RunError(f"{self.url} {cause}.")

    async def _with_faults(self, call: Awaitable[T], seconds: float) -> T:
        """The client's own timeout starts anew with each byte, so `seconds` bounds the whole call."""
        # Nothing is chained, because a server's own words may repeat the key.
        try:
            async with asyncio.timeout(seconds):
                return await call
        except (TimeoutError, openai.APITimeoutError):
            raise Fault("unreachable", "timeout", billed=None) from None
        except openai.APIConnectionError as error:
            detail, unsent = self._safe(str(error.__cause__ or "")), type(error.__cause__).__name__ == "ConnectError"
            raise Fault("unreachable", "no connection", detail, billed=() if unsent else None) from None
        except openai.APIStatusError as error:
            raise self._status_fault(error) from None

    def _status_fault(self, error: openai.APIStatusError) -> Exception:
        status = error.status_code
        body = error.body if isinstance(error.body, dict) else {"message": error.body or ""}
        detail = self._safe(f"{body.get('message', body)}" + (f" ({error.param})" if error.param else ""))
        if status == 401:
            # Its words are left out, since some servers repeat a part of the key in them.
            return self.key_error(Fault("forbidden", "HTTP 401"))
        if status == 402 or error.code == "insufficient_quota":
            return RunError(f"The quota at {self.url} is used up: {detail[:300]}")
        if status == 403:
            return Fault("forbidden", "HTTP 403", detail)
        if status == 429:
            wait = error.response.headers.get("retry-after", "")
            return Fault("busy", "rate limit", detail, float(wait) if re.fullmatch(r"\d+(\.\d+)?", wait) else 0, ())
        if status >= 500 or status in (408, 409, 424):
            return Fault("broken", f"HTTP {status}", detail)
        if status in (404, 405):
            return Fault("absent", f"HTTP {status}", detail)
        if status == 413 or re.search(r"context.(length|window)", f"{error.code} {detail}"):
            return Fault("refused", TOO_LONG, detail)
        if LIMIT_RAN_OUT.search(detail):
            return Fault("short", NO_ROOM, detail)
        return Fault("refused", LIMIT_REFUSED if LIMIT_TOO_HIGH.search(detail) else f"HTTP {status}", detail)

    def _safe(self, text: str) -> str:
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:3000]


def _without_openai_account() -> dict[str, Any]:
    """Headers that undo those which the client fills from the OPENAI_ variables of the environment."""
    custom = (line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"))
    names = ["OpenAI-Organization", "OpenAI-Project", *(name for name in custom if name.lower() != "authorization")]
    return dict.fromkeys(filter(None, names), openai.omit)


def _reply(completion: _Completion, request: Request) -> Reply:
    choice, usage = completion.choices[0], completion.usage or _Usage()
    cut_off = choice.finish_reason == "length"
    text, failure = choice.message.text(cut_off), None
    if choice.message.refusal or choice.finish_reason == "content_filter":
        failure = "refusal"
    elif cut_off and not text:
        failure = NO_ROOM
    hidden = (usage.total_tokens or 0) - usage.prompt_tokens if usage.prompt_tokens else 0
    cache = usage.prompt_tokens_details or _Cache()
    read = usage.prompt_tokens or sum(map(rough_tokens, request.turns))
    written = max(usage.completion_tokens or 0, hidden) or (rough_tokens(text) if text else 0)
    # A reply may end in half an emoji, which is no valid text for a tokenizer.
    valid = (text or "").encode(errors="replace").decode()
    reply = Reply(valid, cut_off, failure, read, written, cache.cached_tokens or 0, cache.cache_write_tokens or 0)
    if choice.finish_reason in ("error", "abort"):
        raise Fault("broken", f"reply ended with {choice.finish_reason}", billed=[reply])
    if text is None and not failure:
        raise Fault("broken", "null reply", billed=[reply])
    if request.logprobs and choice.logprobs and choice.logprobs.content:
        likeliest = choice.logprobs.content[0].top_logprobs or ()
        return replace(reply, logprobs={each.token: each.logprob for each in likeliest if math.isfinite(each.logprob)})
    return reply
