"""The tensors of a run's systems on disk: what is computed for each row, and what is fitted on them."""

import asyncio
import shutil
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from evoray.engine import Context
from evoray.search.candidates import Score, digest
from evoray.storage.files import write_files
from evoray.systems.features import Tensors

FITTED, COMPUTED = "system", "states"
"""The folders for heads, which exports need, and for rows' vectors, which only save time."""
BLOCK_ROWS = 128
TIMES = "seconds and rows"
Compute = Callable[[list[Any]], Awaitable[tuple[Tensors, float]]]
"""From rows to tensors with an entry for each, and the seconds that an actor took for them."""


def path_of(run: Path, name: str) -> Path:
    return run / FITTED / f"{name}.safetensors"


def name_of(kind: str, *identity: object) -> str:
    return f"{kind}-{digest(*identity)[:16]}"


class Store:
    def __init__(self, context: Context[Any]) -> None:
        self.context, self.folder = context, context.journal.path.parent / COMPUTED
        self._locks = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._fitted: dict[str, Tensors] = {}
        self._rows: dict[str, dict[bytes, Tensors]] = {}

    async def fitted(self, name: str, fit: Callable[[], Awaitable[Tensors]]) -> Tensors:
        """The tensors that are saved under this name. If there are none, they are fitted and saved."""
        async with self._locks[name]:
            if not (path := path_of(self.context.path, name)).exists():
                write_files(path.parent, {path.name: save(dict(await fit()))})
        return self.saved(name)

    def saved(self, name: str) -> Tensors:
        if name not in self._fitted:
            self._fitted[name] = load_file(path_of(self.context.path, name))
        return self._fitted[name]

    async def for_rows(self, name: str, rows: Sequence[Any], compute: Compute, are_calls: bool = False) -> Tensors:
        """The tensors of each row, of which only the missing ones are computed, in blocks side by side."""
        keys = [bytes.fromhex(digest(row)) for row in rows]
        async with self._locks[name]:
            if name not in self._rows:
                self._rows[name] = {}
                for path in sorted((self.folder / name).glob("*.safetensors")):
                    self._remember(name, load_file(path))
            missing = list(
                {key: row for key, row in zip(keys, rows, strict=True) if key not in self._rows[name]}.items()
            )
            async with asyncio.TaskGroup() as tasks:
                for start in range(0, len(missing), BLOCK_ROWS):
                    tasks.create_task(
                        self._compute(name, dict(missing[start : start + BLOCK_ROWS]), compute, are_calls)
                    )
            found = [self._rows[name][key] for key in keys]
        return {part: np.stack([each[part] for each in found]) for part in found[0]}

    def keep_only(self, kind: str, names: Collection[str]) -> None:
        """Delete the rows' tensors of one kind, except under these names."""
        for path in self.folder.glob(f"{kind}-*"):
            if path.name not in names:
                shutil.rmtree(path)
                self._rows.pop(path.name, None)

    def add_time(self, clock: str, seconds: float, rows: int) -> None:
        before = (times := self.context.journal.fact(TIMES, {})).get(clock, [0, 0])
        self.context.journal.set_fact(TIMES, times | {clock: [before[0] + seconds, before[1] + rows]})

    def seconds_a_row(self, clocks: Collection[str]) -> float:
        """The measured time of a row that needs the work of all these clocks."""
        times = self.context.journal.fact(TIMES, {})
        return sum(times[clock][0] / times[clock][1] for clock in clocks if clock in times)

    async def _compute(self, name: str, block: dict[bytes, Any], compute: Compute, are_calls: bool) -> None:
        tensors, seconds = await compute(list(block.values()))
        keys: NDArray[np.uint8] = np.array([list(key) for key in block], dtype=np.uint8)
        write_files(
            self.folder / name, {f"{next(iter(block)).hex()[:16]}.safetensors": save({**tensors, "keys": keys})}
        )
        self._remember(name, {**tensors, "keys": keys})
        self.add_time(name, seconds, len(block))
        if are_calls:
            await self.context.trials.once({}, name, keys[0].tolist(), compute=partial(_counted, len(block)))

    def _remember(self, name: str, block: Tensors) -> None:
        for place, key in enumerate(block["keys"]):
            self._rows[name][key.tobytes()] = {part: each[place] for part, each in block.items() if part != "keys"}


async def _counted(rows: int) -> Score:
    """The forecast of a run's time goes by the rows that its record has scores for."""
    return Score(rows=rows)
