"""Actors that host plain objects for the whole run, and hold nothing that a restart would lose."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import ray
from ray.actor import ActorHandle
from ray.exceptions import GetTimeoutError, RayError, RayTaskError

from evoray.errors import RunError
from evoray.runtime.placement import Share

READY_SECONDS = 900
RESTARTS = 3


class Individual:
    """Scores whichever genome a call carries, on its share of a GPU or of the cores."""

    def __init__(self, build: Callable[[], object], threads: int) -> None:
        import torch

        torch.set_num_threads(threads)
        self.hosted = build()

    def call(self, method: str, *arguments: object) -> Any:
        return getattr(self.hosted, method)(*arguments)


class Pool:
    """Each call goes to the actor that has been idle longest."""

    def __init__(self, actors: list[ActorHandle]) -> None:
        self.actors = actors
        self._idle: asyncio.Queue[ActorHandle] = asyncio.Queue()
        for actor in actors:
            self._idle.put_nowait(actor)

    def wait_until_ready(self) -> None:
        try:
            ray.get([actor.__ray_ready__.remote() for actor in self.actors], timeout=READY_SECONDS)
        except GetTimeoutError:
            raise RunError(
                f"The actors were not ready after {READY_SECONDS} s. Is another job using the cluster?"
            ) from None
        except RayError as error:
            raise RunError(f"An actor could not start: {_last_line(error)}") from error

    async def call(self, method: str, *arguments: object) -> Any:
        actor = await self._idle.get()
        try:
            return await actor.call.remote(method, *arguments)
        except RayTaskError as error:
            raise RunError(f"An actor failed in `{method}`: {error.cause!r}") from error
        except RayError as error:
            raise RunError(f"An actor died more than {RESTARTS} times: {_last_line(error)}") from error
        finally:
            self._idle.put_nowait(actor)


@contextmanager
def pool(build: Callable[[], object], count: int, share: Share) -> Iterator[Pool]:
    """Start actors that each host `build()`. They load side by side until `wait_until_ready`."""
    kind = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, max_restarts=RESTARTS, max_task_retries=RESTARTS)
    actors: list[Any] = [kind(Individual).remote(build, share.threads) for _ in range(count)]
    try:
        yield Pool(actors)
    finally:
        for actor in actors:
            ray.kill(actor)


def _last_line(error: Exception) -> str:
    return str(error).strip().splitlines()[-1]
