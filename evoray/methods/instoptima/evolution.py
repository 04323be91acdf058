"""The search of an InstOptima run. An instruction is scored by the task model, or by a fine-tuned copy."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from evoray.backends.limits import record_limit
from evoray.engine import Context, Evolution, Forecast, Services, Stage
from evoray.evaluators.prompt.evaluator import PromptEvaluator
from evoray.evaluators.prompt.forms import Forms
from evoray.evaluators.prompt.grading import Grader
from evoray.evaluators.prompt.start import check_starts
from evoray.evaluators.prompt.task_model import task_model
from evoray.methods.instoptima.archive import InstOptimaArchive
from evoray.methods.instoptima.objectives import metrics_of, with_performance
from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.methods.instoptima.strategy import InstOptima
from evoray.operators.text.writer import Writer
from evoray.prompts.instruction import Instruction
from evoray.search.candidates import Candidate, Genome, Score
from evoray.search.loop import PROPOSE, Search
from evoray.search.outcomes import BLOCK_ROWS, Outcome, Unscorable
from evoray.search.racing import rescored
from evoray.storage.files import write_files

WAITING_CALLS = 4096
"""About how many rows may queue for an endpoint. Beyond that, candidates wait their turn."""
FINAL_BLOCK_ROWS = 256
"""Only finalists are recorded row by row, in blocks so large that the actors can sort their rows by length."""
BASELINE_NUMBERS = {"RanInstruct": 2**31, "NoInstruct": 2**31 + 1}
"""Numbers that no generation has, so that the baselines have randomness of their own."""


class InstOptimaEvolution(Evolution):
    def __init__(self, context: Context[InstOptimaSpec], archive: InstOptimaArchive, services: Services) -> None:
        self.spec, self.data, self.archive, self.services = (spec := context.spec), archive.data, archive, services
        self.forms, grader = (
            Forms(spec, self.data, context.journal),
            Grader(spec, self.data, metrics_of(spec, self.data)),
        )
        self.untuned = PromptEvaluator(
            spec, self.data, task_model(context, "model", services, is_metered=False), grader
        )
        self.untuned.block_rows = FINAL_BLOCK_ROWS
        self._turns = asyncio.Semaphore(max(2, WAITING_CALLS // len(self.data.splits["validation"])))
        # Fine-tuning takes most of the time where there is any, so fewer scored rows would save little.
        super().__init__(context, self.untuned if spec.finetune == "none" else None)

    def strategy(self) -> InstOptima:
        spec, ask = self.spec, self.services.backends["operator"]
        return InstOptima(spec, Writer(ask, self.data, spec.operator.temperature, spec.guidance, spec.examples))

    async def score(self, genome: Genome) -> Score:
        async def compute() -> Score:
            score = await self._whole(genome, "validation", "train" if self.spec.finetune == "every" else None)
            if score.error:
                return score
            values = {**score.values, "length": len(text := Instruction.of(genome).text(self.data))}
            if "perplexity" in self.spec.objectives and text:
                # It goes first in the queue, since the candidate's finished work is recorded only with it.
                values["perplexity"] = await self.services.actors.call_of_size(math.inf, _models().perplexity, text)
            return replace(score, values=values, details={k: v for k, v in score.details.items() if k != "columns"})

        return await self.context.trials.once(genome, "validation", compute=compute)

    async def score_on(self, member: Candidate, split: str) -> Score:
        """A fine-tuned copy is trained on rows other than those that it is scored on."""
        genome, trials = member.genome, self.context.trials
        if split == "validation":
            return await self.score(genome)
        if self.spec.finetune == "none":
            return await self._summarized(trials.outcomes(self.untuned, genome, split), split)
        folder = self.archive.model_folder(member) if split == "test" else None
        tune_on, derived = ("train", ()) if split == "test" else ("lessons", self.data.splits[split])
        compute = partial(self._whole, genome, split, tune_on, folder)
        return await trials.once(genome, split, bool(folder), *derived, compute=compute)

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        """A start needs no check where label scoring always gives a label, or fine-tuning teaches the answer's form."""
        if not number and self.spec.scoring == "generate" and self.spec.finetune != "every":
            first_outcomes = partial(self.untuned.evaluate, examples=self.data.splits["validation"][:BLOCK_ROWS])
            await check_starts(self.spec, first_outcomes)
            if self.spec.finetune == "none":
                await self.forms.learn(first_outcomes)

    async def at_the_end(self, stage: Stage) -> None:
        if stage == "before confirmation" and self.spec.finetune == "finalists":
            # A rank before fine-tuning says little about the rank after it.
            self.context.progress.expect("fine-tuning the finalists", len(members := self.archive.reported))
            self.archive.add_trained(await rescored(members, self._trained))
        for name in self.spec.baselines if stage == "before test" else ():
            await self._add_baseline(name)

    async def _add_baseline(self, name: str) -> None:
        strategy, progress, number = self.strategy(), self.context.progress, BASELINE_NUMBERS[name]
        search = Search(self.score, strategy, self.spec.seed, progress, self.services.overlap)
        proposals = strategy.baseline(name, search.stream(number, PROPOSE))
        progress.expect(name, len(proposals))
        self.archive.add_baseline(name, *await search.breed(proposals, number, set()))
        if name not in self.archive.baselines:
            progress.say(f"Note: {name} is left out, since none of its instructions could be scored.")

    async def _trained(self, member: Candidate) -> Score:
        compute = partial(self._whole, member.genome, "validation", "lessons")
        return await self.context.trials.once(member.genome, "validation", "trained", compute=compute)

    async def _whole(self, genome: Genome, split: str, tune_on: str | None, folder: str | None = None) -> Score:
        """The score on all rows of a split. A fine-tuned copy exists in one actor, and is saved to any `folder`."""
        if not (rows := self.data.splits[split]):
            return Score(error="the split has no rows")
        if not tune_on:
            async with nullcontext() if self.spec.model.embedded else self._turns:
                return await self._summarized(self.untuned.evaluate(genome, rows), split)
        size = len((instruction := Instruction.of(genome)).text(self.data))
        tuned = await self.services.actors.call_of_size(
            size, _models().answer_tuned, instruction, rows, tune_on, bool(folder)
        )
        record_limit(self.context.journal, "model", max(each.output_tokens for each in tuned.replies))
        if folder and tuned.files:
            write_files(self.context.path / folder, tuned.files)
        score = await self._summarized(self.untuned.grader.grade(tuned.replies, rows), split)
        caveats = Counter(score.caveats) + Counter({"train input shortened to fit": tuned.shortened})
        return replace(score, caveats=dict(caveats))

    async def _summarized(self, evaluation: Awaitable[list[Outcome]], split: str) -> Score:
        """The score of outcomes on the first rows of a split."""
        try:
            outcomes = await evaluation
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        outcomes = self.forms.with_validity(outcomes, self.data.splits[split][: len(outcomes)])
        return with_performance(outcomes, self.spec, self.data)


def _models() -> Any:
    """Import the class late, since a run that uses only endpoints needs no torch."""
    from evoray.methods.instoptima.hosting import InstOptimaModels

    return InstOptimaModels
