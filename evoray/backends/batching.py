"""Collecting concurrent single calls into batches."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from math import ceil
from typing import TypeVar

from evoray.backends.chat import Ask, Reply, Request

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def batched(
    send: Callable[[list[Item]], Awaitable[Sequence[Answer]]], most: int
) -> Callable[[Item], Coroutine[None, None, Answer]]:
    """Collect calls until the event loop has run all that is ready, then send them in the fewest equal batches.

    If only some of those batches are repeated, their calls form the same batches again.
    """
    gathering: tuple[list[Item], dict[range, asyncio.Future[Sequence[Answer]]]] = [], {}

    async def call(item: Item) -> Answer:
        nonlocal gathering
        items, sent = gathering
        place = len(items)
        items.append(item)
        try:
            await asyncio.sleep(0)
        finally:
            if gathering[0] is items:
                gathering = [], {}
        batch = _batch_of(place, len(items), most)
        if batch not in sent:
            sent[batch] = asyncio.ensure_future(send(items[batch.start : batch.stop]))
        return (await sent[batch])[place - batch.start]

    return call


def _batch_of(place: int, count: int, most: int) -> range:
    """The indices in the same batch as `place`. The longer batches come first."""
    size, longer = divmod(count, ceil(count / most))
    if place < longer * (size + 1):
        size, longer = size + 1, 0
    start = place - (place - longer) % size
    return range(start, start + size)


def one_at_a_time(ask: Ask) -> Ask:
    """Identical requests wait for each other, so that all but the first are answered from the record."""
    asking = defaultdict[int, asyncio.Lock](asyncio.Lock)

    async def in_turn(request: Request) -> Reply:
        async with asking[hash(request)]:
            return await ask(request)

    return in_turn
