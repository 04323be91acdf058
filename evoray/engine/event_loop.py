"""An event loop in a thread of its own, so that a run also works from a notebook, whose own loop is running."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from evoray.errors import first_of

T = TypeVar("T")


class EventLoop:
    def __enter__(self) -> Self:
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        return self

    def __exit__(self, *error: object) -> None:
        self._thread.submit(self._runner.close).result()
        self._thread.shutdown()

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Wait for the work. An interrupt cancels it, and is raised once it has stopped."""
        loop = self._runner.get_loop()
        task = loop.create_task(work)
        try:
            return self._thread.submit(loop.run_until_complete, task).result()
        except BaseExceptionGroup as group:
            raise first_of(group) from first_of(group).__cause__
        finally:
            loop.call_soon_threadsafe(task.cancel)
            self._thread.submit(lambda: None).result()
