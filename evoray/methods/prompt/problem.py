"""A prompt's objectives, block by block, in a race against the front."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from numpy.random import default_rng

from evoray.data.dataset import Dataset, Row
from evoray.errors import first_of
from evoray.methods.prompt.answers import Grade
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.task import measured, objectives_of
from evoray.prompts.genome import model_of, prompt_of
from evoray.prompts.grading import Unscorable
from evoray.prompts.outcomes import Outcome, columns, mark, score_of
from evoray.search import racing
from evoray.search.budget import Exhausted
from evoray.search.interfaces import Candidate, Genome, Limits, Objective, Once, Score, digest

WAITING_BLOCKS = 128
"""How many blocks may queue for the model. Beyond that, candidates wait their turn."""
LESSON_ROWS = 16
"""How many train rows a reflection searches for mistakes."""


class PromptProblem:
    def __init__(self, spec: PromptSpec, data: Dataset, grade: Grade, once: Once) -> None:
        self.spec, self.data, self.grade, self.once = spec, data, grade, once
        self.objectives, self.names = objectives_of(spec), measured(spec)
        self.order = racing.blocks_of(len(data.splits["validation"]))
        self._rivals: dict[str | None, list[tuple[racing.Columns, list[Outcome]]]] = {}
        """The scores and the outcomes of each model's front."""
        self._rules: tuple[Sequence[Objective], Limits] = ([], {})
        self._founding = self._in_turn = False
        self._finishing = asyncio.Lock()
        self._turns, self._scoring = asyncio.Semaphore(WAITING_BLOCKS), defaultdict[str, asyncio.Lock](asyncio.Lock)

    async def race_against(
        self, front: Sequence[Candidate], nearest: Sequence[Candidate], generation: int, in_turn: bool
    ) -> None:
        """While none meets the constraints, the race is for coming nearer to them than the `nearest`.

        The blocks take turns at coming first, so that no few rows decide every race. Near a cap the children
        finish `in_turn`, or it would stop them all just short of their ends.
        """
        blocks = racing.blocks_of(len(self.data.splits["validation"]))
        self.order = [blocks[place] for place in default_rng([self.spec.seed, generation]).permutation(len(blocks))]
        rivals, limits = (front or nearest) if self.spec.racing else (), self.spec.limits()
        for values in (each.score.values for each in rivals):
            limits = {name: (min(low, values[name]), max(high, values[name])) for name, (low, high) in limits.items()}
        self._rivals = {}
        for rival in rivals:
            # Its unanswered rows are asked again after a resume, which a cap or a new fault may prevent.
            with suppress(Unscorable, Exhausted):
                outcomes = await self._outcomes(rival.genome, "validation", self.order)
                self._rivals.setdefault(model_of(rival.genome), []).append((columns(outcomes, self.names), outcomes))
        self._rules, self._founding, self._in_turn = (self.objectives if front else [], limits), not generation, in_turn

    async def score(self, genome: Genome) -> Score:
        """Score the first block alone even without a race, so that a prompt that gets no answers costs little."""
        known = self._rivals.get(model_of(genome), [])
        first, *later = racing.rounds(self.order) if known else (self.order[:1], self.order[1:])
        seen: list[Outcome] = []
        try:
            seen += await self._outcomes(genome, "validation", first)
            async with self._finishing if self._in_turn else nullcontext():
                for blocks in filter(None, later):
                    if self._is_hopeless(seen, known):
                        return Score(rows=len(seen), dropped=True)
                    seen += await self._outcomes(genome, "validation", blocks)
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        except Exhausted:
            if self._founding:
                raise
            return Score(rows=len(seen), dropped=True)
        places = [place for block in self.order for place in block]
        return score_of([seen[at] for at in sorted(range(len(seen)), key=places.__getitem__)], self.names)

    async def on_split(self, genome: Genome, split: str) -> Score:
        """The score on all rows of a split, with no race."""
        try:
            return score_of(await self.outcomes_on(genome, split), self.names)
        except Unscorable as unscorable:
            return Score(error=str(unscorable))

    async def outcomes_on(self, genome: Genome, split: str) -> list[Outcome]:
        return await self._outcomes(genome, split, racing.blocks_of(len(self.data.splits[split])))

    async def first_outcomes(self, genome: Genome) -> list[Outcome]:
        return await self._outcomes(genome, "validation", self.order[:1])

    async def mistakes(self, genome: Genome, lesson: int) -> list[tuple[Row, Outcome]]:
        """Score a prompt on a block of train rows, and return those below its mean, or all if all are equally wrong.

        JSON that a program could not read is a mistake whatever its score.
        """
        rows = self.data.splits["lessons"]
        blocks = racing.blocks_of(len(rows), LESSON_ROWS)
        block = blocks[(int(digest(genome), 16) + lesson) % len(blocks)]
        outcomes = zip(block, await self._outcomes(genome, "lessons", [block]), strict=True)
        answered = [(rows[place], each) for place, each in outcomes if not each.unanswered]
        marks = [mark(each, self.names[0]) for _, each in answered]
        middle = sum(marks) / len(marks)
        are_wrong = (value < middle or value == middle != 1 for value in marks)
        return [
            pair
            for pair, wrong in zip(answered, are_wrong, strict=True)
            if wrong or pair[1].values.get("validity") == 0
        ]

    def _is_hopeless(self, seen: Sequence[Outcome], known: Sequence[tuple[racing.Columns, list[Outcome]]]) -> bool:
        rivals = [racing.Rival(whole, columns(theirs[: len(seen)], self.names)) for whole, theirs in known]
        return racing.is_hopeless(columns(seen, self.names), rivals, *self._rules)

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
        key = digest(genome, split, block.start)

        async def compute() -> Score:
            async with self._turns:
                try:
                    outcomes = await self.grade(genome, self.data.splits[split][block.start : block.stop])
                except Unscorable as unscorable:
                    return Score(error=str(unscorable))
            length = {"length": len(prompt_of(genome).text(self.data))}
            sized = [vars(replace(each, values={**each.values, **length})) for each in outcomes]
            unanswered = [place for place, each in enumerate(outcomes) if each.unanswered]
            return Score(rows=len(block), details={"outcomes": sized}, unanswered=unanswered)

        # Two reflections may want the same block at once.
        async with self._scoring[key] if split == "lessons" else nullcontext():
            return await self.once(key, compute)
