"""The one way to a model that answers requests: each call is within the budget and recorded, and none is made twice."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

from evoray.endpoints.batching import batched
from evoray.endpoints.chat import TOP_LOGPROBS, Ask, Reply, Request
from evoray.endpoints.limits import EMBEDDED_MOST, is_unfinished, step_above
from evoray.endpoints.meter import Limiter, Meter
from evoray.search.budget import Budget, Facts
from evoray.search.interfaces import digest
from evoray.spec.language_model import Model

if TYPE_CHECKING:
    from evoray.endpoints.endpoint import Endpoint

REPLY_TOKENS = {"operator": 500, "judge": 64}
"""The limits that an endpoint's replies begin with. The operator's is InstOptima's, and leaves room for preambles."""


class Record(Facts, Protocol):
    def reply(self, key: str) -> Reply | None: ...

    def add_calls(self, role: str, calls: Mapping[str, Reply]) -> None:
        """Record all of the calls or none."""


class Gateway:
    def __init__(self, record: Record, say: Callable[[str], None], budget: Budget) -> None:
        self.record, self.say, self.budget = record, say, budget
        self._endpoints: dict[str, Endpoint] = {}
        self._limiters: dict[tuple[object, ...], Limiter] = {}
        self._unanswered: dict[str, Reply] = {}
        """Calls that were given up through no fault of theirs. They are not recorded, so `resume` makes them again."""
        self.asked: Counter[str] = Counter()
        """The requests of each role in this process, with those that the record answered."""

    def ask_again(self) -> None:
        """Let the calls that were given up be made again."""
        self._unanswered.clear()

    def meter(self, model: Model) -> Meter:
        """Roles with one model at one URL share its limits. The first, which is the task's, sets them."""
        key = (model.base_url, model.name)
        if key not in self._limiters:
            self._limiters[key] = Limiter(model, self.budget.last_call)
        return Meter(model, self.budget, self._limiters[key])

    async def endpoint(self, role: str, model: Model, check_alive: Callable[[], None] = lambda: None) -> Ask:
        """Check an endpoint, and return the way to ask it. Two roles at one URL share its concurrency."""
        from evoray.endpoints.client import Client
        from evoray.endpoints.endpoint import Endpoint

        twin = next((each for each in self._endpoints.values() if each.client.url == model.base_url), None)
        shared = twin and twin.client.model.concurrency == model.concurrency
        slots = twin.slots if twin and shared else asyncio.Semaphore(model.concurrency)
        endpoint = Endpoint(Client(model, role), slots, self.meter(model), self.say, check_alive)
        self._endpoints[role] = endpoint
        await endpoint.check()

        async def call(key: str, request: Request) -> Reply:
            reply = await endpoint.complete(request)
            if reply.unanswered:
                self._unanswered[key] = reply
            else:
                self.record.add_calls(role, {key: reply})
            return reply

        return self._recorded(role, model, REPLY_TOKENS.get(role, 0), call)

    def embedded(
        self, role: str, model: Model, complete: Callable[[list[Request]], Awaitable[list[Reply]]], most: int = 1000
    ) -> Ask:
        """Requests made together go to the model in batches of up to `most`.

        A batch is recorded whole, so a resumed run forms the same batches, whose rounding is then the same too.
        """
        meter = self.meter(model)

        async def send(calls: Sequence[tuple[str, Request]]) -> list[Reply]:
            batch = dict(calls)
            async with meter.calls(list(batch.values())) as bill:
                replies = dict(zip(batch, await complete(list(batch.values())), strict=True))
                bill(list(replies.values()))
            self.record.add_calls(role, replies)
            return [replies[key] for key, _ in calls]

        call = batched(send, most)
        recorded = self._recorded(role, model, 0, lambda key, request: call((key, request)))

        async def ask(request: Request) -> Reply:
            """Give a cut-off reply more room only if the request can recognise an answer, since small models ramble."""
            reply = await recorded(request)
            if request.has_answer and not model.max_tokens and is_unfinished(reply, request.has_answer):
                longer = replace(request, max_tokens=step_above(request.max_tokens, EMBEDDED_MOST))
                if longer != request and meter.is_affordable([longer]):
                    return reply if (again := await ask(longer)).failure else again
            return reply

        return ask

    def unsent(self, role: str) -> set[str]:
        """The parameters that a role's endpoint has refused, in this process or an earlier one."""
        return set(self.record.fact(f"unsent to {role}", ()))

    def logprobs(self, role: str) -> dict[str, Any]:
        """The parameters that ask a role's endpoint for as many likely tokens as it allows."""
        return {"logprobs": True, "top_logprobs": self.record.fact(f"top_logprobs of {role}", TOP_LOGPROBS)}

    async def close(self) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.client.close()

    def _recorded(self, role: str, model: Model, least: int, call: Callable[[str, Request], Awaitable[Reply]]) -> Ask:
        async def ask(request: Request) -> Reply:
            request = replace(request, max_tokens=model.max_tokens or max(request.max_tokens, least))
            self.asked[role] += 1
            asked = {name: getattr(request, name) for name in ("turns", "max_tokens", "temperature", "seed")}
            more = [*request.roles, *(["logprobs"] if request.logprobs else []), *request.choices]
            key = digest(role, model.name, model.extra_body, asked, *more)
            return self.record.reply(key) or self._unanswered.get(key) or await call(key, request)

        return ask
