"""The backend that answers a prompt's rows: an endpoint, or the embedded model that the actors share."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from evoray.backends.chat import Backend, Reply, Request, as_fields
from evoray.backends.gateway import Gateway
from evoray.backends.limits import EMBEDDED_MOST, STEPS, record_limit
from evoray.data.dataset import Dataset, Row
from evoray.engine import Context, Services
from evoray.evaluators.prompt.likelihoods import begin_alike, by_label
from evoray.formatting import listed
from evoray.matching import Matcher
from evoray.prompts.genome import ChatPrompt, Messages
from evoray.prompts.task import answer_tokens, match_of
from evoray.search.outcomes import Unscorable
from evoray.spec.text import TaskSpec

if TYPE_CHECKING:
    from evoray.runtime.actors import Pool

PART_CHARACTERS = 8192
"""A part's rows have about 2,000 tokens. With fewer, the call and the reading of the instruction would weigh much."""
PART_ROWS = 16
"""The smallest average number of rows in a part, so that long rows still share batches."""


@dataclass(frozen=True, kw_only=True)
class RowRequest(Request):
    """A request that knows what it was rendered from, so that an embedded model can shorten the row to fit."""

    prompt: ChatPrompt = field(compare=False)
    row: Row = field(compare=False)
    words: Mapping[str, str] = field(compare=False)
    """For label scoring, the word that is scored for each label."""


def requests_for(
    spec: TaskSpec, data: Dataset, prompt: ChatPrompt, rows: Sequence[Row], words: Mapping[str, str]
) -> list[Request]:
    limit, matcher = spec.model.max_tokens or answer_tokens(spec, data), Matcher(match_of(spec, data), data)
    settings = {"seed": spec.seed, "logprobs": spec.scoring == "labels", "choices": spec.choices(words.values())}
    settings |= {"prompt": prompt, "words": words}
    settings["fields"] = as_fields(spec.request_fields(prompt.descriptions if isinstance(prompt, Messages) else {}))
    if data.tools:
        return [RowRequest.of(prompt.chat(row, data), limit, row=row, **settings) for row in rows]
    return [
        RowRequest.of(prompt.chat(row, data), limit, row=row, has_answer=partial(matcher.has_answer, row), **settings)
        for row in rows
    ]


def task_model(context: Context[Any], role: str, services: Services, is_metered: bool = True) -> Backend:
    """Rows that an embedded model answers count as calls only if it `is_metered`."""
    if (spec := context.spec.in_role(role)).model.embedded:
        return InActors(spec, role, context.gateway, services.actors, is_metered)
    return LabelsAtEndpoint(services.backends[role]) if spec.scoring == "labels" else services.backends[role]


@dataclass(frozen=True)
class LabelsAtEndpoint:
    """Label scoring from the likeliest first tokens of an endpoint's replies."""

    endpoint: Backend

    async def complete(self, requests: Sequence[Any]) -> list[Reply]:
        words = requests[0].words
        if list(words) != list(words.values()) and (alike := begin_alike(list(words.values()))):
            raise Unscorable(f"{listed(alike)} begin alike, and an endpoint's logprobs tell only the first token")
        firsts = await self.endpoint.complete([replace(each, max_tokens=1, has_answer=bool) for each in requests])
        replies = [by_label(reply, words) for reply in firsts]
        # Where no label is among the likeliest first tokens, the whole reply has to tell.
        unclear = [place for place, reply in enumerate(replies) if reply.cut_off and not reply.failure]
        for place, whole in zip(unclear, await self.endpoint.complete([requests[n] for n in unclear]), strict=True):
            read, written = whole.input_tokens + firsts[place].input_tokens, whole.output_tokens + 1
            replies[place] = by_label(replace(whole, input_tokens=read, output_tokens=written), words)
        return replies


class InActors:
    """The requests of one call share their prompt. The actors answer them in parts, side by side."""

    def __init__(self, spec: TaskSpec, role: str, gateway: Gateway, actors: "Pool", is_metered: bool) -> None:
        from evoray.evaluators.prompt.hosting import TaskModels

        self.spec, self.role, self.gateway, self.actors, self.is_metered = spec, role, gateway, actors, is_metered
        self.meter, self.hosted = gateway.meter(spec.model), TaskModels
        self.server = actors.ask(TaskModels.identities).get(role) if spec.model.is_cached else None

    async def complete(self, requests: Sequence[Any]) -> list[Reply]:
        server, model = self.server and [self.server, list(requests[0].words.items())], self.spec.model
        asked = self._with_most_room(requests)
        replies = await self.gateway.through_cache(self.role, model, server, asked, self._metered, self.is_metered)
        # An export has to leave room for the longest reply, whose answer may come late.
        record_limit(self.gateway.record, self.role, max(each.output_tokens for each in replies))
        return replies

    async def settled(
        self, requests: Sequence[Request], tables: list[dict[str, float]], bias: Mapping[str, float]
    ) -> list[dict[str, float]]:
        """The labels' log-probabilities, in fp32 where the offsets make a close call. That is not metered."""
        from evoray.models.precision import is_close_call

        if not (margin := (await self.actors.call(self.hosted.margins)).get(self.role)):
            return tables
        biased = ([value + bias[label] for label, value in table.items()] for table in tables)
        close = [place for place, scores in enumerate(biased) if is_close_call(scores, margin)]
        replies = (
            await self._in_parts([requests[place] for place in close], self.hosted.answer_in_fp32) if close else []
        )
        exact = {place: dict(reply.logprobs) for place, reply in zip(close, replies, strict=True)}
        return [exact.get(place, table) for place, table in enumerate(tables)]

    def _with_most_room(self, requests: Sequence[Request]) -> Sequence[Request]:
        """An actor raises the limit of a reply by itself, so the budget is held for the highest that it may take."""
        for limit in STEPS if self.spec.scoring == "generate" and not self.spec.model.max_tokens else ():
            longer = [replace(each, max_tokens=limit) for each in requests]
            is_affordable = not self.is_metered or self.meter.is_affordable(longer)
            if requests[0].max_tokens < limit <= EMBEDDED_MOST and is_affordable:
                requests = longer
        return requests

    async def _metered(self, requests: Sequence[Request]) -> list[Reply]:
        if not self.is_metered:
            return await self._in_parts(requests, self.hosted.answer)
        async with self.meter.calls(requests) as bill:
            bill(replies := await self._in_parts(requests, self.hosted.answer))
        return replies

    async def _in_parts(self, requests: Sequence[Any], method: Callable[..., list[Reply]]) -> list[Reply]:
        """All parts queue with the size of the whole, so one candidate is finished before the next has got far."""
        first, size = requests[0], sum(each.size for each in requests)

        async def answer(part: Sequence[int]) -> list[Reply]:
            arguments = self.role, first.prompt, [requests[place].row for place in part], first.max_tokens, first.words
            return await self.actors.call_of_size(size, method, *arguments)

        return await in_parts(answer, [sum(len(each.row[name]) for name in self.spec.data.inputs) for each in requests])


async def in_parts(
    answer: Callable[[list[int]], Coroutine[None, None, list[Reply]]], sizes: Sequence[int]
) -> list[Reply]:
    """The replies to rows with so many characters, in their order. `answer` gets the positions of one part's rows."""
    parts = parts_of(sizes)
    async with asyncio.TaskGroup() as tasks:
        asked = [tasks.create_task(answer(part)) for part in parts]
    replies = dict(zip(chain(*parts), chain(*(task.result() for task in asked)), strict=True))
    return [replies[place] for place in range(len(sizes))]


def parts_of(sizes: Sequence[int]) -> list[list[int]]:
    """The places of rows with so many characters, in parts of like size. Rows of like length need little padding.

    The parts do not depend on the number of actors, and so neither does the rounding of any score.
    """
    count = max(1, min(math.ceil(sum(sizes) / PART_CHARACTERS), len(sizes) // PART_ROWS))
    order = np.argsort(sizes, kind="stable")
    ends = np.searchsorted(np.cumsum(np.sort(sizes)), np.arange(1, count) * sum(sizes) / count, side="right")
    return [part.tolist() for part in np.split(order, ends) if len(part)]
