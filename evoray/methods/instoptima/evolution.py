"""The search of an InstOptima run, wired to an endpoint or to the actors' models."""

import asyncio
import math
from collections.abc import Sequence
from functools import partial

from evoray.data.dataset import Row
from evoray.engine import Context, Evolution, Forecast, Services
from evoray.engine.pacing import Probe
from evoray.methods.instoptima.archive import InstOptimaArchive
from evoray.methods.instoptima.method import InstOptima
from evoray.methods.instoptima.problem import Answered, InstOptimaProblem
from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.methods.instructions import workers_of
from evoray.prompts.decoding import record_lengths
from evoray.prompts.forms import Forms
from evoray.prompts.grading import replies_to, requests_for
from evoray.prompts.instruction import Instruction
from evoray.prompts.operators import Operators
from evoray.prompts.start import check_starts
from evoray.search.interfaces import Candidate, Score
from evoray.search.loop import PROPOSE, Search
from evoray.search.racing import rescored
from evoray.storage.files import write_files

WAITING_CALLS = 4096
"""About how many rows may queue for an endpoint. Beyond that, candidates wait their turn."""
BASELINE_NUMBERS = {"RanInstruct": 2**31, "NoInstruct": 2**31 + 1}
"""Numbers that no generation has, so that the baselines have randomness of their own."""


class InstOptimaEvolution(Evolution):
    problem: InstOptimaProblem

    def __init__(self, context: Context[InstOptimaSpec], archive: InstOptimaArchive, services: Services) -> None:
        self.context, self.spec, self.archive, self.services = context, context.spec, archive, services
        self.forms, once = Forms(self.spec, archive.data, context.journal), context.journal.once
        self.problem = InstOptimaProblem(self.spec, archive.data, self._answer, self._perplexity, once, self.forms)
        self._turns = asyncio.Semaphore(max(2, WAITING_CALLS // len(archive.data.splits["validation"])))

    def method(self) -> InstOptima:
        spec, ask = self.spec, self.services.asks["operator"]
        operators = Operators(ask, self.archive.data, spec.operator.temperature, spec.guidance, spec.examples)
        return InstOptima(spec, operators)

    async def score_on(self, member: Candidate, split: str) -> Score:
        folder = self.archive.model_folder(member) if split == "test" else None
        keep = partial(write_files, self.context.path / folder) if folder else None
        return await self.problem.on_split(member.genome, split, keep)

    def probe(self) -> Probe | None:
        """Fine-tuning takes most of the time where there is any, and fewer scored rows would not shorten it."""
        if self.spec.finetune != "none":
            return None
        answer = partial(self._answer, Instruction.of(self.spec.starts()[0]), tune_on=None, keep=False)
        return Probe(self.archive.data, answer, workers_of(self.spec, self.services))

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        """A start needs no check where label scoring always gives a label, or fine-tuning teaches the answer's form."""
        if not number and self.spec.scoring == "generate" and self.spec.finetune != "every":
            await check_starts(self.spec, self.problem.first_outcomes)
            if self.spec.finetune == "none":
                await self.forms.learn(self.problem.first_outcomes)

    async def before_confirmation(self, spare_rows: int) -> None:
        """A rank before fine-tuning says little of that after it, so the finalists are ranked once trained."""
        if self.spec.finetune == "finalists":
            members = self.archive.reported()
            self.context.progress.expect("fine-tuning the finalists", len(members))
            self.archive.add_trained(await rescored(members, lambda member: self.problem.trained(member.genome)))

    async def before_test(self, search: Search) -> None:
        for name in self.spec.baselines:
            births = self.method().baseline(name, search.stream(BASELINE_NUMBERS[name], PROPOSE))
            search.watcher.expect(name, len(births))
            self.archive.add_baseline(name, *await search.breed(births, BASELINE_NUMBERS[name], set()))
            if name not in self.archive.baselines:
                self.context.progress.say(f"Note: {name} is left out, since none of its instructions could be scored.")

    async def _answer(self, instruction: Instruction, rows: Sequence[Row], tune_on: str | None, keep: bool) -> Answered:
        if not self.spec.model.embedded:
            async with self._turns:
                requests = requests_for(self.spec, self.archive.data, instruction, rows)
                return Answered(await replies_to(self.services.asks["model"], requests))
        from evoray.methods.instoptima.scorer import answer_by_actors

        answered = await answer_by_actors(self.services.actors, self.archive.data, instruction, rows, tune_on, keep)
        record_lengths(self.context.gateway, answered.replies)
        return answered

    async def _perplexity(self, text: str) -> float:
        from evoray.methods.instoptima.scorer import Scorer

        # It goes first, since the candidate's finished work is recorded only with it.
        return await self.services.actors.call_of_size(math.inf, Scorer.perplexity, text)
