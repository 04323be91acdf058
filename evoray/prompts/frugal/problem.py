"""A prompt's objectives, block by block, in a race against the front."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace

from numpy.random import default_rng

from evoray.data.dataset import Dataset, Row
from evoray.errors import first_of
from evoray.llm.budget import Exhausted
from evoray.prompts.frugal.grading import UNMATCHED, Unscorable
from evoray.prompts.frugal.outcomes import Outcome, columns
from evoray.prompts.frugal.task import objectives_of
from evoray.prompts.instruction import Instruction, text_of
from evoray.search import racing
from evoray.search.evidence import worst
from evoray.search.interfaces import Candidate, Genome, Score, digest
from evoray.spec.prompt import PromptSpec

WAITING_BLOCKS = 128
"""How many may queue for the model. Beyond that, candidates wait their turn."""
LESSON_ROWS = 16
"""Train rows in which a reflection looks for mistakes."""


def block_key(genome: Genome, split: str, block: range) -> str:
    return digest(genome, split, block.start)


class FrugalProblem:
    def __init__(
        self,
        spec: PromptSpec,
        data: Dataset,
        grade: Callable[[Instruction, Sequence[Row]], Awaitable[list[Outcome]]],
        once: Callable[[str, Callable[[], Awaitable[Score]]], Awaitable[Score]],
    ) -> None:
        """`once` keeps a block from being scored twice."""
        self.spec, self.data, self.grade, self.once = spec, data, grade, once
        self.objectives = objectives_of(spec)
        self.names = list(dict.fromkeys((self.objectives[0].name, *spec.measured())))
        self.order = racing.blocks_of(len(data.splits["validation"]))
        self._rivals: list[tuple[racing.Columns, list[Outcome]]] = []
        self.one_by_one = False
        """Near a cap the children finish in turn, or it would stop them all just short of their ends."""
        self._finishing = asyncio.Lock()
        self._turns, self._scoring = asyncio.Semaphore(WAITING_BLOCKS), defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def race_against(self, front: Sequence[Candidate], nearest: Sequence[Candidate], generation: int) -> None:
        """While none meets the constraints, the race is for coming nearer to them than the `nearest`.

        The blocks take turns at coming first, so that no few rows decide every race.
        """
        blocks = racing.blocks_of(len(self.data.splits["validation"]))
        self.order = [blocks[place] for place in default_rng([self.spec.seed, generation]).permutation(len(blocks))]
        rivals, limits = (front or nearest) if self.spec.racing else (), self.spec.limits()
        for values in (each.score.values for each in rivals):
            limits = {name: (min(low, values[name]), max(high, values[name])) for name, (low, high) in limits.items()}
        known = [await self._outcomes(each.genome, "validation", self.order) for each in rivals]
        self._rivals = [(columns(outcomes, self.names), outcomes) for outcomes in known]
        self._rules, self._founding = (self.objectives if front else [], limits), not generation

    async def score(self, genome: Genome) -> Score:
        """Without a race too the first block comes alone, so that a prompt that gets no answers costs little."""
        first, *later = racing.rounds(self.order) if self._rivals else (self.order[:1], self.order[1:])
        seen: list[Outcome] = []
        try:
            seen += await self._outcomes(genome, "validation", first)
            async with self._finishing if self.one_by_one else nullcontext():
                for blocks in filter(None, later):
                    if self._is_hopeless(seen):
                        return Score(rows=len(seen), dropped=True)
                    seen += await self._outcomes(genome, "validation", blocks)
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        except Exhausted:
            if self._founding:
                raise
            return Score(rows=len(seen), dropped=True)
        places = [place for block in self.order for place in block]
        return self._summary([seen[at] for at in sorted(range(len(seen)), key=places.__getitem__)])

    async def test(self, genome: Genome) -> Score:
        try:
            return self._summary(await self._outcomes(genome, "test", racing.blocks_of(len(self.data.splits["test"]))))
        except Unscorable as unscorable:
            return Score(error=str(unscorable))

    async def mistakes(self, genome: Genome, lesson: int) -> list[tuple[Row, Outcome]]:
        """The rows of one of a prompt's blocks of the train split that it did worst on, unless it did them right."""
        rows = self.data.splits["train"]
        blocks = racing.blocks_of(len(rows), LESSON_ROWS)
        block = blocks[(int(digest(genome), 16) + lesson) % len(blocks)]
        outcomes = await self._outcomes(genome, "train", [block])
        marks = list(map(self._mark, outcomes))
        middle = sum(marks) / len(marks)
        wrong = (mark < middle or (mark == middle != 1) for mark in marks)
        return [(rows[place], each) for place, each, bad in zip(block, outcomes, wrong, strict=True) if bad]

    def _mark(self, outcome: Outcome) -> float:
        return outcome.values.get(self.names[0], outcome.values.get("accuracy", 0))

    def _is_hopeless(self, seen: Sequence[Outcome]) -> bool:
        rivals = [racing.Rival(whole, columns(theirs[: len(seen)], self.names)) for whole, theirs in self._rivals]
        return racing.is_hopeless(columns(seen, self.names), rivals, *self._rules)

    def _summary(self, outcomes: Sequence[Outcome]) -> Score:
        table = columns(outcomes, list(dict.fromkeys((*self.names, *outcomes[0].values))))
        unmatched = Counter(each.answer[:80] for each in outcomes if set(each.caveats) & set(UNMATCHED.values()))
        marks = list(map(self._mark, outcomes))
        return Score(
            # Rounded, so that equal scores tie whatever the order of their sums.
            {name: float(f"{column.mean():.12g}") for name, column in table.items()},
            len(outcomes),
            dict(Counter(caveat for each in outcomes for caveat in each.caveats)),
            details={
                "columns": {name: table[name].tolist() for name in self.names if name != "length"},
                "mistakes": [["", place, outcomes[place].answer] for place in worst(marks)],
                "unmatched": dict(unmatched.most_common(3)),
            },
        )

    async def _outcomes(self, genome: Genome, split: str, blocks: Sequence[range]) -> list[Outcome]:
        try:
            async with asyncio.TaskGroup() as tasks:
                scoring = [tasks.create_task(self._block(genome, split, block)) for block in blocks]
        except* Exhausted as group:
            raise first_of(group) from None
        if errors := [task.result().error for task in scoring if task.result().error]:
            raise Unscorable(errors[0])
        return [Outcome(**each) for task in scoring for each in task.result().details["outcomes"]]

    async def _block(self, genome: Genome, split: str, block: range) -> Score:
        instruction, key = Instruction.of(genome), block_key(genome, split, block)

        async def compute() -> Score:
            async with self._turns:
                try:
                    outcomes = await self.grade(instruction, self.data.splits[split][block.start : block.stop])
                except Unscorable as unscorable:
                    return Score(error=str(unscorable))
            length = {"length": len(text_of(instruction, self.data))}
            sized = [vars(replace(each, values={**each.values, **length})) for each in outcomes]
            return Score(rows=len(block), details={"outcomes": sized})

        # Two reflections may want the same block at once.
        async with self._scoring[key] if split == "train" else nullcontext():
            return await self.once(key, compute)
