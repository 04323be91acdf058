"""The search of a `prompt` run, wired to wherever its answers come from."""

import math
from contextlib import suppress

from evoray.engine import Context, Evolution, Services
from evoray.methods.prompt.answers import grade_of
from evoray.methods.prompt.archive import PromptArchive
from evoray.methods.prompt.method import WRITTEN, method_of
from evoray.methods.prompt.problem import PromptProblem
from evoray.methods.prompt.spec import PromptSpec
from evoray.prompts.grading import Unscorable
from evoray.prompts.operators import Operators
from evoray.prompts.start import check_starts
from evoray.search.budget import Exhausted
from evoray.search.interfaces import Candidate, Method, Score


class PromptEvolution(Evolution):
    problem: PromptProblem

    def __init__(self, context: Context[PromptSpec], archive: PromptArchive, services: Services) -> None:
        self.spec, self.archive, self.services, data = context.spec, archive, services, archive.data
        self.problem = PromptProblem(self.spec, data, grade_of(context, data, services), context.journal.once)
        self.affordable = math.inf

    def method(self) -> Method:
        spec, archive, ask = self.spec, self.archive, self.services.asks["operator"]
        writer = Operators(ask, archive.data, spec.operator.temperature, False, spec.examples)
        record = archive.state or {}
        return method_of(spec, writer, self.problem.mistakes, lambda: archive.failed, record, self._offspring)

    async def score_on(self, member: Candidate, split: str) -> Score:
        return await self.problem.on_split(member.genome, split)

    def is_written(self, child: Candidate) -> bool:
        return child.operator in WRITTEN

    async def before_generation(self, number: int, affordable: float) -> None:
        self.affordable = affordable
        in_turn = affordable < 4 * self.spec.population
        await self.problem.race_against(self.archive.rivals, self.archive.nearest, number, in_turn)
        if not number and not self.spec.pipeline:
            await check_starts(self.spec, self.problem.first_outcomes)

    async def after_test(self) -> None:
        """Set the recommended prompt's answers on validation beside the start's. Both are recorded already."""
        start, best = self.archive.start, self.archive.recommended()
        if start and best and best.id != start.id:
            with suppress(Unscorable, Exhausted):
                self.archive.compare(*[await self.problem.outcomes_on(e.genome, "validation") for e in (start, best)])

    def _offspring(self) -> int:
        """Most children lose their race, so twice as many begin as the budget could score in full."""
        return int(min(2 * self.affordable, self.spec.population))
