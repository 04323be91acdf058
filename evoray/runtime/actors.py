"""Actors that host plain objects for the whole run, and hold nothing that a restart would lose."""

import asyncio
import inspect
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from operator import methodcaller
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import GetTimeoutError, RayActorError, RayError, RayTaskError

from evoray.errors import InputError, RunError
from evoray.runtime.placement import Share
from evoray.runtime.store import Lost, Stored

READY_SECONDS = 900
RESTARTS = 3
USER_CODE_BYTES = 0.3 * 2**30
"""A guess, since evoray cannot know what the user's code loads. `actors` overrides what follows from it."""


class Individual:
    """Scores whichever genome a call carries, on its share of a GPU or of the cores.

    Each call also carries references to the steps that set the actor up, so that a restarted one can take them again.
    They come inside a list, where Ray does not fetch them. The first builds what it hosts, and the others act on that.
    """

    def __init__(self, threads: int) -> None:
        # Huge pages, or large tensors spend longer on page faults than on arithmetic.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        import torch

        torch.set_num_threads(threads)
        self.hosted: object = None
        self.steps_taken = 0

    def load(self, steps: list[ray.ObjectRef]) -> None:
        for step in steps[self.steps_taken :]:
            if self.steps_taken:
                ray.get(step)(self.hosted)
            else:
                self.hosted = ray.get(step)()
            self.steps_taken += 1

    def call(self, steps: list[ray.ObjectRef], method: str, *arguments: object) -> Any:
        self.load(steps)
        return getattr(self.hosted, method)(*arguments)


class Pool:
    """Actors that each host `build()`. A call goes to the one that has been idle longest."""

    def __init__(self, build: Callable[[], object], count: int, share: Share) -> None:
        kind = ray.remote(num_cpus=share.cpus, num_gpus=share.gpus, max_restarts=RESTARTS, max_task_retries=RESTARTS)
        self.actors: list[Any] = [kind(Individual).remote(share.threads) for _ in range(count)]
        self._steps: list[ray.ObjectRef] = [ray.put(build)]
        self._loading = [actor.load.remote(self._steps) for actor in self.actors]
        self._idle: asyncio.Queue[Any] = asyncio.Queue()
        for actor in self.actors:
            self._idle.put_nowait(actor)

    def wait_until_ready(self) -> None:
        with _explained():
            ray.get(self._loading, timeout=READY_SECONDS)

    def tell_all(self, method: str, *arguments: object) -> None:
        """Each actor makes this call before its next one, and again after a restart."""
        self._steps = [*self._steps, ray.put(methodcaller(method, *arguments))]

    async def call(self, method: str, *arguments: object) -> Any:
        async with self._turn() as actor:
            return await actor.call.remote(self._steps, method, *arguments)

    async def produce(self, count: int, method: str, *arguments: object) -> tuple[Any, Stored]:
        """The first value that the method returns, and `count` more that stay in the object store.

        As results of a call they belong to the driver, and outlive the actor. Ray may not repeat the call itself:
        it would keep every individual's ancestry, and replay all of that for one lost value.
        """
        async with self._turn() as actor:
            call, retries = actor.call.options(num_returns=1 + count, max_task_retries=0), RESTARTS
            while True:
                first, *rest = call.remote(self._steps, method, *arguments)
                try:
                    return await first, Stored(rest)
                except RayActorError:
                    if (retries := retries - 1) < 0:
                        raise
                    await actor.load.remote(self._steps)

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[Any]:
        actor = await self._idle.get()
        try:
            with _explained():
                yield actor
        finally:
            self._idle.put_nowait(actor)


def carry_code(functions: Iterable[Callable[..., object]]) -> None:
    """Send the user's own functions to the actors as code, since those may not have their files."""
    functions = list(functions)
    for module in filter(None, (inspect.getmodule(getattr(function, "func", function)) for function in functions)):
        standard = module.__name__.partition(".")[0] in sys.stdlib_module_names
        if not standard and "site-packages" not in getattr(module, "__file__", "site-packages"):
            cloudpickle.register_pickle_by_value(module)
    try:
        cloudpickle.dumps(functions)
    except Exception as error:
        raise InputError(
            f"Your code cannot be sent to the actors: {error}\n"
            "It uses an object such as a client, a lock or an open file. Make that inside the function."
        ) from error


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
        if isinstance(error.cause, Lost):
            raise Lost(*error.cause.args) from error
        raise RunError(f"An actor failed with {type(error.cause).__name__}: {error.cause}") from error
    except GetTimeoutError:
        raise RunError(f"The actors were not ready after {READY_SECONDS} s. Is the cluster busy?") from None
    except RayError as error:
        raise RunError(f"An actor died and could not be replaced: {str(error).strip().splitlines()[-1]}") from error
