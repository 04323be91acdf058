"""Actors that host plain objects for the whole run, and hold nothing that a restart would lose."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from evoray.errors import RunError
from evoray.runtime.placement import Share

READY_SECONDS = 900
RESTARTS = 3


class Individual:
    """Scores whichever genome a call carries, on its share of a GPU or of the cores.

    Each call also carries a reference to what the actor hosts, so that a restarted actor can load it again.
    It comes inside a list, where Ray does not fetch it.
    """

    def __init__(self, threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self.hosted: object = None

    def load(self, build: list[ray.ObjectRef]) -> None:
        if self.hosted is None:
            self.hosted = ray.get(build[0])()

    def call(self, build: list[ray.ObjectRef], method: str, *arguments: object) -> Any:
        self.load(build)
        return getattr(self.hosted, method)(*arguments)


class Pool:
    """Actors that each host `build()`. A call goes to the one that has been idle longest."""

    def __init__(self, build: Callable[[], object], count: int, share: Share) -> None:
        kind = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, max_restarts=RESTARTS, max_task_retries=RESTARTS)
        self.actors: list[Any] = [kind(Individual).remote(share.threads) for _ in range(count)]
        self._build = [ray.put(build)]
        self._loading = [actor.load.remote(self._build) for actor in self.actors]
        self._idle: asyncio.Queue[Any] = asyncio.Queue()
        for actor in self.actors:
            self._idle.put_nowait(actor)

    def wait_until_ready(self) -> None:
        with _explained():
            ray.get(self._loading, timeout=READY_SECONDS)

    async def call(self, method: str, *arguments: object) -> Any:
        actor = await self._idle.get()
        try:
            with _explained():
                return await actor.call.remote(self._build, method, *arguments)
        finally:
            self._idle.put_nowait(actor)


@contextmanager
def pool(build: Callable[[], object], count: int, share: Share) -> Iterator[Pool]:
    """Start the actors, which load side by side, and end them on every way out."""
    started = Pool(build, count, share)
    try:
        yield started
    finally:
        for actor in started.actors:
            ray.kill(actor)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        raise RunError(f"An actor failed with {type(error.cause).__name__}: {error.cause}") from error
    except GetTimeoutError:
        raise RunError(f"The actors were not ready after {READY_SECONDS} s. Is the cluster busy?") from None
    except RayError as error:
        raise RunError(f"An actor died and could not be replaced: {str(error).strip().splitlines()[-1]}") from error
