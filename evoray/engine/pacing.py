"""Fitting a run's rows to `budget.minutes`, by the speed that is measured before the search."""

import asyncio
import math
import time
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Any

from evoray.data.dataset import Dataset, Row
from evoray.engine.forecast import Workload

PROBE_SHARE, PROBE_ROWS = 0.015, 16
"""The measurement ends with the first batch that takes this share of the time, or has this many rows a worker."""
FIXED_SHARE = 0.6
"""The share of the time for the start, one generation, the confirmation and the test. The rest is for more search."""
ENOUGH_ROWS, START_SHARE = 64, 0.7
"""A split keeps this many rows even if that leaves no search, provided that the start and its test fit this share."""
FEWEST_ROWS = 4


@dataclass(frozen=True)
class Probe:
    data: Dataset
    """The rows as the search uses them, with `lessons` and `confirmation`."""
    answer: Callable[[Sequence[Row]], Coroutine[Any, Any, object]]
    """Has the start answer some rows."""
    workers: int
    """How many such calls run at once."""


async def minutes_a_row(probe: Probe, minutes: float) -> float:
    """Time ever larger batches on all workers at once, and take the best pace, since the first only warms them up."""
    rows, workers = probe.data.splits["validation"], probe.workers
    size, done, pace = 1, 0, math.inf
    while size <= PROBE_ROWS and (batch := rows[done : done + size * workers]):
        began = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            for start in range(0, len(batch), size):
                tasks.create_task(probe.answer(batch[start : start + size]))
        taken = (time.monotonic() - began) / 60
        pace = min(pace, taken / len(batch))
        if size > 1 and taken > PROBE_SHARE * minutes:
            break
        size, done = 4 * size, done + len(batch)
    return pace


def within(data: Dataset, work: Workload, rows: float) -> Dataset:
    """The data with smaller splits, where the time that is left suffices for scoring only so many `rows`."""
    start = work.founders * work.fitness_rows + min(2, work.founders) * work.test_rows
    generation = work.fitness_rows * (1 if work.raced_rows else work.offspring)
    whole = start + generation + work.final_rows + work.test_rows

    def cut(name: str, used: int) -> Sequence[Row]:
        size = max(FEWEST_ROWS, used * FIXED_SHARE * rows / whole, min(ENOUGH_ROWS, used * START_SHARE * rows / start))
        return data.splits[name][: int(size)] if size < used else data.splits[name]

    validation = len(data.splits["validation"])
    used = {"validation": validation, "test": work.test_rows, "confirmation": work.final_rows // 2}
    # Any rows of a full score beyond those of validation are the lessons that offsets are fitted on.
    used["lessons"] = work.fitness_rows - validation
    return replace(data, splits={**data.splits, **{name: cut(name, count) for name, count in used.items()}})
