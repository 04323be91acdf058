"""The one record of what was scored on which rows. Racing, the confirmation and the test all go through it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from itertools import chain
from typing import Protocol
from weakref import WeakValueDictionary

from evoray.errors import first_of
from evoray.search.budget import Exhausted, Facts
from evoray.search.candidates import Genome, Score, digest
from evoray.search.outcomes import BLOCK_ROWS, Evaluator, Outcome, Unscorable, score_of

Blocks = Sequence[Sequence[int]]
"""The positions of rows in their split, in the groups in which they are evaluated and recorded."""
WAITING_BLOCKS = 128
"""How many blocks may queue for an evaluator. Beyond that, candidates wait their turn."""
DERIVED_SPLITS = ("lessons", "confirmation")
"""These are cut from other splits, so a position in them does not identify a row."""
TEST_BLOCKS = "test blocks"
FEWEST_ROWS = 4


class Record(Facts, Protocol):
    def score(self, key: str) -> Score | None: ...

    def add_score(self, key: str, score: Score) -> None: ...


def score_key(genome: Genome, *scope: object) -> str:
    """The key of a genome's score on a `scope`, such as a split.

    The model, the server and the code are not in it: they are fixed for a record, and `resume` checks them.
    """
    return digest(genome, *scope)


def blocks_of(rows: int, most: int = BLOCK_ROWS) -> list[range]:
    """Split so many rows into the fewest blocks of about equal size."""
    count = -(-rows // most)
    return [range(rows * place // count, rows * (place + 1) // count) for place in range(count)]


def in_blocks(places: Sequence[int]) -> list[list[int]]:
    return [[places[at] for at in block] for block in blocks_of(len(places))]


class Trials:
    def __init__(self, record: Record) -> None:
        self.record = record
        self.confirmation_rows: int | None = None
        """How many of the confirmation rows are in use, where that is not all."""
        self._turns, self._computing = asyncio.Semaphore(WAITING_BLOCKS), WeakValueDictionary[str, asyncio.Lock]()

    def known(self, genome: Genome, *scope: object) -> Score | None:
        return self.record.score(score_key(genome, *scope))

    async def once(self, genome: Genome, *scope: object, compute: Callable[[], Awaitable[Score]]) -> Score:
        """The recorded score, or else a new one, which is recorded unless it failed.

        A score with unanswered rows is computed again, from the recorded replies and whatever is answered now.
        """
        key = score_key(genome, *scope)
        async with self._computing.setdefault(key, asyncio.Lock()):
            if (recorded := self.record.score(key)) and not recorded.unanswered:
                return recorded
            if not (score := await compute()).error:
                self.record.add_score(key, score)
            return score

    async def score(self, evaluator: Evaluator, genome: Genome, split: str) -> Score:
        try:
            return score_of(await self.outcomes(evaluator, genome, split), evaluator.metrics)
        except Unscorable as unscorable:
            return Score(error=str(unscorable))

    async def outcomes(
        self, evaluator: Evaluator, genome: Genome, split: str, blocks: Blocks | None = None
    ) -> list[Outcome]:
        """The outcomes on these `blocks` of a split, by default on all its rows in use, in the order of the split."""
        blocks = self.blocks(evaluator, split) if blocks is None else blocks
        try:
            async with asyncio.TaskGroup() as tasks:
                scoring = [tasks.create_task(self._block(evaluator, genome, split, block)) for block in blocks]
        except* Exhausted as group:
            raise first_of(group) from None
        if errors := [task.result().error for task in scoring if task.result().error]:
            raise Unscorable(errors[0])
        found = (Outcome(**each) for task in scoring for each in task.result().details["outcomes"])
        by_place = dict(zip(chain(*blocks), found, strict=True))
        return [by_place[place] for place in sorted(by_place)]

    def blocks(self, evaluator: Evaluator, split: str) -> Blocks:
        """The rows of a split that are in use."""
        size, step = len(evaluator.examples[split]), evaluator.block_rows
        if split == "confirmation":
            # Blocks of a fixed size stay the same when a resumed run uses more rows.
            places = list(range(self.confirmation_rows or size))
            return [places[start : start + step] for start in places[::step]]
        return (split == "test" and self.record.fact(TEST_BLOCKS)) or blocks_of(size, step)

    def extend_test(self, evaluator: Evaluator, rows: float) -> int:
        """Let the test cover up to so many more rows, and return how many that is. By default it covers all at once.

        The test rows are in random order, so the first ones are a fair sample.
        """
        blocks, size = self.record.fact(TEST_BLOCKS, []), len(evaluator.examples["test"])
        done = sum(map(len, blocks))
        if (not blocks and rows >= size) or (blocks and rows < FEWEST_ROWS):
            return 0
        places = range(done, int(min(size, done + max(rows, FEWEST_ROWS))))
        self.record.set_fact(TEST_BLOCKS, blocks + in_blocks(places))
        return len(places)

    async def _block(self, evaluator: Evaluator, genome: Genome, split: str, block: Sequence[int]) -> Score:
        examples = [evaluator.examples[split][place] for place in block]

        async def compute() -> Score:
            async with self._turns:
                try:
                    outcomes = await evaluator.evaluate(genome, examples)
                except Unscorable as unscorable:
                    return Score(error=str(unscorable))
            saved = [{name: value for name, value in vars(each).items() if value} for each in outcomes]
            unanswered = [place for place, each in enumerate(outcomes) if each.unanswered]
            return Score(rows=len(block), details={"outcomes": saved}, unanswered=unanswered)

        places = block.start if isinstance(block, range) else list(block)
        return await self.once(genome, split, examples if split in DERIVED_SPLITS else places, compute=compute)
