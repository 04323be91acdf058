"""The search of a MOPO run, wired to its generator, its judge and its classifiers."""

import asyncio
from collections.abc import Awaitable
from functools import partial
from typing import TYPE_CHECKING

from evoray.engine import Context, Evolution, Services, Stage
from evoray.methods.mopo.archive import MopoArchive
from evoray.methods.mopo.fitness import with_columns
from evoray.methods.mopo.problem import MopoProblem
from evoray.methods.mopo.spec import MopoSpec
from evoray.methods.mopo.strategy import Mopo
from evoray.operators.text.templates import TemplateEditor
from evoray.search.candidates import GIVEN, Candidate, Generation, Genome, Score

if TYPE_CHECKING:
    from evoray.methods.mopo.critic import Critic

WRITTEN_TOGETHER = 128
"""The most texts in one call to an actor: about what one batch holds, and what a kill can lose."""


class MopoEvolution(Evolution):
    def __init__(self, context: Context[MopoSpec], archive: MopoArchive, services: Services) -> None:
        super().__init__(context)
        self.spec, self.archive, self.services = context.spec, archive, services
        self.asks = dict(services.backends)
        for role, model in self.spec.hosted_roles().items():
            complete = partial(services.actors.bound(_critic().complete), model.name)
            self.asks[role] = context.gateway.embedded(role, model, complete, WRITTEN_TOGETHER)
        # An embedded model gets a whole generation at once, so that its batches are full and depend on no timing.
        self.overlap = not self.spec.hosted_roles()
        self.problem = MopoProblem(self.spec, self.asks, self._classify, context.trials)

    def strategy(self) -> Mopo:
        spec, ask = self.spec, self.asks.get("operator")
        editor = TemplateEditor(spec.placeholder, spec.conditions, spec.operator.temperature, ask, self._fill)
        return Mopo(spec, editor, self.problem, self.archive.latest)

    async def score(self, genome: Genome) -> Score:
        return await self.problem.score(genome)

    async def score_on(self, member: Candidate, split: str) -> Score:
        score = await self.problem.sample(member.genome, split)
        return score if score.error else with_columns(score, self.spec.objectives)

    def is_written(self, child: Candidate) -> bool:
        return child.operator != GIVEN and not child.operator.startswith("word:")

    async def before_commit(self, generation: Generation) -> None:
        if not generation.number and self.spec.texts > 1 and all(map(_repeats_itself, generation.children)):
            self.context.progress.say("Note: each prompt got one text over and over. Does the model's server sample?")

    async def at_the_end(self, stage: Stage) -> None:
        tests = self.archive.scores["test"] if self.spec.quality and stage == "after test" else {}
        self.archive.ratings |= zip(
            tests, await asyncio.gather(*map(self.problem.quality, tests.values())), strict=True
        )

    def _classify(self, pairs: list[tuple[str, str]]) -> Awaitable[list[dict[str, float]]]:
        return self.services.actors.call(_critic().classify, pairs)

    def _fill(self, before: str, after: str) -> Awaitable[list[str]]:
        return self.services.actors.call(_critic().fill, before, after)


def _critic() -> "type[Critic]":
    """Import the class late, since a run that uses only endpoints needs no torch."""
    from evoray.methods.mopo.critic import Critic

    return Critic


def _repeats_itself(candidate: Candidate) -> bool:
    texts = candidate.score.details["texts"]
    return len({(each["condition"], each["text"]) for each in texts}) == len({each["condition"] for each in texts})
