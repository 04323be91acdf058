"""Fitting a run's rows to `budget.minutes`, by the speed that is measured before the search."""

import asyncio
import math
import time
from collections.abc import Sequence
from contextlib import suppress

from evoray.data.dataset import Row
from evoray.data.roles import Splits
from evoray.engine.forecast import Workload
from evoray.search.candidates import Genome
from evoray.search.outcomes import Evaluator, Unscorable
from evoray.search.trials import FEWEST_ROWS

PROBE_SHARE, PROBE_ROWS = 0.015, 16
"""The measurement ends with the first batch that takes this share of the time, or has this many rows a worker."""
FIXED_SHARE = 0.6
"""The share of the time for the start, one generation, the confirmation and the test. The rest is for more search."""
ENOUGH_ROWS, START_SHARE = 64, 0.7
"""A split keeps this many rows even if that leaves no search, provided that the start and its test fit this share."""


async def minutes_a_row(evaluator: Evaluator, start: Genome, workers: int, minutes: float) -> float:
    """Time ever larger batches on all workers at once, and take the best pace, since the first only warms them up."""

    async def answer(examples: Sequence[Row]) -> None:
        # The start's own scoring reports what is wrong with it.
        with suppress(Unscorable):
            await evaluator.evaluate(start, examples)

    rows = evaluator.examples["validation"]
    size, done, pace = 1, 0, math.inf
    while size <= PROBE_ROWS and (batch := rows[done : done + size * workers]):
        began = time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            for first in range(0, len(batch), size):
                tasks.create_task(answer(batch[first : first + size]))
        taken = (time.monotonic() - began) / 60
        pace = min(pace, taken / len(batch))
        if size > 1 and taken > PROBE_SHARE * minutes:
            break
        size, done = 4 * size, done + len(batch)
    return pace


def within(splits: Splits, work: Workload, rows: float) -> Splits:
    """Smaller splits, where the time that is left suffices for scoring only so many `rows`."""
    start = work.founders * work.fitness_rows + min(2, work.founders) * work.test_rows
    generation = work.fitness_rows * (1 if work.raced_rows else work.offspring)
    whole = start + work.final_rows + (generation + work.test_rows if work.needs_a_generation else 0)
    share = FIXED_SHARE if work.needs_a_generation else START_SHARE

    def cut(name: str, used: int) -> Sequence[Row]:
        size = max(FEWEST_ROWS, used * share * rows / whole, min(ENOUGH_ROWS, used * START_SHARE * rows / start))
        return splits[name][: int(size)] if size < used else splits[name]

    used = {"validation": len(splits["validation"]), "test": work.test_rows}
    used |= {"confirmation": work.final_rows // 2, "lessons": work.lesson_rows}
    return {**splits, **{name: cut(name, count) for name, count in used.items() if name in splits}}
