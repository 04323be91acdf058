"""Where each individual's weights are: in the object store, on disk, or still to be made from its parents'."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from pathlib import Path
from typing import TypeVar

from evoray.errors import Lost
from evoray.runtime.actors import Pool
from evoray.runtime.store import Stored, store
from evoray.search.interfaces import Crashed, Genome, Score
from evoray.storage import weights as disk
from evoray.storage.journal import Journal
from evoray.weights.breeder import Breeder
from evoray.weights.problem import Plan, key_of, score_key

T = TypeVar("T")
TRIES = 3


class WeightStore:
    """Parents are always on disk, so whatever the object store loses can be read or made again."""

    def __init__(self, path: Path, journal: Journal, actors: Pool, layers: int, saved: Collection[str]) -> None:
        self.path, self.journal, self.actors, self.layers = path, journal, actors, layers
        self._saved = set(saved)
        self._held: dict[str, Stored] = {}

    async def score(self, genome: Genome) -> Score:
        """Make an individual, and give its fitness."""
        return await self._once(genome, "train", lambda: self._make(genome, scored=True))

    async def examine(self, genome: Genome, split: str) -> Score:
        async def compute() -> Score:
            try:
                return await self.actors.call(Breeder.score, await self._weights(genome), split)
            except Crashed as crashed:
                return Score(error=str(crashed))

        return await self._once(genome, split, compute)

    async def save(self, genome: Genome) -> None:
        async def write() -> None:
            layers = await self._weights(genome)
            await asyncio.to_thread(disk.write_layers, self.path / disk.path_of(key), layers, self.layers)

        if (key := key_of(genome)) not in self._saved:
            await self._despite_losses(write)
            self._saved.add(key)

    def keep_only(self, keys: Collection[str]) -> None:
        self._saved.intersection_update(keys)
        self._held = {key: layers for key, layers in self._held.items() if key in keys}
        disk.prune(self.path, keys)

    async def _weights(self, genome: Genome) -> Stored:
        key = key_of(genome)
        if key not in self._held and key not in self._saved:
            await self._make(genome, scored=False)
        return self._stored(key)

    async def _make(self, genome: Genome, scored: bool) -> Score:
        plan = Plan(**genome)
        parents = list(map(self._stored, plan.parents))
        score, self._held[key_of(genome)] = await self.actors.produce(self.layers, Breeder.make, plan, parents, scored)
        return score

    def _stored(self, key: str) -> Stored:
        if key not in self._held:
            self._held[key] = store(disk.read_layers(self.path / disk.path_of(key)))
        return self._held[key]

    async def _once(self, genome: Genome, split: str, compute: Callable[[], Awaitable[Score]]) -> Score:
        return await self.journal.once(score_key(genome, split), lambda: self._despite_losses(compute))

    async def _despite_losses(self, work: Callable[[], Awaitable[T]]) -> T:
        for _ in range(TRIES - 1):
            held = self._held
            try:
                return await work()
            except Lost:
                # Of the calls that one loss fails, only the first starts afresh.
                if self._held is held:
                    self._held = {}
        return await work()
