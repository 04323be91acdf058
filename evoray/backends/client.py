"""One call to OpenAI, vLLM or a compatible server, with each kind of failure classified."""

import asyncio
import json
import os
import re
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import openai

from evoray.backends.chat import (
    LIMIT_REFUSED,
    NO_ROOM,
    TOO_LONG,
    TOP_LOGPROBS,
    Reply,
    Request,
    limit_name,
    one_of,
    rough_tokens,
)
from evoray.backends.completion import Completion, reply_of
from evoray.backends.faults import Fault, allowed_logprobs, status_fault
from evoray.errors import InputError, RunError
from evoray.spec.language_model import LIMIT_NAMES, Model

T = TypeVar("T")
OPTIONAL = ("temperature", "seed")
"""Parameters that some models reject, and that a call can do without."""
LISTING_SECONDS = 15


class Client:
    def __init__(self, model: Model, role: str) -> None:
        self.model, self.role, self.url = model, role, model.base_url
        self.dropped: set[str] = set()
        self.top_logprobs = TOP_LOGPROBS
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
        body: dict[str, Any] = {"model": self.model.name, "messages": request.messages} | limit | optional
        if request.logprobs:
            body |= {"logprobs": True, "top_logprobs": self.top_logprobs}
        body |= one_of(request.choices) | json.loads(request.fields or "{}") | self.model.extra_body
        call = self._api.post("/chat/completions", body=body, cast_to=bytes)
        try:
            completion = Completion.model_validate(json.loads(await self._with_faults(call, self.model.timeout)))
        except (ValueError, RecursionError):
            raise Fault("malformed", "malformed reply", billed=None) from None
        except Fault as fault:
            if fault.kind == "short":
                return Reply("", True, NO_ROOM, sum(map(rough_tokens, request.turns)), request.max_tokens)
            if fault.kind != "refused" or fault.reason in (TOO_LONG, LIMIT_REFUSED):
                raise
            unwanted = {name for name in droppable if _blames(fault, name, request)}
            if not unwanted and not self._lowers_logprobs(fault, request, body):
                raise
            self.dropped |= unwanted
            raise Fault("adapted", fault.reason) from None
        if completion.usage and (completion.usage.completion_tokens or 0) > request.max_tokens:
            self.dropped |= limit.keys() & {LIMIT_NAMES[1]}
        return reply_of(completion, request)

    def _lowers_logprobs(self, fault: Fault, request: Request, body: Mapping[str, Any]) -> bool:
        """Ask for fewer `top_logprobs` from now on if the server rejected their number, and return whether it did."""
        is_ours = request.logprobs and "top_logprobs" not in self.model.extra_body
        if not is_ours or not any(_blames(fault, name, request) for name in ("top_logprobs", "logprobs")):
            return False
        self.top_logprobs = min(self.top_logprobs, allowed_logprobs(fault.detail, body["top_logprobs"]))
        return self.top_logprobs < body["top_logprobs"]

    @contextmanager
    def trying_plainest(self) -> Iterator[None]:
        """Send no optional parameter and only the limit's older name. Keep doing so unless a call fails."""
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
        """The client's own timeout restarts with each byte, so `seconds` bounds the whole call."""
        # Exceptions are not chained, because a server's message may contain the key.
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
            # The message is left out, since some servers include part of the key in it.
            return self.key_error(Fault("forbidden", "HTTP 401"))
        if status == 402 or error.code == "insufficient_quota":
            return RunError(f"The quota at {self.url} is used up: {detail[:300]}")
        return status_fault(status, error.code, detail, error.response.headers.get("retry-after", ""))

    def _safe(self, text: str) -> str:
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:3000]


def _blames(fault: Fault, parameter: str, request: Request) -> bool:
    """An error may quote the request, so a parameter name that also occurs in the request is left to a probe."""
    return bool(re.search(rf"\b{parameter}\b", fault.detail)) and not any(parameter in turn for turn in request.turns)


def _without_openai_account() -> dict[str, Any]:
    """Headers that undo those which the client fills from the OPENAI_ variables of the environment."""
    custom = (line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"))
    names = ["OpenAI-Organization", "OpenAI-Project", *(name for name in custom if name.lower() != "authorization")]
    return dict.fromkeys(filter(None, names), openai.omit)
