"""Hard caps. A call is charged its worst case before it is made, and what it did not use is given back."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

UNITS = ("calls", "tokens", "usd", "minutes")


@dataclass(frozen=True)
class Spend:
    calls: float = 0
    tokens: float = 0
    usd: float = 0
    minutes: float = 0

    def __add__(self, other: "Spend") -> "Spend":
        return Spend(*(getattr(self, unit) + getattr(other, unit) for unit in UNITS))

    def __mul__(self, times: float) -> "Spend":
        return Spend(*(getattr(self, unit) * times for unit in UNITS))

    def __sub__(self, other: "Spend") -> "Spend":
        return self + other * -1


class Exhausted(Exception):
    """A cap leaves no room for more. The message is its unit."""


class Facts(Protocol):
    def fact(self, name: str, default: Any = None) -> Any: ...

    def set_fact(self, name: str, value: object) -> None: ...


class Budget:
    def __init__(self, caps: Mapping[str, float], record: Facts) -> None:
        self.caps, self.record = caps, record
        self.kept = Spend()
        """The room that is kept for later."""
        self.largest = Spend()
        """The largest worst case so far. The last call of a run needs that much room, whatever it then uses."""
        saved = record.fact("spent", {})
        self.last_call: float = saved.pop("at", 0.0)
        self._charged = Spend(**saved)
        self._began = time.monotonic() - record.fact("seconds", 0.0)
        self._in_flight, self._settled = 0, asyncio.Event()
        self.exhausted: str | None = None
        """The unit of the cap that has refused a call since the last `keep`."""

    @property
    def spent(self) -> Spend:
        return replace(self._charged, minutes=(time.monotonic() - self._began) / 60)

    def keep(self, room: Spend) -> None:
        self.kept, self.exhausted = room, None

    def left(self, unit: str) -> float:
        return self.caps.get(unit, math.inf) - getattr(self.spent, unit) - getattr(self.kept, unit)

    def lacks(self, wanted: Spend) -> str | None:
        """The unit in which less is left than is wanted, or None if all of it fits."""
        return next((unit for unit in self.caps if getattr(wanted, unit) > self.left(unit)), None)

    async def charge(self, spend: Spend) -> None:
        """`Exhausted` is raised only once nothing is in flight, so no answer that is paid for is lost by it."""
        while unit := self.exhausted or self.lacks(spend):
            if not self._in_flight:
                self.exhausted = unit
                raise Exhausted(unit)
            self._settled.clear()
            await self._settled.wait()
        self._add(spend)

    @asynccontextmanager
    async def hold(self, worst: Spend) -> AsyncIterator[Callable[[Spend], None]]:
        """Yields the way to tell what was billed. Until then the worst case stands, also after a kill."""
        await self.charge(worst)
        self.largest = max(self.largest, worst, key=lambda each: each.tokens)
        self._in_flight += 1
        try:
            yield lambda billed: self._add(billed - worst)
        finally:
            self._in_flight -= 1
            self._settled.set()

    def _add(self, spend: Spend) -> None:
        self._charged += spend
        self.record.set_fact("spent", {unit: getattr(self._charged, unit) for unit in UNITS[:3]} | {"at": time.time()})
