"""Which waiting call gets which idle actor."""

import asyncio
import heapq
from collections.abc import Callable
from itertools import count

Liking = Callable[[int], float]
"""How much a call would gain by running in the actor at a place."""


class Dispatcher:
    """The largest call goes first, so that short ones fill the gaps at the end. Equal ones keep their order."""

    def __init__(self, places: int) -> None:
        self.idle = list(range(places))
        self._waiting: list[tuple[float, int, Liking, asyncio.Future[int]]] = []
        self._arrivals = count()

    async def take(self, size: float, liking: Liking) -> int:
        """The idle place that the call likes best, and of equals the one that has been idle longest."""
        loop = asyncio.get_running_loop()
        heapq.heappush(self._waiting, (-size, next(self._arrivals), liking, turn := loop.create_future()))
        # Calls that are made together all queue before the first is served.
        loop.call_soon(self._serve)
        try:
            return await turn
        except asyncio.CancelledError:
            if not turn.cancelled():
                self.release(turn.result())
            raise

    def is_booked(self) -> bool:
        """Whether one more call would have to wait."""
        return len(self._waiting) >= len(self.idle)

    def release(self, place: int) -> None:
        self.idle.append(place)
        self._serve()

    def _serve(self) -> None:
        while self.idle and self._waiting:
            *_, liking, turn = heapq.heappop(self._waiting)
            if not turn.cancelled():
                self.idle.remove(place := max(self.idle, key=liking))
                turn.set_result(place)
