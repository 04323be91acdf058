"""A candidate's rows in parts that several actors can score at once."""

import asyncio
import math
from collections.abc import Callable, Coroutine, Sequence
from itertools import chain

import numpy as np

from evoray.data.dataset import Row
from evoray.endpoints.chat import Reply

Replies = tuple[list[Reply], int]
"""A reply for each row, and how many of the rows were shortened to fit."""
PART_CHARACTERS = 8192
"""A part's rows have about 2,000 tokens. With fewer, the call and the reading of the instruction would weigh much."""
FEWEST_ROWS = 16
"""The smallest average number of rows in a part, so that long rows still share batches."""


def parts_of(sizes: Sequence[int]) -> list[list[int]]:
    """The places of rows with so many characters, in parts of like size. Rows of like length need little padding.

    The parts do not depend on the number of actors, and so neither does the rounding of any score.
    """
    count = max(1, min(math.ceil(sum(sizes) / PART_CHARACTERS), len(sizes) // FEWEST_ROWS))
    order = np.argsort(sizes, kind="stable")
    ends = np.searchsorted(np.cumsum(np.sort(sizes)), np.arange(1, count) * sum(sizes) / count, side="right")
    return [part.tolist() for part in np.split(order, ends) if len(part)]


async def in_parts(
    answer: Callable[[int, list[Row]], Coroutine[None, None, Replies]],
    rows: Sequence[Row],
    inputs: Sequence[str],
    instruction: str,
) -> Replies:
    """The replies in the order of `rows`. `answer` gets the characters of all the prompts, and one part's rows.

    So a candidate's parts wait side by side, and it is finished and recorded before the next has got far.
    """
    parts = parts_of(sizes := [sum(len(row[column]) for column in inputs) for row in rows])
    size = sum(sizes) + len(instruction) * len(rows)
    async with asyncio.TaskGroup() as tasks:
        asked = [tasks.create_task(answer(size, [rows[place] for place in part])) for part in parts]
    replies = dict(zip(chain(*parts), chain(*(task.result()[0] for task in asked)), strict=True))
    return [replies[place] for place in range(len(rows))], sum(task.result()[1] for task in asked)
