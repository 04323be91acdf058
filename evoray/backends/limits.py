"""Finding the token limit that a model's replies need. A reply that is cut off before its answer is retried."""

import math
import zlib
from collections.abc import Callable
from dataclasses import replace

from evoray.backends.chat import LIMIT_REFUSED, TOO_LONG, Ask, Reply, Request
from evoray.formatting import Say
from evoray.search.budget import Facts

STEPS = (256, 1024, 4096, 16_384)
"""The limits that are tried in turn, in tokens."""
OVER_BUDGET = "cut off, and the budget allows no longer reply: raise it, or set max_tokens"
EMBEDDED_MOST = 1024
"""The highest limit of an embedded model, which is told not to think."""


def is_unfinished(reply: Reply, has_answer: Callable[[str], bool] | None) -> bool:
    """Whether a higher limit could still give an answer. It cannot if the model has begun to repeat itself."""
    return reply.cut_off and not (has_answer and has_answer(reply.text)) and not _is_looping(reply)


def step_above(limit: int, most: int = STEPS[-1]) -> int:
    """The next limit to try, or the same one if there is none higher."""
    return max(limit, min(most, next((step for step in STEPS if step >= 2 * limit), most)))


def recorded_limit(record: Facts, role: str) -> int:
    """The highest limit that a reply to this role has needed, or 0."""
    return record.fact(f"reply limit of {role}", 0)


def record_limit(record: Facts, role: str, limit: int) -> None:
    if limit > recorded_limit(record, role):
        record.set_fact(f"reply limit of {role}", limit)


class ReplyLimit:
    """One role's limit at an endpoint. Once a reply has needed a higher one, later requests begin with that."""

    def __init__(self, role: str, record: Facts, is_affordable: Callable[[Request], bool], say: Say) -> None:
        self.role, self.record, self.is_affordable, self.say = role, record, is_affordable, say
        self.needed = recorded_limit(record, role)

    async def reply(self, send: Ask, request: Request) -> Reply:
        """If a server rejects a limit as too high, the next is halfway between that and the last one it accepted."""
        limit, too_low, too_high = max(request.max_tokens, self.needed), 0, math.inf
        while True:
            reply = await send(replace(request, max_tokens=limit))
            if reply.failure in (TOO_LONG, LIMIT_REFUSED) and limit > request.max_tokens:
                too_high = limit
            elif is_unfinished(reply, request.has_answer):
                too_low, unfinished = limit, reply
            else:
                if too_low and not reply.failure and not _is_looping(reply):
                    self._learn(limit)
                return reply
            limit = int(min(step_above(too_low), (too_low + too_high) / 2)) if too_low else request.max_tokens
            if limit < 1.25 * too_low:
                return unfinished
            if too_low and not self.is_affordable(replace(request, max_tokens=limit)):
                return replace(unfinished, failure=OVER_BUDGET, unanswered=True)

    def _learn(self, limit: int) -> None:
        if limit > self.needed:
            self.needed = limit
            record_limit(self.record, self.role, limit)
            self.say(f"Note: the {self.role} was cut off before its answer, so its replies now get {limit:,} tokens.")


def _is_looping(reply: Reply) -> bool:
    """Repetitive text compresses to a small fraction of its size."""
    end = reply.text.encode()[-2000:]
    return reply.cut_off and len(end) >= 500 and len(zlib.compress(end)) < len(end) / 10
