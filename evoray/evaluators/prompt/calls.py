"""A pipeline that calls its model through the gateway. It runs in the driver, with a thread for each row."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import fmean, mode

from evoray.backends.batching import one_at_a_time
from evoray.backends.chat import Ask, Reply, Request
from evoray.data.cells import without_thoughts
from evoray.data.dataset import Row
from evoray.evaluators.prompt.grading import costs_of
from evoray.evaluators.prompt.pipeline import Pipeline, Texts, failure
from evoray.formatting import shortened
from evoray.prompts.spec import PromptTask
from evoray.search.outcomes import Outcome, Unscorable

REPLY_TOKENS = 512
THREADS, TRACED_CALLS = 64, 4
TICK_SECONDS = 0.1
"""Calls to an embedded model leave together at the next tick, so that those of a block's rows form one batch."""


class CallFailed(RuntimeError):
    """The model gave no reply to a pipeline's call."""


class Caller:
    """The `ask` of one row. It notes what happens to its calls, since the user's code may swallow an exception."""

    def __init__(self, send: Ask, seed: int) -> None:
        self.send, self.seed, self.loop = send, seed, asyncio.get_running_loop()
        self.calls: list[tuple[Request, Reply]] = []
        self.stop: BaseException | None = None
        """What has ended the run's calls, such as a cap or an endpoint that stays down."""

    def __call__(
        self, messages: str | Sequence[Mapping[str, str]], max_tokens: int | None = None, temperature: float = 0.0
    ) -> str:
        """The model's reply to a user message or to a chat, without its thoughts."""
        chat = [("user", messages)] if isinstance(messages, str) else [(m["role"], m["content"]) for m in messages]
        if not chat or not all(isinstance(text, str) for turn in chat for text in turn):
            raise TypeError("ask takes a text, or a list of messages whose role and content are texts")
        seed = self.seed + len(self.calls) if temperature else self.seed
        settings = {"temperature": float(temperature), "seed": seed}
        will_do = (lambda text: bool(without_thoughts(text))) if max_tokens else None
        request = Request.of(chat, max_tokens or REPLY_TOKENS, has_answer=will_do, **settings)
        if self.stop:
            raise CallFailed("the run has stopped")
        try:
            reply = asyncio.run_coroutine_threadsafe(self.send(request), self.loop).result()
        except Exception as error:
            self.stop = error
            raise CallFailed("the run has stopped") from error
        self.calls.append((request, reply))
        if reply.failure:
            raise CallFailed(reply.failure)
        return without_thoughts(reply.text)


class CallingPipeline:
    """It scores blocks of rows with one task model. Each row runs alone, so that its calls are known to be its own."""

    def __init__(self, pipeline: Pipeline, spec: PromptTask, ask: Ask) -> None:
        self.pipeline, self.spec, self.ask = pipeline, spec, ask
        self._threads = ThreadPoolExecutor(max(THREADS, 2 * spec.model.concurrency))
        self._send = one_at_a_time(self._at_a_tick)

    async def grade(self, prompt: Texts, rows: Sequence[Row]) -> list[Outcome]:
        """A row on which the function raises gets 0, or the lowest value of its block if that is less."""
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(self._row(prompt, row)) for row in rows]
        outcomes = [task.result() for task in running]
        if not (whole := [each.values for each in outcomes if not each.caveats]):
            raise Unscorable(mode(each.feedback for each in outcomes))
        lowest = {name: min(0, *(each[name] for each in whole)) for name in self.pipeline.names}
        # A program that stops halfway has made fewer calls, which must not make its prompt look cheap.
        usual = {name: fmean(each[name] for each in whole) for name in ("calls", "tokens", "cost")}
        return [
            replace(each, values=lowest | {n: max(usual[n], each.values[n]) for n in usual}) if each.caveats else each
            for each in outcomes
        ]

    async def _row(self, prompt: Texts, row: Row) -> Outcome:
        caller = Caller(self._send, self.spec.seed)
        work = partial(self.pipeline.outcomes, prompt, [row], ask=caller)
        try:
            [outcome] = await caller.loop.run_in_executor(self._threads, work)
        except asyncio.CancelledError as cancelled:
            caller.stop = cancelled
            raise
        except Exception as error:
            outcome = Outcome(feedback=failure(error), caveats=[f"the pipeline failed with {type(error).__name__}"])
        if caller.stop:
            raise caller.stop
        replies = [reply for _, reply in caller.calls]
        if lost := next((reply.failure for reply in replies if reply.unanswered), None):
            outcome = Outcome(feedback=f"unanswered: {lost}", caveats=[f"unanswered: {lost}"], unanswered=True)
        spent = {"calls": len(replies), **costs_of(self.spec, replies)}
        trace = [f"Call {n}: {_traced(*call, prompt)}" for n, call in enumerate(caller.calls[:TRACED_CALLS], start=1)]
        refused = any(reply.failure for reply in replies)
        return replace(outcome, values={**outcome.values, **spent}, trace=trace, refused=refused)

    async def _at_a_tick(self, request: Request) -> Reply:
        if self.spec.model.embedded:
            now = asyncio.get_running_loop().time()
            await asyncio.sleep(math.ceil(now / TICK_SECONDS) * TICK_SECONDS - now)
        return await self.ask(request)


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
