"""The one way to a model that answers requests: each call is within the budget and recorded, and none is made twice."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol
from weakref import WeakValueDictionary

from evoray.backends.batching import batched
from evoray.backends.cache import ReplyCache, reply_key
from evoray.backends.chat import TOP_LOGPROBS, Ask, Reply, Request
from evoray.backends.limits import EMBEDDED_MOST, is_unfinished, record_limit, step_above
from evoray.backends.meter import Limiter, Meter
from evoray.search.budget import Budget, Facts
from evoray.spec.language_model import Model

if TYPE_CHECKING:
    from evoray.backends.endpoint import Endpoint

REPLY_TOKENS = {"operator": 500, "judge": 64}
"""The limits that an endpoint's replies begin with. The operator's is InstOptima's, and leaves room for preambles."""
SERVER_FACTS = ("unsent to", "top_logprobs of", "reply limit of")
"""What calls teach a run about a role's endpoint. An export needs that even if every reply came from the cache."""


class Record(Facts, Protocol):
    def reply(self, key: str) -> Reply | None: ...

    def add_calls(self, role: str, calls: Mapping[str, Reply]) -> None:
        """Record all of the calls or none."""


@dataclass(frozen=True)
class Recorded:
    """A backend whose calls are recorded one by one. Calling it asks a single request."""

    ask: Ask

    def __call__(self, request: Request) -> Coroutine[None, None, Reply]:
        return self.ask(request)

    async def complete(self, requests: Sequence[Request]) -> list[Reply]:
        """Equal requests share one call."""
        async with asyncio.TaskGroup() as tasks:
            calls = {request: tasks.create_task(self.ask(request)) for request in dict.fromkeys(requests)}
        return [calls[request].result() for request in requests]


class Gateway:
    def __init__(self, record: Record, say: Callable[[str], None], budget: Budget) -> None:
        self.record, self.say, self.budget = record, say, budget
        self._endpoints: dict[str, Endpoint] = {}
        self._limiters: dict[tuple[object, ...], Limiter] = {}
        self._unanswered: dict[str, Reply] = {}
        """Calls that were given up through no fault of theirs. They are not recorded, so `resume` makes them again."""
        self._turns = WeakValueDictionary[str, asyncio.Lock]()
        self._cache: ReplyCache | None = None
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

    async def endpoint(
        self, role: str, model: Model, check_alive: Callable[[], None] = lambda: None, server: object = None
    ) -> Recorded:
        """Check an endpoint, and return its backend. Two roles at one URL share its concurrency.

        `server` identifies a managed server in the cache, since its URL changes from run to run.
        """
        from evoray.backends.client import Client
        from evoray.backends.endpoint import Endpoint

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

        return Recorded(self._recorded(role, model, REPLY_TOKENS.get(role, 0), call, server or model.base_url))

    def embedded(
        self,
        role: str,
        model: Model,
        complete: Callable[[list[Request]], Awaitable[list[Reply]]],
        most: int = 1000,
        server: object = None,
    ) -> Recorded:
        """Requests made together go to the model in batches of up to `most`.

        A batch is recorded whole, so a resumed run forms the same batches, whose rounding is then the same too.
        `server` identifies the loaded model in the cache, which is not used without it.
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
        recorded = self._recorded(role, model, 0, lambda key, request: call((key, request)), server)

        async def ask(request: Request) -> Reply:
            """Give a cut-off reply more room only if the request can recognise an answer, since small models ramble."""
            reply = await recorded(request)
            if request.has_answer and not model.max_tokens and is_unfinished(reply, request.has_answer):
                longer = replace(request, max_tokens=step_above(request.max_tokens, EMBEDDED_MOST))
                if longer != request and meter.is_affordable([longer]):
                    return reply if (again := await ask(longer)).failure else again
            return reply

        return Recorded(ask)

    async def through_cache(
        self,
        role: str,
        model: Model,
        server: object,
        requests: Sequence[Request],
        complete: Callable[[list[Request]], Awaitable[list[Reply]]],
        is_metered: bool = True,
    ) -> list[Reply]:
        """A task model's replies at temperature 0 from the cache that runs share, and the others from `complete`.

        A cached reply still counts as a call with its tokens, so that the cache does not change where a search ends.
        """
        if not (server and model.is_cached and role.startswith("model")) or any(each.temperature for each in requests):
            return await complete(list(requests))
        cache = self._cache = self._cache or ReplyCache()
        # An embedded model ignores the seed at temperature 0.
        asked = (replace(each, seed=0) if model.embedded else each for each in requests)
        keys = [reply_key([server, model.max_tokens], model, each) for each in asked]
        replies = {}
        for key, request in zip(keys, requests, strict=True):
            if (found := cache.get(key)) and (model.max_tokens or not is_unfinished(found[0], request.has_answer)):
                replies[key] = found[0]
                self._recall(role, found[1])
        if replies:
            hits = [replies[key] for key in keys if key in replies]
            if is_metered:
                await self.meter(model).count_cached(hits)
            self.record.set_fact("cached", self.record.fact("cached", 0) + len(hits))
        if missing := [(key, request) for key, request in zip(keys, requests, strict=True) if key not in replies]:
            answered = await complete([request for _, request in missing])
            new = {key: reply for (key, _), reply in zip(missing, answered, strict=True)}
            cache.add(new, {name: self.record.fact(f"{name} {role}") for name in SERVER_FACTS if not model.embedded})
            replies |= new
        return [replies[key] for key in keys]

    def unsent(self, role: str) -> set[str]:
        """The parameters that a role's endpoint has refused, in this process or an earlier one."""
        return set(self.record.fact(f"unsent to {role}", ()))

    def logprobs(self, role: str) -> dict[str, Any]:
        """The parameters that ask a role's endpoint for as many likely tokens as it allows."""
        return {"logprobs": True, "top_logprobs": self.record.fact(f"top_logprobs of {role}", TOP_LOGPROBS)}

    async def close(self) -> None:
        for endpoint in self._endpoints.values():
            await endpoint.client.close()
        if self._cache:
            self._cache.close()
            self._cache = None

    def _recall(self, role: str, facts: Mapping[str, Any]) -> None:
        record_limit(self.record, role, facts.get("reply limit of") or 0)
        for name, value in facts.items():
            if value and self.record.fact(f"{name} {role}") is None:
                self.record.set_fact(f"{name} {role}", value)

    def _recorded(
        self, role: str, model: Model, least: int, call: Callable[[str, Request], Awaitable[Reply]], server: object
    ) -> Ask:
        async def ask(request: Request) -> Reply:
            request = replace(request, max_tokens=model.max_tokens or max(request.max_tokens, least))
            self.asked[role] += 1
            # Equal requests take turns, so that the later one finds the reply of the one in flight.
            async with self._turns.setdefault(key := reply_key(role, model, request), asyncio.Lock()):
                return self.record.reply(key) or self._unanswered.get(key) or await answer(key, request)

        async def answer(key: str, request: Request) -> Reply:
            called: list[Reply] = []

            async def complete(requests: list[Request]) -> list[Reply]:
                called.append(await call(key, request))
                return called

            [reply] = await self.through_cache(role, model, server, [request], complete)
            if not called:
                self.record.add_calls(role, {key: reply})
            return reply

        return ask
