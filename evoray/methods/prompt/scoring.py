"""A prompt's outcomes on blocks of rows, each of which is paid for once, and the offsets that calibrate it."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from evoray.data.dataset import SPLITS, Dataset, Row
from evoray.errors import first_of
from evoray.methods.prompt.answers import Grading
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.task import measured
from evoray.prompts.forms import Forms
from evoray.prompts.genome import prompt_of
from evoray.prompts.grading import Unscorable
from evoray.prompts.likelihoods import Table, calibration_rows, label_shares, offsets
from evoray.prompts.outcomes import Outcome, mark, score_of
from evoray.search.budget import Exhausted
from evoray.search.interfaces import Candidate, Genome, Once, Score, digest
from evoray.search.racing import blocks_of

Blocks = Sequence[Sequence[int]]
"""The places of rows in their split, in the groups in which they are asked and recorded."""
Bias = Mapping[str, float]

WAITING_BLOCKS = 128
"""How many blocks may queue for the model. Beyond that, candidates wait their turn."""
LESSON_ROWS = 16
"""How many train rows a reflection searches for mistakes."""


def in_blocks(places: Sequence[int]) -> list[list[int]]:
    return [[places[at] for at in block] for block in blocks_of(len(places))]


class Scorer:
    def __init__(self, spec: PromptSpec, data: Dataset, grading: Grading, forms: Forms, once: Once) -> None:
        self.spec, self.data, self.grading, self.once, self.names = spec, data, grading, once, measured(spec)
        self._turns, self._asking = asyncio.Semaphore(WAITING_BLOCKS), defaultdict[str, asyncio.Lock](asyncio.Lock)
        self.forms = forms

    async def score(
        self, genome: Genome, split: str, blocks: Blocks | None = None, known: Score | None = None
    ) -> Score:
        """The true score on a split or on `blocks` of it. The offsets of a `known` score are not fitted again."""
        try:
            bias = await self.bias(genome, known)
            score = score_of(await self.outcomes(genome, split, blocks, bias), self.names)
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        own = {"label_bias": bias, "calibrated_for": self._model(genome)} if bias else {}
        return replace(score, details={**score.details, **own, **({"blocks": blocks} if blocks else {})})

    async def on_validation(self, member: Candidate, calibrated: bool = True) -> list[Outcome]:
        """The outcomes of a member that has been scored in full, from the blocks in which that was done."""
        bias = await self.bias(member.genome, member.score) if calibrated else None
        return await self.outcomes(member.genome, "validation", member.score.details.get("blocks"), bias)

    async def outcomes(
        self, genome: Genome, split: str, blocks: Blocks | None = None, bias: Bias | None = None
    ) -> list[Outcome]:
        """The outcomes on all rows of a split or on these `blocks`, in the order of the split."""
        blocks = blocks_of(len(self.data.splits[split])) if blocks is None else blocks
        try:
            async with asyncio.TaskGroup() as tasks:
                scoring = [tasks.create_task(self._block(genome, split, block)) for block in blocks]
        except* Exhausted as group:
            raise first_of(group) from None
        if errors := [task.result().error for task in scoring if task.result().error]:
            raise Unscorable(errors[0])
        found = (Outcome(**each) for task in scoring for each in task.result().details["outcomes"])
        by_place = dict(sorted(zip((place for block in blocks for place in block), found, strict=True)))
        rows = [self.data.splits[split][place] for place in by_place]
        outcomes = self.forms.with_validity(list(by_place.values()), rows)
        return await self.grading.with_bias(genome, outcomes, rows, bias) if bias else outcomes

    async def bias(self, genome: Genome, known: Score | None = None) -> Bias | None:
        """The offset of each label, fitted on train rows, or None for a prompt that is not calibrated."""
        if not (self.spec.calibrate and genome.get("calibrated")):
            return None
        if known and known.details.get("calibrated_for") == self._model(genome):
            return known.details["label_bias"]
        outcomes = await self.outcomes(genome, "lessons", in_blocks(calibration_rows(self.data)))
        if not (usable := [each for each in outcomes if each.logprobs]):
            raise Unscorable("no train row got the log-probabilities of the labels")
        truths = [self.data.labels.index(each.labels[0]) for each in usable]
        fitted = offsets(np.array([each.logprobs for each in usable]), truths, label_shares(self.data))
        return dict(zip(self.data.labels, fitted.round(3).tolist(), strict=True))

    async def first_outcomes(self, genome: Genome) -> list[Outcome]:
        return await self.outcomes(genome, "validation", blocks_of(len(self.data.splits["validation"]))[:1])

    async def mistakes(self, genome: Genome, lesson: int) -> list[tuple[Row, Outcome]]:
        """Score a prompt on a block of train rows, and return those below its mean, or all if all are equally wrong.

        JSON that a program could not read is a mistake whatever its score.
        """
        rows = self.data.splits["lessons"]
        blocks = blocks_of(len(rows), LESSON_ROWS)
        block = blocks[(int(digest(genome), 16) + lesson) % len(blocks)]
        outcomes = zip(block, await self.outcomes(genome, "lessons", [block], await self.bias(genome)), strict=True)
        answered = [(rows[place], each) for place, each in outcomes if not each.unanswered]
        marks = [mark(each, self.names[0]) for _, each in answered]
        middle = sum(marks) / len(marks)
        are_wrong = (value < middle or value == middle != 1 for value in marks)
        return [
            pair
            for pair, wrong in zip(answered, are_wrong, strict=True)
            if wrong or (self.spec.match == "json" and pair[1].values.get("validity") == 0)
        ]

    async def gain(self, genome: Genome, wrong: Sequence[tuple[Row, Outcome]]) -> float:
        """How much more a child scores in all on train rows that its parent got wrong."""
        places = {self.data.splits["lessons"].index(row): outcome for row, outcome in wrong}
        outcomes = await self.outcomes(genome, "lessons", [sorted(places)])
        pairs = zip(outcomes, (places[place] for place in sorted(places)), strict=True)
        return sum(mark(new, self.names[0]) - mark(old, self.names[0]) for new, old in pairs if not new.unanswered)

    async def word_table(self, genome: Genome, words: Sequence[str]) -> tuple[Table, list[int]]:
        """The words' log-probabilities on the train rows that calibration uses, and the number of each row's label."""
        prompt = {name: each for name, each in genome.items() if name not in ("calibrated", "words")}
        rows = [self.data.splits["lessons"][place] for place in calibration_rows(self.data)]
        key = digest(prompt, words, rows)

        async def compute() -> Score:
            return Score(rows=len(rows), details={"logprobs": await self.grading.logprobs(prompt, rows, words)})

        async with self._asking[key]:
            found = (await self.once(key, compute)).details["logprobs"]
        truths = [self.data.labels.index(row[self.data.target]) for row, each in zip(rows, found, strict=True) if each]
        return np.array([[each[word] for word in words] for each in found if each]), truths

    def _model(self, genome: Genome) -> str:
        return self.spec.roles()[self.spec.role_of(genome)].name

    async def _block(self, genome: Genome, split: str, block: Sequence[int]) -> Score:
        """Offsets change no call, so a prompt shares its blocks with its calibrated self."""
        genome = {name: each for name, each in genome.items() if name != "calibrated"}
        rows = [self.data.splits[split][place] for place in block]
        places = block.start if isinstance(block, range) else list(block)
        # The journal has the rows of validation and test. The other splits are derived, so their keys name the rows.
        key = digest(genome, split, places if split in SPLITS else rows)

        async def compute() -> Score:
            async with self._turns:
                try:
                    outcomes = await self.grading.grade(genome, rows)
                except Unscorable as unscorable:
                    return Score(error=str(unscorable))
            length = {"length": len(prompt_of(genome).text(self.data))}
            sized = [vars(replace(each, values={**each.values, **length})) for each in outcomes]
            unanswered = [place for place, each in enumerate(outcomes) if each.unanswered]
            return Score(rows=len(block), details={"outcomes": sized}, unanswered=unanswered)

        # Two reflections may want the same block at once, and so may the start and the calibrated start.
        async with self._asking[key] if split == "lessons" or self.spec.calibrate else nullcontext():
            return await self.once(key, compute)
