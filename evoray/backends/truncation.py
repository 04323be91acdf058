"""Detecting a server that truncates long prompts, as Ollama does beyond its context length.

Only the prompt token count shows that, and a low count can have other causes. So a suspicious count is tested: the
same prompt is sent with more text, and a server that has truncated it reports the same count again.
"""

import asyncio
import secrets
from dataclasses import replace

from evoray.backends.chat import Ask, Reply, Request, rough_tokens

FEWEST_TOKENS = 250
"""No server truncates to fewer tokens. Ollama keeps half of its context, and 512 is a very short one."""
BYTES_A_TOKEN = 5
"""Most text has fewer bytes than this for each token."""
FEWEST_BYTES_A_TOKEN = 1.5
"""A count that leaves fewer bytes than this for each token is too high for a truncated prompt."""
ROUND_CONTEXTS, NEAR = (500, 512), 4
"""A context length, or half of one, is a multiple of one of these. A truncated prompt ends up within `NEAR` of it."""
PADDING = "Ignore this line. " * 16


class TruncationCheck:
    def __init__(self, send: Ask, short: Request) -> None:
        """`short` is a request of a few tokens, whose limit is low."""
        self.send, self.short = send, short
        self._testing = asyncio.Lock()
        self._whole_size = 0
        """The bytes of the largest prompt that has passed the test."""
        self._truncated: dict[int, int] = {}
        """For each count that has failed the test, the bytes of the smallest prompt that failed with it."""
        self._short_count: int | None = None

    async def is_truncated(self, request: Request, reply: Reply) -> bool:
        count = reply.input_tokens
        if count not in self._truncated and not _is_suspicious(request, reply):
            return False
        async with self._testing:
            if count in self._truncated and request.size >= self._truncated[count]:
                return True
            if count not in self._truncated and request.size <= self._whole_size:
                return False
            if await self._stays_at(count, request):
                self._truncated[count] = request.size
                return True
            self._whole_size = max(self._whole_size, request.size)
            return False

    async def _stays_at(self, count: int, request: Request) -> bool:
        """Whether a longer prompt gets the same count, at a server that does not give that count to every prompt."""
        longer = await self.send(replace(_padded(request), max_tokens=self.short.max_tokens))
        if longer.input_tokens != count:
            return False
        if self._short_count is None:
            self._short_count = (await self.send(self.short)).input_tokens
        return self._short_count != count


def _is_suspicious(request: Request, reply: Reply) -> bool:
    """Whether the count is low for the prompt's size, or near a likely context length. Our own estimate never is."""
    count = reply.input_tokens
    if not FEWEST_TOKENS <= count <= request.size / FEWEST_BYTES_A_TOKEN or count == sum(
        map(rough_tokens, request.turns)
    ):
        return False
    is_round = count >= 1000 - NEAR and any((count + NEAR) % step <= 2 * NEAR for step in ROUND_CONTEXTS)
    # A server that reports more cached tokens than prompt tokens has left the first out of the second.
    uncounted = reply.cached_tokens if reply.cached_tokens > count else 0
    return is_round or (count + uncounted) * BYTES_A_TOKEN < request.size


def _padded(request: Request) -> Request:
    """Pad the start of the first non-system message, which is the first that a server drops entirely.

    It begins with a new word each time, so that no server has it in its cache.
    """
    first = next((place for place, role in enumerate(request.roles) if role != "system"), 0)
    turns = list(request.turns)
    turns[first] = f"{secrets.token_hex(4)} {PADDING}\n{turns[first]}"
    return replace(request, turns=tuple(turns))
