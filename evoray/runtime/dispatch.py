"""Which waiting call gets which idle actor."""

import asyncio
from bisect import insort
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

Liking = Callable[[int], float]
"""How strongly a call prefers the actor at a place."""
LOOK_AHEAD = 32
"""How many of the next calls of equal size an idle actor may choose from."""


@dataclass(frozen=True, eq=False)
class _Call:
    size: float
    liking: Liking
    turn: asyncio.Future[int]


class Dispatcher:
    """The largest call goes first, so that short ones fill the gaps at the end. Equal ones keep their order.

    However, a call may overtake others of equal size for an actor that it prefers more than they do.
    """

    def __init__(self, places: int) -> None:
        self.idle = list(range(places))
        self._waiting: list[_Call] = []

    async def take(self, size: float, liking: Liking) -> int:
        """The idle place that the call prefers. Ties go to the one that has been idle longest."""
        loop = asyncio.get_running_loop()
        insort(self._waiting, call := _Call(size, liking, turn := loop.create_future()), key=lambda each: -each.size)
        # Calls that are made together all queue before the first is served.
        loop.call_soon(self._serve)
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(turn.result())
            elif call in self._waiting:
                self._waiting.remove(call)
            raise

    def is_booked(self) -> bool:
        """Whether one more call would have to wait."""
        return len(self._waiting) >= len(self.idle)

    def release(self, place: int) -> None:
        self.idle.append(place)
        self._serve()

    def _serve(self) -> None:
        while self.idle and self._waiting:
            equals = [call for call in self._waiting[:LOOK_AHEAD] if call.size == self._waiting[0].size]
            call, place = max(product(equals, self.idle), key=lambda pair: pair[0].liking(pair[1]))
            self._waiting.remove(call)
            if not call.turn.cancelled():
                self.idle.remove(place)
                call.turn.set_result(place)
