"""A pipeline that calls its model through the gateway. It runs in the driver, with a thread for each row."""

import asyncio
import json
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy, deepcopy
from dataclasses import replace
from functools import partial
from statistics import fmean, mode
from typing import Any

from evoray.backends.batching import one_at_a_time
from evoray.backends.chat import Ask, Reply, Request, as_fields
from evoray.data.cells import without_thoughts
from evoray.data.dataset import Row
from evoray.evaluators.prompt.grading import costs_of
from evoray.evaluators.prompt.pipeline import Pipeline, Texts, failure
from evoray.formatting import listed, shortened
from evoray.prompts.spec import PromptTask
from evoray.search.outcomes import Outcome, Unscorable

REPLY_TOKENS = 512
THREADS, TRACED_CALLS = 64, 4
TICK_SECONDS = 0.1
"""Calls to an embedded model leave together at the next tick, so that those of a block's rows form one batch."""


class CallFailed(RuntimeError):
    """The model gave no reply to a pipeline's call."""


class Answer(str):
    """What `ask` returns: the reply's text without its thoughts."""

    tool_calls: list[dict[str, Any]]
    """The `id`, the `name` and the parsed `arguments` of each call."""
    logprobs: dict[str, float]
    """The log-probabilities of the likeliest first tokens, if they were asked for."""

    @property
    def message(self) -> dict[str, Any]:
        """The reply as the next message of a chat."""
        calls = [
            {"id": each["id"], "type": "function", "function": {"name": each["name"], "arguments": _text(each)}}
            for each in self.tool_calls
        ]
        return {"role": "assistant"} | ({"content": None, "tool_calls": calls} if calls else {"content": str(self)})


class Caller:
    """The `ask` of one row. It notes what happens to its calls, since the user's code may swallow an exception."""

    def __init__(self, senders: Mapping[str, Ask], spec: PromptTask, role: str) -> None:
        self.senders, self.spec, self.role, self.loop = senders, spec, role, asyncio.get_running_loop()
        self.calls: list[tuple[str, Request, Reply]] = []
        self.stop: BaseException | None = None
        """What has ended the run's calls, such as a cap or an endpoint that stays down."""

    def __call__(
        self,
        messages: str | Sequence[Mapping[str, Any]],
        max_tokens: int | None = None,
        temperature: float = 0.0,
        *,
        model: str | None = None,
        tools: Sequence[Mapping[str, Any]] | None = None,
        logprobs: bool = False,
    ) -> Answer:
        """The reply to a user message or to a chat, from the candidate's model or from the one that is named."""
        role, seed = self._role_of(model), self.spec.seed + (len(self.calls) if temperature else 0)
        will_do = (lambda text: bool(without_thoughts(text))) if max_tokens and not tools else None
        settings = {"temperature": float(temperature), "seed": seed, "logprobs": logprobs, "has_answer": will_do}
        request = _request(messages, max_tokens or REPLY_TOKENS, tools, settings)
        if self.spec.roles()[role].embedded and (tools or logprobs or request.turn_fields):
            raise ValueError("tools and logprobs need a model at an endpoint. Set model.base_url or model.serve")
        if self.stop:
            raise CallFailed("the run has stopped")
        try:
            reply = asyncio.run_coroutine_threadsafe(self.senders[role](request), self.loop).result()
        except Exception as error:
            self.stop = error
            raise CallFailed("the run has stopped") from error
        self.calls.append((role, request, reply))
        if reply.failure:
            raise CallFailed(reply.failure)
        answer = Answer(without_thoughts(reply.text))
        answer.tool_calls, answer.logprobs = deepcopy(list(map(dict, reply.calls))), dict(reply.logprobs)
        return answer

    def _role_of(self, name: str | None) -> str:
        roles = {model.name: role for role, model in self.spec.task_models().items()}
        if name and name not in roles:
            raise ValueError(f"ask: the run has the models {listed(list(roles))}. Add {name!r} to `models`")
        return roles[name] if name else self.role


class CallingPipeline:
    """It scores blocks of rows with one task model. Each row runs alone, so that its calls are known to be its own."""

    def __init__(self, pipeline: Pipeline, spec: PromptTask, role: str, asks: Mapping[str, Ask]) -> None:
        self.pipeline, self.spec, self.role = pipeline, spec, role
        self._threads = ThreadPoolExecutor(max(THREADS, 2 * spec.roles()[role].concurrency))
        self._senders = {
            each: one_at_a_time(partial(_at_a_tick, ask) if spec.roles()[each].embedded else ask)
            for each, ask in asks.items()
        }

    async def grade(self, prompt: Texts, rows: Sequence[Row]) -> list[Outcome]:
        """A row on which the function raises gets 0, or the lowest value of its block if that is less."""
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(self._row(prompt, row)) for row in rows]
        outcomes = [task.result() for task in running]
        if not (whole := [each.values for each in outcomes if not each.caveats]):
            raise Unscorable(mode(each.feedback for each in outcomes))
        lowest = {name: min(0, *(each[name] for each in whole)) for name in self.pipeline.names}
        # A program that stops halfway has made fewer calls, which must not make its prompt look cheap.
        usual = {
            name: fmean(each[name] for each in whole)
            for name in ("calls", "tokens", "cost", "latency")
            if name in whole[0]
        }
        return [
            replace(each, values=lowest | {n: max(usual[n], each.values.get(n, 0)) for n in usual})
            if each.caveats
            else each
            for each in outcomes
        ]

    async def _row(self, prompt: Texts, row: Row) -> Outcome:
        caller = Caller(self._senders, self.spec, self.role)

        def work() -> list[Outcome]:
            results = list(self.pipeline.function(copy(prompt), [dict(row)], ask=caller))
            return self.pipeline.outcomes(results, prompt, 1, sum(reply.seconds for *_, reply in caller.calls))

        try:
            [outcome] = await caller.loop.run_in_executor(self._threads, work)
        except asyncio.CancelledError as cancelled:
            caller.stop = cancelled
            raise
        except Exception as error:
            outcome = Outcome(feedback=failure(error), caveats=[f"the pipeline failed with {type(error).__name__}"])
        if caller.stop:
            raise caller.stop
        replies = [reply for *_, reply in caller.calls]
        if lost := next((reply.failure for reply in replies if reply.unanswered), None):
            outcome = Outcome(feedback=f"unanswered: {lost}", caveats=[f"unanswered: {lost}"], unanswered=True)
        models = [self.spec.roles()[role] for role, *_ in caller.calls]
        spent = {"calls": len(replies), **costs_of(self.spec, replies, models)}
        trace = [
            f"Call {n}: {_traced(*call[1:], prompt)}" for n, call in enumerate(caller.calls[:TRACED_CALLS], start=1)
        ]
        refused = any(reply.failure for reply in replies)
        return replace(outcome, values={**outcome.values, **spent}, trace=trace, refused=refused)


async def _at_a_tick(ask: Ask, request: Request) -> Reply:
    now = asyncio.get_running_loop().time()
    await asyncio.sleep(math.ceil(now / TICK_SECONDS) * TICK_SECONDS - now)
    return await ask(request)


def _request(messages: Any, max_tokens: int, tools: Any, settings: Mapping[str, Any]) -> Request:
    messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else messages
    chat = [
        (each["role"], each.get("content") or "" if each.get("tool_calls") else each["content"]) for each in messages
    ]
    if not chat or not all(isinstance(text, str) for turn in chat for text in turn):
        raise TypeError("ask takes a text, or a list of messages whose role and content are texts")
    more = [{key: each[key] for key in ("tool_calls", "tool_call_id") if each.get(key)} for each in messages]
    own = {"fields": as_fields({"tools": list(tools)} if tools else {})}
    turn_fields = tuple(map(json.dumps, more)) if any(more) else ()
    return Request.of(
        [(role, str(text)) for role, text in chat], max_tokens, turn_fields=turn_fields, **own, **settings
    )


def _text(call: Mapping[str, Any]) -> str:
    """Arguments that were no valid JSON are still the text that the model wrote."""
    return arguments if isinstance(arguments := call["arguments"], str) else json.dumps(arguments, ensure_ascii=False)


def _traced(request: Request, reply: Reply, prompt: Texts) -> str:
    """A call in one line. The prompt's own texts stand as their names, which shows where each of them goes."""
    parts, sent = {"prompt": prompt} if isinstance(prompt, str) else prompt, []
    first, *later = request.messages
    for message in [first, *later[-1:]]:
        text = message["content"]
        for name, part in parts.items():
            text = text.replace(part, f"[{name}]")
        sent.append(f"{message['role']} {shortened(text, 160)!r}")
    cut = f", cut off at {reply.output_tokens} tokens" if reply.cut_off else ""
    return f"{', '.join(sent)} -> {shortened(reply.text, 200)!r}{cut}"
