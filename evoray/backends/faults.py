"""The ways in which a call can fail, and how to recognise each from a server's message."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from evoray.backends.chat import LIMIT_REFUSED, NO_ROOM, TOO_LONG, Reply

BEYOND_CONTEXT = re.compile(
    r"(?i)context.(?:length|window|size|limit)|(?:prompt|input|string)(?: is)? too long|too many (?:input )?tokens"
    r"|maximum (?:prompt|model) length|input token count.{0,40}exceeds|`inputs` (?:tokens|must have less)"
)
BEYOND_RATE = re.compile(r"(?i)request too large|tokens must be reduced")
"""A 429 for a single request that exceeds the tokens per minute. Waiting does not help."""
LIMIT_RAN_OUT = re.compile(
    r"(?i)limit was reached|higher max_|max_\w*tokens\b.{0,40}(?:too (?:low|small)|must be (?:greater|at least))"
)
LIMIT_TOO_HIGH = re.compile(r"(?i)max_\w*tokens\b.{0,80}(?:too (?:large|high)|at most|less than|exceed|maximum)")
FEW_LOGPROBS = 5
"""The number of `top_logprobs` to try if a server rejects more without saying how many it allows."""


@dataclass
class Fault(Exception):
    kind: Literal["busy", "unreachable", "malformed", "broken", "refused", "forbidden", "short", "absent", "adapted"]
    """In order: a rate limit; no reply; a reply that is not a completion; another transient error; a request
    that will never be accepted; one that this key may not make; a limit reached before the answer; a wrong path or
    model; and a rejected parameter, which the client stops sending."""
    reason: str
    """The fault in a few words, under which it is counted."""
    detail: str = ""
    retry_after: float = 0
    billed: Sequence[Reply] | None = (Reply(),)
    """By default one call with no tokens. None if the server may have answered, at an unknown cost."""

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail[:300]}" if self.detail else self.reason

    @property
    def is_final(self) -> bool:
        """Whether the same request would fail in the same way again."""
        return self.kind in ("refused", "forbidden")

    def as_reply(self) -> Reply:
        """A refusal keeps the server's message, without the ids that would make each one different."""
        if not self.is_final or self.reason in (TOO_LONG, LIMIT_REFUSED):
            return Reply(failure=self.reason, unanswered=not self.is_final)
        return Reply(failure=re.sub(r"(?=[\w-]*\d)[\w-]{16,}", "...", str(self))[:160])


def status_fault(status: int, code: str | None, detail: str, retry_after: str) -> Fault:
    """Classify an HTTP error that does not stop the run by itself."""
    if status == 403:
        return Fault("forbidden", "HTTP 403", detail)
    if status == 429 and BEYOND_RATE.search(detail):
        return Fault("refused", TOO_LONG, detail)
    if status == 429:
        seconds = float(retry_after) if re.fullmatch(r"\d+(\.\d+)?", retry_after) else 0
        return Fault("busy", "rate limit", detail, seconds, ())
    if status >= 500 or status in (408, 409, 424):
        return Fault("broken", f"HTTP {status}", detail)
    if status in (404, 405):
        return Fault("absent", f"HTTP {status}", detail)
    if status == 413 or BEYOND_CONTEXT.search(f"{code} {detail}"):
        return Fault("refused", TOO_LONG, detail)
    if LIMIT_RAN_OUT.search(detail):
        return Fault("short", NO_ROOM, detail)
    return Fault("refused", LIMIT_REFUSED if LIMIT_TOO_HIGH.search(detail) else f"HTTP {status}", detail)


def allowed_logprobs(refusal: str, asked: int) -> int:
    """How many `top_logprobs` to ask for after a refusal. The largest number in it below ours is the limit."""
    numbers = (int(number) for number in re.findall(r"(?<![\w.-])\d{1,2}\b(?!\.\d)", refusal))
    return max((number for number in numbers if 1 < number < asked), default=min(asked, FEW_LOGPROBS))
