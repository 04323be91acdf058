"""A pool of actors. One that dies or hangs is replaced, and its call is retried."""

import asyncio
import math
import os
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from operator import methodcaller
from typing import Any, Concatenate, ParamSpec, TypeVar

import ray
from ray.exceptions import GetTimeoutError, OutOfMemoryError, RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy, PlacementGroupSchedulingStrategy

from evoray.errors import InputError, Lost, RunError
from evoray.formatting import Say, counted
from evoray.runtime.dispatch import Dispatcher, Liking
from evoray.runtime.individual import ActorLoadError, Individual
from evoray.runtime.placement import Share
from evoray.runtime.store import Stored, homes_of
from evoray.search.candidates import Crashed
from evoray.spec.common import Ray

T = TypeVar("T")
P = ParamSpec("P")
Hosted = Callable[Concatenate[Any, P], T]
"""A method of the object that the actors host, as in `Scorer.answer`. Only its name is sent."""
STRIKES = 3
"""How many actor deaths it takes to blame the call. An error or a timeout counts twice."""
FAILED_LOADS = 5
"""How many new actors in a row, for each place in the pool, may fail to load."""
LOOK_SECONDS = 10
"""How often a pool whose calls have to wait looks for new nodes."""
Newcomers = Callable[[int], Sequence[Share]]
"""Given the current number of actors, the shares for more on nodes that have since joined the cluster."""


class Pool:
    """Actors that each host `build()`. A call goes to an idle one, preferably on the node of its stored arguments."""

    def __init__(
        self,
        build: Callable[[], object],
        count: int,
        share: Share,
        settings: Ray,
        say: Say,
        newcomers: Newcomers | None = None,
    ) -> None:
        self.shares, self.settings, self.say = [share] * count, settings, say
        self._newcomers, self._next_look = newcomers, 0.0
        self._steps: list[ray.ObjectRef] = [ray.put(build)]
        self.actors: list[Any] = [self._start(place) for place in range(count)]
        self._loading = [actor.load.remote(self._steps) for actor in self.actors]
        self._dispatcher, self._nodes = Dispatcher(count), dict[int, str]()
        self._working = self._failed_loads = 0
        self._abandoned: set[int] = set()
        """The places whose actor may still be running a cancelled call."""

    def wait_until_ready(self) -> None:
        """Wait for all actors to load. One that dies meanwhile is replaced when its turn comes."""
        for place, loading in enumerate(self._loading):
            try:
                self._nodes.setdefault(place, ray.get(loading, timeout=self.settings.patience))
            except GetTimeoutError:
                raise self._unready() from None
            except RayTaskError as error:
                fault = _explained(error)
                raise RunError(f"An actor {fault}") if isinstance(fault, ActorLoadError) else fault from error
            except RayError:
                continue

    def ask(self, method: Callable[[Any], T]) -> T:
        """One call to the first actor, with no timeout and no retry."""
        self.wait_until_ready()
        try:
            return ray.get(self.actors[0].call.remote(self._steps, method.__name__))
        except RayTaskError as error:
            raise _explained(error) from error
        except RayError as error:
            raise RunError("A server's actor died.") from error

    def tell_all(self, method: Hosted[P, object], /, *arguments: P.args, **keywords: P.kwargs) -> None:
        """Each actor, and each later replacement, makes this call before its next one."""
        self._steps = [*self._steps, ray.put(methodcaller(method.__name__, *arguments, **keywords))]

    async def call(self, method: Hosted[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        return await self.call_of_size(0, method, *arguments, **keywords)

    async def call_of_size(self, size: float, method: Hosted[P, T], /, *arguments: P.args, **keywords: P.kwargs) -> T:
        """The largest waiting call goes first. `size` can be in any unit that grows with a call's duration."""

        def send(place: int, _: asyncio.Timeout) -> Awaitable[T]:
            return self.actors[place].call.remote(self._steps, method.__name__, *arguments, **keywords)

        return await self._until_done(send, arguments, size)

    def bound(self, method: Hosted[P, T]) -> Callable[P, Awaitable[T]]:
        """The method as a function whose calls go to this pool."""
        return lambda *arguments, **keywords: self.call(method, *arguments, **keywords)

    async def produce(
        self, count: int, method: Hosted[P, object], /, *arguments: P.args, **keywords: P.kwargs
    ) -> tuple[Any, Stored]:
        """The first value that the method returns, and `count` more that stay in the object store.

        As results of a call they belong to the driver, and outlive the actor.
        """

        async def send(place: int, _: asyncio.Timeout) -> tuple[Any, Stored]:
            call = self.actors[place].call.options(num_returns=1 + count)
            first, *rest = call.remote(self._steps, method.__name__, *arguments, **keywords)
            return await first, Stored(rest, self._nodes.get(place))

        return await self._until_done(send, arguments)

    async def converse(
        self, count: int, method: Callable[..., object], reply: Callable[[Any], Awaitable[object]], *arguments: object
    ) -> Stored:
        """Like `produce`, for work in which one actor asks the driver questions. It restarts if the actor dies.

        The method gets the replies so far as its last argument. Its first value is a question, or None once it is done.
        """

        async def send(place: int, clock: asyncio.Timeout) -> Stored:
            call, replies = self.actors[place].call.options(num_returns=1 + count), list[object]()
            while True:
                first, *rest = call.remote(self._steps, method.__name__, *arguments, replies)
                if (question := await first) is None:
                    return Stored(rest, self._nodes.get(place))
                # Time that the driver spends waiting, such as for a judge, does not count against the actor.
                clock.reschedule(None)
                replies.append(await reply(question))
                self._restart(clock)

        return await self._until_done(send, arguments)

    async def _until_done(
        self, send: Callable[[int, asyncio.Timeout], Awaitable[T]], arguments: Sequence[object], size: float = 0
    ) -> T:
        """Ray's own retries are off: they would wait for a lost node, and replay a whole lineage for a lost value."""
        strikes, retried, homes = 0, False, Counter(homes_of(arguments))
        while True:
            place = await self._take(size, lambda idle: homes[self._nodes.get(idle, "")])
            begun = not (retried or place in self._abandoned)
            self._abandoned.discard(place)
            self._working += 1
            try:
                async with asyncio.timeout(self.settings.timeout) as clock:
                    if not begun:
                        # A death or a delay before this returns is not the call's fault.
                        await self.actors[place].load.remote(self._steps)
                        begun = True
                        self._restart(clock)
                    done = await send(place, clock)
            except asyncio.CancelledError:
                self._abandoned.add(place)
                raise
            except (RayError, TimeoutError) as error:
                if type(cause := getattr(error, "cause", None)) in (Lost, RunError, InputError):
                    raise _explained(error) from error
                # Replace it after an error too, which may have left the process unusable, as CUDA errors do.
                self._replace(place)
                place, retried = -1, True
                fault, weight = self._fault(error)
                self.say(f"Note: an actor {fault}. Another will take its place, if there is room.")
                if begun and not isinstance(cause, ActorLoadError):
                    strikes += weight
                elif (failed := self._failed_loads + 1) < FAILED_LOADS * len(self.actors):
                    self._failed_loads = failed
                else:
                    raise RunError(f"New actors keep failing to start. The last one {fault}.") from error
                if strikes >= STRIKES:
                    raise Crashed("crashed its actor" if weight == 1 else fault) from error
            else:
                self._failed_loads = 0
                return done
            finally:
                self._working -= 1
                if place >= 0:
                    self._dispatcher.release(place)

    def _restart(self, clock: asyncio.Timeout) -> None:
        clock.reschedule(self.settings.timeout and asyncio.get_running_loop().time() + self.settings.timeout)

    def _fault(self, error: Exception) -> tuple[str, int]:
        """Say what went wrong, and how many strikes that counts for."""
        if isinstance(error, TimeoutError):
            return f"took over {self.settings.timeout:g} s, which is ray.timeout", 2
        if isinstance(error, OutOfMemoryError):
            return "died, since its machine ran out of memory (fewer `actors` need less)", 1
        return (str(_explained(error)), 2) if isinstance(error, RayTaskError) else ("died", 1)

    async def _take(self, size: float, liking: Liking) -> int:
        """Wait for an idle actor. The others continue while one is missing, and this fails only if all stay missing."""
        all_missing, since = not self._working, time.monotonic()
        while True:
            if self._newcomers and self._dispatcher.is_booked() and time.monotonic() > self._next_look:
                await self._spread(self._newcomers)
            with suppress(TimeoutError):
                async with asyncio.timeout(min(self.settings.patience, LOOK_SECONDS)):
                    return await self._dispatcher.take(size, liking)
            if time.monotonic() - since >= self.settings.patience:
                if all_missing and not self._working and not self._dispatcher.idle:
                    raise self._unready()
                all_missing, since = not self._working, time.monotonic()

    async def _spread(self, newcomers: Newcomers) -> None:
        self._next_look = math.inf
        try:
            shares = await asyncio.to_thread(newcomers, len(self.actors))
        finally:
            self._next_look = time.monotonic() + LOOK_SECONDS
        for share in shares:
            self.shares.append(share)
            self.actors.append(self._joining(len(self.actors)))
        if shares:
            self.say(f"Placement: {counted(len(shares), 'more actor')} on nodes that have joined.")

    def _replace(self, place: int) -> None:
        ray.kill(self.actors[place])
        self.actors[place] = self._joining(place)

    def _joining(self, place: int) -> Any:
        """A new actor for this place, which takes calls once it has loaded."""

        def ready(loaded: Future[str]) -> None:
            self._nodes[place] = "" if loaded.exception() else loaded.result()
            with suppress(RuntimeError):  # The run may have ended, and its loop with it.
                loop.call_soon_threadsafe(self._dispatcher.release, place)

        loop, actor = asyncio.get_running_loop(), self._start(place)
        actor.load.remote(self._steps).future().add_done_callback(ready)
        return actor

    def _start(self, place: int) -> Any:
        share, node = self.shares[place], ray.get_runtime_context().get_node_id()
        home = node if share.here else share.near
        strategy: Any = home and NodeAffinitySchedulingStrategy(home, soft=not share.here)
        preferred = bool(home) and not share.here
        if share.bundle is not None and (group := ray.util.get_current_placement_group()):
            strategy, preferred = PlacementGroupSchedulingStrategy(group, share.bundle + place), False
        variables = {name: os.environ[name] for name in ("HF_TOKEN", *self.settings.env) if name in os.environ}
        # Ray ignores a preferred node for an actor that reserves nothing at all, so it reserves a byte.
        byte: dict[str, Any] = {"memory": 1} if preferred else {}
        kind = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, scheduling_strategy=strategy, **byte)(Individual)
        return kind.remote(share, node, variables)

    def _unready(self) -> RunError:
        seconds = self.settings.patience
        return RunError(f"The actors were not ready after {seconds:g} s, which is ray.patience. Is the cluster busy?")


@contextmanager
def pool(
    build: Callable[[], object], count: int, share: Share, settings: Ray, say: Say, newcomers: Newcomers | None = None
) -> Iterator[Pool]:
    """Start the actors, which load in parallel, and always kill them on exit."""
    started = Pool(build, count, share, settings, say, newcomers)
    try:
        yield started
    finally:
        for actor in started.actors:
            ray.kill(actor)


def _explained(error: Any) -> Exception:
    cause = error.cause
    if type(cause) in (Lost, RunError, InputError, ActorLoadError):
        return type(cause)(*cause.args)
    return RunError(f"failed with {type(cause).__name__}: {str(cause)[:300]}")
