"""The children that are being evaluated. A generation need not wait for a slow one, which then joins a later one."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evoray.evaluators.function import Function
from evoray.search.candidates import Candidate, Genome, Score, digest

SLOW_SECONDS, STALLED_SECONDS = 0.25, 2.0
"""Evaluations are waited for, which keeps a run repeatable, unless their mean or a pause is longer than this."""
LOOK_SECONDS = 0.02
Evaluate = Callable[[Genome, str, Sequence[str]], Awaitable[Score]]
"""From a child's genome, its parent's id and the examples of its screening to its score."""


class Flight:
    def __init__(self, evaluate: Evaluate, function: Function) -> None:
        self.evaluate, self.function = evaluate, function
        self.children: list[tuple[Candidate, Sequence[str]]] = []
        self._tasks: dict[str, asyncio.Future[Score]] = {}

    def start(self, genome: Genome, parent: str, shown: Sequence[str]) -> "asyncio.Future[Score]":
        if (key := digest(genome, parent, shown)) not in self._tasks:
            self._tasks[key] = asyncio.ensure_future(self.evaluate(genome, parent, shown))
        return self._tasks[key]

    def shortfall(self, actors: int, writing_seconds: float) -> float:
        """How many more evaluations it takes to keep the actors busy until the operator has written more children."""
        function = self.function
        mean = function.seconds / max(1, function.finished)
        is_slow = mean > SLOW_SECONDS or time.monotonic() - function.last_finish > STALLED_SECONDS
        return actors * (1 + writing_seconds / max(mean, SLOW_SECONDS)) - function.unfinished if is_slow else 0

    async def arrivals(self, number: int, may_go_on: Callable[[], bool]) -> list[Candidate]:
        """The children that have their scores when all have, or when the search `may_go_on`, as this generation's."""
        tasks = [self.start(child.genome, child.parents[0], shown) for child, shown in self.children]
        while tasks and (await asyncio.wait(tasks, timeout=LOOK_SECONDS, return_when=asyncio.FIRST_EXCEPTION))[1]:
            if any(task.done() and task.exception() for task in tasks) or may_go_on():
                break
        done = [
            replace(child, score=task.result())
            for (child, _), task in zip(self.children, tasks, strict=True)
            if task.done()
        ]
        self.children = [each for each, task in zip(self.children, tasks, strict=True) if not task.done()]
        self._tasks = {key: task for key, task in self._tasks.items() if not task.done()}
        return [replace(child, id=f"g{number}-{place}", generation=number) for place, child in enumerate(done)]

    def saved(self) -> list[dict[str, Any]]:
        """The unfinished children as JSON, so that a resumed run does not pay for them again."""
        fields = ("operator", "parents", "genome", "reason")
        return [{name: getattr(child, name) for name in fields} | {"shown": shown} for child, shown in self.children]

    def restore(self, saved: Sequence[Mapping[str, Any]]) -> None:
        for each in saved:
            child = Candidate("", 0, each["operator"], tuple(each["parents"]), each["genome"], Score(), each["reason"])
            self.children.append((child, each["shown"]))
