"""What a model's calls cost, and when its limits allow the next one."""

import asyncio
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from evoray.backends.chat import Reply, Request
from evoray.search.budget import Budget, Spend
from evoray.spec.language_model import LIMIT_NAMES, Model

MINUTE = 61.0
"""The seconds in a minute, plus one, since calls reach the server a little after they are sent."""
TEMPLATE_TOKENS = 128
"""The most tokens that a server's chat template is assumed to add, until a reply shows more."""
TURN_TOKENS = 8
"""The tokens that it may add for each message beyond the fifth."""
CACHE_WRITE = 1.25
"""The price of writing a token to the cache, as a multiple of the input's, unless the spec gives one."""
LARGEST_SHARE = 0.1
"""The fraction of a cap that one reply may use once its limit has been raised."""


def cost(model: Model, input_tokens: float, output_tokens: float, cached: float = 0, written: float = 0) -> Spend:
    """The cost of one call, of whose input tokens some were `cached` and some were `written` to the cache."""
    price = model.price
    plain = price.input or 0
    reading = plain if price.cached_input is None else price.cached_input
    writing = CACHE_WRITE * plain if price.cache_write is None else price.cache_write
    usd = max(0, input_tokens - cached - written) * plain + cached * reading + written * writing
    return Spend(1, input_tokens + output_tokens, (usd + output_tokens * (price.output or 0)) / 1e6)


def least_minutes(model: Model | None, spend: Spend) -> float:
    """The minimum time for these calls and tokens under the rate limits. A minute's tokens may be used at once."""
    if not model:
        return 0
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
        """Wait until the limits allow a call. The caller lowers the entry's tokens once it knows them."""
        if not self.gap and self.tokens == math.inf:
            return Entry(0, tokens)
        async with self._turn:
            await asyncio.sleep(self._last + self.gap - time.monotonic())
            while self._used() + min(tokens, self.tokens) > self.tokens:
                await asyncio.sleep(0.05)
            self._last = time.monotonic()
            self._window.append(Entry(self._last, tokens))
            return self._window[-1]

    def _used(self) -> float:
        while self._window and self._window[0].at < time.monotonic() - MINUTE:
            self._window.popleft()
        return sum(entry.tokens for entry in self._window)


class Meter:
    def __init__(self, model: Model, budget: Budget, limiter: Limiter) -> None:
        self.model, self.budget, self.limiter = model, budget, limiter
        self._template = TEMPLATE_TOKENS
        given = map(model.extra_body.get, LIMIT_NAMES)
        self._output = max((limit for limit in given if isinstance(limit, int)), default=0)
        """The tokens to expect in a reply if the request's own limit is not applied."""

    def is_affordable(self, requests: Sequence[Request]) -> bool:
        """Whether the requests use a small enough fraction of the token and dollar caps in the worst case."""
        worst, caps = self._worst(requests), self.budget.caps
        return all(getattr(worst, unit) <= LARGEST_SHARE * caps[unit] for unit in caps.keys() & {"tokens", "usd"})

    def _worst(self, requests: Sequence[Request]) -> Spend:
        """No tokenizer makes more than one token per byte, and a server may write every token to its cache."""
        sizes = (
            (each.size + self._template + TURN_TOKENS * max(0, len(each.turns) - 5), max(each.max_tokens, self._output))
            for each in requests
        )
        costs = ((cost(self.model, *size), cost(self.model, *size, written=size[0])) for size in sizes)
        return sum((max(pair, key=lambda each: each.usd) for pair in costs), Spend())

    @asynccontextmanager
    async def calls(self, requests: Sequence[Request]) -> AsyncIterator[Callable[[Sequence[Reply]], None]]:
        """Hold budget for the requests, and yield the function that reports which replies were billed."""
        worst = self._worst(requests)
        async with self.budget.hold(worst) as settle:
            try:
                entry = await self.limiter.admit(worst.tokens)
            except asyncio.CancelledError:
                settle(Spend())
                raise

            def bill(replies: Sequence[Reply]) -> None:
                billed = sum(map(self._billed, replies), Spend())
                entry.tokens = billed.tokens
                settle(billed)
                for request, reply in zip(requests, replies, strict=False):
                    self._template = max(self._template, reply.input_tokens - request.size // 8)
                    if reply.output_tokens > max(request.max_tokens, self._output):
                        self._output = 2 * reply.output_tokens

            yield bill

    async def count_cached(self, replies: Sequence[Reply]) -> None:
        """An endpoint bills nothing for cached replies. An embedded model's price is nominal, so it still counts."""
        spend = sum(map(self._billed, replies), Spend())
        await self.budget.charge(spend if self.model.embedded else replace(spend, usd=0))

    def _billed(self, reply: Reply) -> Spend:
        return cost(self.model, reply.input_tokens, reply.output_tokens, reply.cached_tokens, reply.cache_write_tokens)
