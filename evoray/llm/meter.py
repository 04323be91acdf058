"""What a model's calls cost, and when its limits allow the next one."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from evoray.llm.budget import Budget, Spend
from evoray.llm.chat import Reply, Request
from evoray.spec.text import Model

MINUTE = 61.0
"""With a second to spare, since calls reach the server a little later than they leave."""
TEMPLATE_TOKENS = 128
"""What a server's chat template is assumed to add at the most, until a reply shows more."""


def cost(model: Model, input_tokens: float, output_tokens: float) -> Spend:
    """Of one call."""
    usd = (input_tokens * (model.price.input or 0) + output_tokens * (model.price.output or 0)) / 1e6
    return Spend(1, input_tokens + output_tokens, usd)


def least_minutes(model: Model, spend: Spend) -> float:
    """What the model's limits make of so many calls and tokens. A minute's tokens may be used at once."""
    by_tokens = spend.tokens / (model.tokens_per_minute or math.inf) - 1
    return MINUTE / 60 * max(spend.calls / (model.requests_per_minute or math.inf), by_tokens)


@dataclass
class Entry:
    at: float
    tokens: float


class Limiter:
    """Requests are spaced evenly, as providers enforce it. Tokens are counted over a sliding minute."""

    def __init__(self, model: Model, last_call: float) -> None:
        """The run's earlier process made its last call at `last_call`, and may have used up that minute's tokens."""
        self.gap, self.tokens = MINUTE / (model.requests_per_minute or math.inf), model.tokens_per_minute or math.inf
        self._last = time.monotonic() - max(0, time.time() - last_call)
        self._window = deque([Entry(self._last, model.tokens_per_minute or 0)])
        self._turn = asyncio.Lock()

    async def admit(self, tokens: float) -> Entry:
        """The caller lowers the entry's tokens once it knows them."""
        if self.gap or self.tokens < math.inf:
            async with self._turn:
                await asyncio.sleep(self._last + self.gap - time.monotonic())
                while self._used() + min(tokens, self.tokens) > self.tokens:
                    await asyncio.sleep(0.05)
                self._last = time.monotonic()
                self._window.append(Entry(self._last, tokens))
                return self._window[-1]
        return Entry(0, tokens)

    def _used(self) -> float:
        while self._window and self._window[0].at < time.monotonic() - MINUTE:
            self._window.popleft()
        return sum(entry.tokens for entry in self._window)


class Meter:
    def __init__(self, model: Model, budget: Budget, limiter: Limiter) -> None:
        self.model, self.budget, self.limiter = model, budget, limiter
        self._template = TEMPLATE_TOKENS
        given = (model.extra_body.get(key) for key in ("max_tokens", "max_completion_tokens"))
        self._output = max((limit for limit in given if isinstance(limit, int)), default=0)
        """A reply's tokens, where the request's own limit does not hold."""

    @asynccontextmanager
    async def calls(self, requests: Sequence[Request]) -> AsyncIterator[Callable[[Sequence[Reply]], None]]:
        """Yields the way to tell the replies that were billed. No tokenizer makes more than a token of a byte."""
        worst = sum(
            (cost(self.model, each.size + self._template, max(each.max_tokens, self._output)) for each in requests),
            Spend(),
        )
        async with self.budget.hold(worst) as settle:
            try:
                entry = await self.limiter.admit(worst.tokens)
            except asyncio.CancelledError:
                settle(Spend())
                raise

            def bill(replies: Sequence[Reply]) -> None:
                billed = sum((cost(self.model, each.input_tokens, each.output_tokens) for each in replies), Spend())
                entry.tokens = billed.tokens
                settle(billed)
                for request, reply in zip(requests, replies, strict=False):
                    self._template = max(self._template, reply.input_tokens - request.size // 8)
                    if reply.output_tokens > max(request.max_tokens, self._output):
                        self._output = 2 * reply.output_tokens

            yield bill
