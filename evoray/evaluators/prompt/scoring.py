"""A prompt's recorded outcomes, with the offsets that calibrate it and the check of its replies' form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from evoray.data.dataset import Dataset, Row
from evoray.engine import Context, Services
from evoray.evaluators.prompt.evaluator import evaluators_of
from evoray.evaluators.prompt.forms import Forms
from evoray.evaluators.prompt.likelihoods import Table, calibration_rows, label_shares, offsets
from evoray.evaluators.prompt.resolving import measured
from evoray.prompts.spec import PromptTask
from evoray.search.candidates import Candidate, Genome, Score, digest
from evoray.search.outcomes import Outcome, Unscorable, mark, score_of
from evoray.search.trials import Blocks, blocks_of, in_blocks

Bias = Mapping[str, float]

LESSON_ROWS = 16
"""How many train rows a reflection searches for mistakes."""


class Scorer:
    def __init__(self, context: Context[Any], data: Dataset, services: Services) -> None:
        self.spec: PromptTask = context.spec
        self.data, self.trials, self.names = data, context.trials, measured(self.spec)
        self.evaluators, self.forms = evaluators_of(context, data, services), Forms(self.spec, data, context.journal)

    def evaluator(self, genome: Genome) -> Any:
        """The evaluator of the model that a genome has chosen."""
        return self.evaluators[self.spec.role_of(genome) if self.spec.task_models() else None]

    async def score(
        self, genome: Genome, split: str, blocks: Blocks | None = None, known: Score | None = None
    ) -> Score:
        """The true score on a split or on `blocks` of it. The offsets of a `known` score are not fitted again."""
        try:
            bias = await self.bias(genome, known)
            score = score_of(await self.outcomes(genome, split, blocks, bias), self.names)
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        # A prompt's length is the same on every row, so it gets no interval.
        score.details.get("columns", {}).pop("length", None)
        own: dict[str, Any] = {"label_bias": bias, "calibrated_for": self._model(genome)} if bias else {}
        own |= {} if self.data.has_answers else {"win_rates": list(self.spec.judged())}
        return replace(score, details={**score.details, **own, **({"blocks": blocks} if blocks else {})})

    async def on_validation(self, member: Candidate, calibrated: bool = True) -> list[Outcome]:
        """The outcomes of a member that has been scored in full, from the blocks in which that was done."""
        bias = await self.bias(member.genome, member.score) if calibrated else None
        return await self.outcomes(member.genome, "validation", member.score.details.get("blocks"), bias)

    async def outcomes(
        self, genome: Genome, split: str, blocks: Blocks | None = None, bias: Bias | None = None
    ) -> list[Outcome]:
        """Offsets change no call, so a prompt shares its recorded outcomes with its calibrated self."""
        evaluator, plain = self.evaluator(genome), {name: each for name, each in genome.items() if name != "calibrated"}
        blocks = self.trials.blocks(evaluator, split) if blocks is None else blocks
        rows = [self.data.splits[split][place] for place in sorted(chain(*blocks))]
        outcomes = self.forms.with_validity(await self.trials.outcomes(evaluator, plain, split, blocks), rows)
        return await evaluator.with_bias(plain, outcomes, rows, bias) if bias else outcomes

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

        async def compute() -> Score:
            replies = await self.evaluator(prompt).replies(prompt, rows, {word: word for word in words})
            return Score(rows=len(rows), details={"logprobs": [reply.logprobs for reply in replies]})

        found = (await self.trials.once(prompt, words, rows, compute=compute)).details["logprobs"]
        truths = [self.data.labels.index(row[self.data.target]) for row, each in zip(rows, found, strict=True) if each]
        return np.array([[each[word] for word in words] for each in found if each]), truths

    def _model(self, genome: Genome) -> str:
        return self.spec.roles()[self.spec.role_of(genome)].name
