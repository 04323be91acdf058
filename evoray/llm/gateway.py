"""The one way to a model that answers requests: each finished call is recorded, and none is made twice."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Protocol

from evoray.llm.batching import together
from evoray.llm.chat import Ask, Reply, Request
from evoray.llm.client import Client
from evoray.llm.endpoint import Endpoint
from evoray.search.interfaces import digest
from evoray.spec.prompts import Model

REPLY_TOKENS = {"operator": 500, "model": 0, "judge": 64}
"""The least that an endpoint's reply may take. The operator's is InstOptima's, and leaves room for preambles."""


class Record(Protocol):
    def reply(self, key: str) -> Reply | None: ...

    def add_calls(self, role: str, calls: Sequence[tuple[str | None, Reply]]) -> None:
        """Record all of the calls or none. One without a key only counts as spent."""


class Gateway:
    def __init__(self, record: Record, say: Callable[[str], None]) -> None:
        self.record, self.say = record, say
        self._endpoints: list[Endpoint] = []

    async def endpoint(self, role: str, model: Model) -> Ask:
        """Check an endpoint, and return the way to ask it. Two roles at one URL share its concurrency."""
        twin = next((each for each in self._endpoints if each.client.url == model.base_url), None)
        shared = twin and twin.client.model.concurrency == model.concurrency
        slots = twin.slots if twin and shared else asyncio.Semaphore(model.concurrency)
        endpoint = Endpoint(Client(model, role), slots, partial(self._spend, role), self.say)
        self._endpoints.append(endpoint)
        await endpoint.check()

        async def call(key: str, request: Request) -> Reply:
            reply = await endpoint.complete(request)
            self.record.add_calls(role, [(key, reply)])
            return reply

        return self._remembering(role, model, REPLY_TOKENS[role], call)

    def embedded(
        self, role: str, model: Model, complete: Callable[[list[Request]], Awaitable[list[Reply]]], most: int = 1000
    ) -> Ask:
        """Requests made together go to the model in batches of up to `most`.

        A batch is recorded whole, so a resumed run forms the same batches, whose rounding is then the same too.
        """

        async def send(calls: list[tuple[str, Request]]) -> list[Reply]:
            batch = dict(calls)
            replies = dict(zip(batch, await complete(list(batch.values())), strict=True))
            self.record.add_calls(role, list(replies.items()))
            return [replies[key] for key, _ in calls]

        call = together(send, most)
        return self._remembering(role, model, 0, lambda key, request: call((key, request)))

    async def close(self) -> None:
        for endpoint in self._endpoints:
            await endpoint.client.close()

    def _remembering(
        self, role: str, model: Model, least: int, call: Callable[[str, Request], Awaitable[Reply]]
    ) -> Ask:
        async def ask(request: Request) -> Reply:
            request = replace(request, max_tokens=model.max_tokens or max(request.max_tokens, least))
            key = digest(role, model.name, model.extra_body, asdict(request))
            return self.record.reply(key) or await call(key, request)

        return ask

    def _spend(self, role: str, reply: Reply) -> None:
        self.record.add_calls(role, [(None, reply)])
