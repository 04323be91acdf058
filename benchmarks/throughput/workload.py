"""What the workloads have in common, and the two places where evoray's evaluator runs."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch

import evoray
from evoray.data.dataset import Dataset
from evoray.engine.lifecycle import resolve
from evoray.engine.specs import definition_of, read_spec
from evoray.report.progress import Progress
from evoray.search.loop import Search
from evoray.spec.common import Spec

BATCH = 32
"""Rows in a batch of the plain way."""
Outcome = dict[str, Any]
"""`scores` has a list of numbers for each candidate, and `answers`, if there, its answer to each row."""
Work = Callable[[], Outcome]


@dataclass(frozen=True)
class Setting:
    data: Path
    """Has the folder sst2."""
    models: Path | None
    """Has stand-ins under the names of the real models."""
    scratch: Path
    precision: str
    scale: float
    """Multiplies the rows."""
    candidates: int | None
    actors: int | str
    llama: Path | None = None
    """Has bin/llama-server, and each model as NAME-bf16.gguf and NAME-q8_0.gguf."""

    def model(self, name: str) -> str:
        return str(self.models / name) if self.models else name

    def rows(self, count: int) -> int:
        return max(4, round(count * self.scale))

    def resolved(self, recipe: str, overrides: dict[str, Any]) -> tuple[Spec, dict[str, Dataset]]:
        own = {"precision": self.precision, "actors": self.actors}
        return resolve(read_spec(recipe, own | overrides), Progress(quiet=True))


class InProcess:
    """Answers as a pool of one actor does."""

    def __init__(self, build: Callable[[], object]) -> None:
        self.actors = [build()]

    async def call(self, method: Callable[..., Any], *arguments: object) -> Any:
        return method(self.actors[0], *arguments)

    async def call_of_size(self, size: float, method: Callable[..., Any], *arguments: object) -> Any:
        return await self.call(method, *arguments)

    async def produce(self, count: int, method: Callable[..., Any], *arguments: object) -> tuple[Any, list[Any]]:
        first, *rest = await self.call(method, *arguments)
        return first, rest

    def wait_until_ready(self) -> None:
        """It is."""


class Host:
    """This process."""

    def pool(self, build: Callable[[], object]) -> Any:
        return InProcess(build)

    def store(self, values: Iterable[object]) -> Sequence[object]:
        return list(values)


class OnRay(Host):
    """Actors, placed as in a run of `spec`."""

    def __init__(self, spec: Spec, stack: ExitStack) -> None:
        from evoray.engine.allocation import placed
        from evoray.engine.memory_estimate import demand_of

        self.settings, self.stack = spec.ray, stack
        demand = demand_of(spec, definition_of(spec.method).hosting.memory(spec))
        self.placement = stack.enter_context(placed(demand, spec.ray, Progress().say))

    def pool(self, build: Callable[[], object]) -> Any:
        from evoray.runtime.actors import pool

        count, share = self.placement.actors, self.placement.individual
        return self.stack.enter_context(pool(build, count, share, self.settings, Progress().say))

    def store(self, values: Iterable[object]) -> Sequence[object]:
        from evoray.runtime.store import store

        return store(values)


class Workload(ABC):
    title: str
    size: str
    spec: Spec
    peers: tuple[str, ...]
    raced: Callable[[ExitStack], Work] | None = None
    """Like `ours`, for a generation as a search scores it, where that is not in full. It may return its `seconds`."""
    warm_up: Callable[[], object] = object
    """What `ours` or `plain` leaves to be run once beforehand. It counts neither as start-up nor as work."""

    @abstractmethod
    def prepare(self) -> None:
        """Download and make what all ways read."""

    @abstractmethod
    def ours(self, host: Host) -> Work:
        """Load the models, and return what is timed."""

    @abstractmethod
    def plain(self, tuned: Outcome) -> Work:
        """The same, for the candidates that the tuned way had."""

    @abstractmethod
    def peer(self, name: str, precision: str, tuned: Outcome, stack: ExitStack) -> Work:
        """The same in another engine."""

    @abstractmethod
    def reference(self, fast: Outcome, plain: Outcome) -> list[list[float]]:
        """What the fast scores should be, computed plainly in fp32."""

    @abstractmethod
    def flops(self, fast: Outcome) -> float:
        """Of the products with weights, without padding, and with what prompts have in common counted once."""


def timed_run(recipe: str, keys: dict[str, Any]) -> Outcome:
    """A real run's children, and the seconds for making, scoring and selecting them. The founders do not count."""
    children, seconds, breed = [], [], Search._next

    async def timed(search: Search, number: int, *rest: object) -> object:
        began, generation = time.time(), await breed(search, number, *rest)
        if number:
            seconds.append(time.time() - began)
            children.extend([] for _ in generation.children)
        return generation

    with TemporaryDirectory() as out, patch.object(Search, "_next", timed):
        evoray.run(recipe, keys, out=out, quiet=True)
    return {"scores": children, "seconds": sum(seconds), "generations": seconds}


def in_batches(items: Sequence[Any]) -> Iterator[Sequence[Any]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


def flops_a_token(module: torch.nn.Module) -> int:
    return sum(2 * each.weight.numel() for each in module.modules() if isinstance(each, torch.nn.Linear))


def distinct_tokens(prompts: Iterable[Sequence[int]]) -> int:
    """How many a decoder has to read, if it reads each common beginning once."""
    return len({hash(tuple(tokens[: end + 1])) for tokens in prompts for end in range(len(tokens))})
