"""When to retry an endpoint, when to give up on one call, and when to stop the run."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from evoray.backends.chat import TOO_LONG, TOP_LOGPROBS, Reply, Request
from evoray.backends.client import OPTIONAL, Client
from evoray.backends.faults import Fault
from evoray.backends.limits import ReplyLimit
from evoray.backends.meter import Meter
from evoray.backends.truncation import TruncationCheck
from evoray.errors import InputError, RunError
from evoray.formatting import Say

Check = Callable[[], None]
ATTEMPTS = 5
"""How often a call may fail while the endpoint answers others. Outages and rate limits do not count."""
PROBE = Request(("Say OK.",), max_tokens=16)
"""It only checks that the endpoint answers, so a truncated reply is enough."""


class Endpoint:
    def __init__(self, client: Client, slots: asyncio.Semaphore, meter: Meter, say: Say, check_alive: Check) -> None:
        """`check_alive` raises if the server is known to have exited, so that no call waits for it."""
        self.client, self.slots, self.meter, self.say, self.check_alive = client, slots, meter, say, check_alive
        self.patience = client.model.patience
        self.limit = ReplyLimit(client.role, meter.budget.record, lambda each: meter.is_affordable([each]), say)
        self._truncation = TruncationCheck(self._with_retries, PROBE)
        self._answered = 0.0
        self._probing = asyncio.Lock()
        self._opening, self._opened = asyncio.Lock(), False
        self._said: set[str] = set()

    async def check(self) -> None:
        """Check that the model is served. That is free if the server lists it, and otherwise takes one short call."""
        client, served = self.client, []
        try:
            # A restricted key may allow chat but not listing, and an Azure deployment is never listed.
            with suppress(RunError):
                served = await client.models()
        except Fault as fault:
            if fault.kind == "unreachable":
                cause = f"{client.role}.base_url: nothing answers at {client.url} ({fault})."
                raise InputError(f"{cause}\nStart the server, or correct the URL.") from None
        if client.model.name in served:
            return
        try:
            await self._probe()
        except Fault as fault:
            if fault.kind in ("refused", "absent", "malformed"):
                cause = f"{client.role}: {client.url} does not serve {client.model.name!r} ({fault})."
                listed = served and f"It lists {', '.join(served[:10])}."
                raise InputError(f"{cause}\n{listed or 'Check the name, and that the URL ends in /v1.'}") from None

    async def complete(self, request: Request) -> Reply:
        """With a token or dollar cap, the first call runs alone, to see whether the server respects the reply limit."""
        if self.meter.budget.caps.keys() & {"tokens", "usd"}:
            async with self._opening:
                if not self._opened:
                    self._opened = True
                    return await self._complete(request)
        return await self._complete(request)

    async def _complete(self, request: Request) -> Reply:
        """A limit that the user has set is never raised."""
        model = self.client.model
        async with self.slots:
            if model.max_tokens or model.limit_in_body:
                reply = await self._with_retries(request)
            else:
                reply = await self.limit.reply(self._with_retries, request)
            if model.is_openai or not await self._truncation.is_truncated(request, reply):
                return reply
        self._say_once(
            f"{self.client.url} truncates long prompts, so those count as {TOO_LONG}. "
            "Raise the server's context length, which is OLLAMA_CONTEXT_LENGTH in Ollama."
        )
        return replace(reply, text="", cut_off=False, failure=TOO_LONG, logprobs={})

    async def _with_retries(self, request: Request) -> Reply:
        began, pauses, failures = time.monotonic(), self._pauses(), 0
        while True:
            dropped = set(self.client.dropped)
            try:
                return await self._send(request)
            except Fault as fault:
                failed = time.monotonic()
                if fault.kind == "busy":
                    await self._wait_out(fault, max(began, self._answered), next(pauses))
                    continue
                failures += 1
                if not fault.is_final:
                    await asyncio.sleep(next(pauses))
                await self._until_up(failed)
                if (fault.is_final and dropped == self.client.dropped) or failures == ATTEMPTS:
                    reply = fault.as_reply()
                    # A task model's refusals are counted with its rows.
                    if fault.is_final and not self.client.role.startswith("model"):
                        self._say_once(f"Note: {self.client.url} refused the {self.client.role} ({reply.failure}).")
                    return reply

    async def _until_up(self, failed: float) -> None:
        """Return once the endpoint has answered after a call failed, which shows that the call itself is at fault."""
        async with self._probing:
            pauses = self._pauses()
            while self._answered < failed:
                try:
                    await self._probe()
                except Fault as fault:
                    if fault.kind == "refused":
                        raise RunError(f"{self.client.url} refuses even the simplest call ({fault}).") from None
                    await self._wait_out(fault, failed, next(pauses))

    async def _probe(self) -> None:
        """If a server has never answered and does not say what it rejects, try a minimal request."""
        client = self.client
        try:
            await self._send(PROBE)
        except Fault as fault:
            if fault.kind == "forbidden":
                raise client.key_error(fault) from None
            if fault.kind != "refused" or self._answered:
                raise
            with client.trying_plainest():
                await self._send(PROBE)

    async def _wait_out(self, fault: Fault, since: float, pause: float) -> None:
        self.check_alive()
        if time.monotonic() + fault.retry_after - since > self.patience:
            limit = f"{self.client.role}.patience is {self.patience:g} s"
            raise RunError(f"{self.client.url} is still unavailable ({fault}). {limit}.") from None
        self._say_once(f"Waiting for {self.client.url} ({fault.reason}).")
        await asyncio.sleep(max(pause, fault.retry_after))

    async def _send(self, request: Request) -> Reply:
        while True:
            async with self.meter.calls([request]) as bill:
                began = time.monotonic()
                try:
                    reply = await self.client.send(request)
                except RunError:
                    bill(())
                    raise
                except Fault as fault:
                    if fault.billed is not None:
                        bill(fault.billed)
                    if fault.kind != "adapted":
                        raise
                    continue
                bill([reply])
            self._record_adaptations()
            self._answered = time.monotonic()
            return replace(reply, seconds=round(self._answered - began, 4))

    def _record_adaptations(self) -> None:
        """Record what the server has rejected, so that an export does not send it."""
        client, record = self.client, self.meter.budget.record
        unsent, listed = f"unsent to {client.role}", f"top_logprobs of {client.role}"
        if new := client.dropped.difference(record.fact(unsent, ())):
            record.set_fact(unsent, sorted(new.union(record.fact(unsent, ()))))
        for name in sorted(client.dropped.intersection(OPTIONAL)):
            self._say_once(f"{client.model.name} does not accept {name}, so it is not sent.")
        if client.top_logprobs < TOP_LOGPROBS and client.top_logprobs != record.fact(listed, TOP_LOGPROBS):
            record.set_fact(listed, client.top_logprobs)

    def _pauses(self) -> Iterator[float]:
        """Exponential backoff up to a tenth of the patience: from 0.5 s to 30 s by default."""
        pause = min(0.5, self.patience / 600)
        while True:
            yield pause
            pause = min(2 * pause, self.patience / 10, 30)

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            self.say(message)
