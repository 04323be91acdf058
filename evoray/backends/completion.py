"""Parsing the body of a chat completion, in the forms that different servers use."""

import json
import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, BaseModel, Field

from evoray.backends.chat import NO_ROOM, Reply, Request, rough_tokens
from evoray.backends.faults import Fault

CUT_OFF = ("length", "max_tokens", "model_length")
"""The finish reasons of a reply that hit its token limit."""
FILTERED = re.compile("filter|safety|prohibited|recitation|blocklist|spii|refusal|guardrail|sensitive")
"""Words in the finish reason of a reply that was withheld, as in Gemini's `content_filter: PROHIBITED_CONTENT`."""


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
    id: Any = None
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
        if not (calls := self.calls()) or (text and text.strip()):
            return text
        return "" if cut_off else json.dumps([each.function.parsed() for each in calls], ensure_ascii=False)

    def calls(self) -> list[_ToolCall]:
        return self.tool_calls or ([_ToolCall(function=self.function_call)] if self.function_call else [])


class _Token(BaseModel):
    token: str
    logprob: float
    top_logprobs: list["_Token"] | None = None


class _Logprobs(BaseModel):
    content: list[_Token] | None = None


class _Choice(BaseModel):
    logprobs: _Logprobs | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Cache(BaseModel):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(BaseModel):
    prompt_tokens_details: _Cache | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    """Some servers count a model's reasoning tokens only here."""


class Completion(BaseModel):
    """The parts of a reply that evoray reads. They are checked here, since the openai client checks nothing."""

    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def reply_of(completion: Completion, request: Request) -> Reply:
    choice, usage = completion.choices[0], completion.usage or _Usage()
    message, finish = choice.message or _Message(), (choice.finish_reason or "").lower()
    cut_off = finish in CUT_OFF
    text, failure = message.text(cut_off), None
    if message.refusal or FILTERED.search(finish):
        failure = "refusal"
    elif cut_off and not text:
        failure = NO_ROOM
    hidden = (usage.total_tokens or 0) - usage.prompt_tokens if usage.prompt_tokens else 0
    cache = usage.prompt_tokens_details or _Cache()
    read = usage.prompt_tokens or sum(map(rough_tokens, request.turns))
    written = max(usage.completion_tokens or 0, hidden) or (rough_tokens(text) if text else 0)
    # A reply may end in a lone surrogate (half an emoji), which tokenizers reject.
    valid = (text or "").encode(errors="replace").decode()
    reply = Reply(valid, cut_off, failure, read, written, cache.cached_tokens or 0, cache.cache_write_tokens or 0)
    if finish in ("error", "abort"):
        raise Fault("broken", f"reply ended with {finish}", billed=[reply])
    if text is None and not failure:
        raise Fault("broken", "null reply", billed=[reply])
    if message.calls() and not cut_off:
        reply = replace(reply, calls=[{"id": each.id} | each.function.parsed() for each in message.calls()])
    if request.logprobs and choice.logprobs and choice.logprobs.content:
        likeliest = choice.logprobs.content[0].top_logprobs or ()
        return replace(reply, logprobs={each.token: each.logprob for each in likeliest if math.isfinite(each.logprob)})
    return reply
