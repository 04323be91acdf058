"""Single calls that are made together, passed on in batches."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Answer = TypeVar("Answer")


def together(
    send: Callable[[list[Item]], Awaitable[Sequence[Answer]]], most: int
) -> Callable[[Item], Coroutine[None, None, Answer]]:
    """A batch closes when it is full, or when the event loop has run all that was ready as it opened."""
    gathering: list[Item] = []
    sending: asyncio.Task[Sequence[Answer]]

    async def close(batch: list[Item]) -> Sequence[Answer]:
        nonlocal gathering
        if gathering is batch:
            gathering = []
        return await send(batch)

    async def call(item: Item) -> Answer:
        nonlocal gathering, sending
        if len(gathering) in (0, most) or sending.done():
            gathering = []
            sending = asyncio.create_task(close(gathering))
        place = len(gathering)
        gathering.append(item)
        return (await sending)[place]

    return call
