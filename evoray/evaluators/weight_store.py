"""Where each individual's weights are: in the object store, on disk, or still to be made from its parents'."""

import asyncio
import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from evoray.engine import Context
from evoray.errors import Lost
from evoray.runtime.actors import Pool
from evoray.runtime.store import Stored, store
from evoray.search.candidates import Crashed, Genome, Score
from evoray.storage import weights as disk
from evoray.storage.result import Member
from evoray.weights.merging import Merged
from evoray.weights.problem import ORIGIN, CheckpointSet, Merge, Plan, is_merge, key_of

T = TypeVar("T")
TRIES = 3
FOUNDERS = "stock"
"""The name of the journal's fact that holds the `CheckpointSet`."""


class WeightStore(ABC):
    """Parents are always on disk, so whatever the object store loses can be read or made again.

    A merge has no weights of its own. The actor that scores it makes them from its founders'.
    """

    has_gradient = True
    """Whether gradient steps aim at the objectives themselves. If not, they learn the true answers in their place."""

    def __init__(self, context: Context[Any], actors: Pool) -> None:
        self.path, self.trials, self.actors = context.path, context.trials, actors
        self.founders = CheckpointSet.of(context.journal.fact(FOUNDERS))
        # Steps learn from the train rows, so those cannot tell how far to step.
        self.layers, self.fitness_split = self.founders.layers, "validation" if context.spec.takes_steps else "train"
        self.saved = {each.key for each in self.founders.checkpoints}
        """The keys of the weights that are whole on disk."""
        self._held: dict[str, Stored] = {}
        self.room = math.inf
        """How many more children the budget had room for when the present generation began."""

    @abstractmethod
    async def produce(self, genome: Genome, parents: Sequence[Stored], scored: bool) -> tuple[Score, Stored]:
        """Have an actor make an individual. Its fitness is measured only if it is to be `scored`."""

    @abstractmethod
    async def judge(self, genome: Genome, weights: Stored | Merged, split: str) -> Score: ...

    async def prepare(self, *splits: str) -> None:  # noqa: B027 (most models need nothing)
        """Do whatever the actors need before they score rows of these splits."""

    async def score(self, genome: Genome) -> Score:
        """Make an individual, and give its fitness."""
        if is_merge(genome):
            return await self.examine(genome, self.fitness_split)
        return await self._once(genome, self.fitness_split, lambda: self._make(genome, scored=True))

    async def examine(self, genome: Genome, split: str) -> Score:
        async def compute() -> Score:
            try:
                return await self.judge(genome, await self.weights(genome), split)
            except Crashed as crashed:
                return Score(error=str(crashed))

        return await self._once(genome, split, compute)

    async def save(self, genome: Genome) -> None:
        async def write() -> None:
            layers = await self._made(genome)
            await asyncio.to_thread(disk.write_layers, self.path / disk.path_of(key), layers, self.layers)

        if (key := key_of(genome)) not in self.saved and not is_merge(genome):
            await self.despite_losses(write)
            self.saved.add(key)

    def keep_only(self, keys: Collection[str]) -> None:
        self.saved.intersection_update(keys)
        self._held = {key: layers for key, layers in self._held.items() if key in keys}
        disk.prune(self.path, keys)

    async def weights(self, genome: Genome) -> Stored | Merged:
        return self._merged(genome) if is_merge(genome) else await self._made(genome)

    async def _made(self, genome: Genome) -> Stored:
        key = key_of(genome)
        if key not in self._held and key not in self.saved:
            await self._make(genome, scored=False)
        return self._stored(key)

    async def _make(self, genome: Genome, scored: bool) -> Score:
        parents = list(map(self._stored, Plan.of(genome).parents))
        score, self._held[key_of(genome)] = await self.produce(genome, parents, scored)
        return score

    def _merged(self, genome: Genome) -> Merged:
        founders, rank = list(map(self._stored, Merge.of(genome).parents)), self.founders.rank
        return Merged(Merge.of(genome), founders, self.layers, () if rank else self._stored(ORIGIN), rank)

    def _stored(self, key: str) -> Stored:
        if key not in self._held:
            self._held[key] = store(disk.read_layers(self.path / disk.path_of(key)))
        return self._held[key]

    async def _once(self, genome: Genome, split: str, compute: Callable[[], Awaitable[Score]]) -> Score:
        return await self.trials.once(genome, split, compute=partial(self.despite_losses, compute))

    async def despite_losses(self, work: Callable[[], Awaitable[T]]) -> T:
        for _ in range(TRIES - 1):
            held = self._held
            try:
                return await work()
            except Lost:
                # Of the calls that one loss fails, only the first starts afresh.
                if self._held is held:
                    self._held = {}
        return await work()


def layers_of(run: Path, member: Member, rank: int = 0) -> Iterable[Mapping[str, Any]]:
    """A reported member's layers, from the run folder. `rank` is that of its adapter, if it is one."""
    if member.path:
        return disk.read_layers(run / member.path)
    folders = [run / disk.path_of(key) for key in (ORIGIN, *member.genome["parents"])]
    origin, *founders = map(disk.read_layers, folders)
    return Merged(Merge(**member.genome), founders, disk.count_layers(folders[1]), origin, rank)
