"""The search of a `prompt` run, wired to wherever its answers come from."""

from contextlib import suppress

from evoray.engine import Context, Evolution, Forecast, Services, Stage
from evoray.evaluators.prompt.ratings import AGREEMENT, agreement, agreement_in_words
from evoray.evaluators.prompt.scoring import Scorer
from evoray.evaluators.prompt.start import check_starts
from evoray.methods.prompt.archive import PromptArchive
from evoray.methods.prompt.linear import TF_IDF, linear_marks
from evoray.methods.prompt.race import Race
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.strategy import strategy_of
from evoray.operators.text.catalog import WRITTEN
from evoray.search.budget import Exhausted
from evoray.search.candidates import Candidate, Genome, Score
from evoray.search.loop import Strategy
from evoray.search.outcomes import Unscorable


class PromptEvolution(Evolution):
    def __init__(self, context: Context[PromptSpec], archive: PromptArchive, services: Services) -> None:
        self.spec, self.archive, self.services = context.spec, archive, services
        self.scorer = Scorer(context, archive.data, services)
        self.race = Race(self.spec, archive.data, self.scorer, archive.limits)
        super().__init__(context, self.scorer.evaluator(self.spec.starts()[0]))

    def strategy(self) -> Strategy:
        return strategy_of(self.spec, self.services.backends.get("operator"), self.race, self.archive)

    async def score(self, genome: Genome) -> Score:
        return await self.race.score(genome)

    async def score_on(self, member: Candidate, split: str) -> Score:
        blocks = member.score.details.get("blocks") if split == "validation" else None
        return await self.scorer.score(member.genome, split, blocks, member.score)

    def is_written(self, child: Candidate) -> bool:
        return child.operator in WRITTEN

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        await self.race.prepare(number, self.archive.rivals, forecast)
        if not number and not self.spec.pipeline:
            await check_starts(self.spec, self.scorer.first_outcomes)
            await self.scorer.forms.learn(self.scorer.first_outcomes)
            if self.spec.match == "label":
                self.context.journal.set_fact(TF_IDF, linear_marks(self.archive.data))
            await self._check_schemas_and_judge()

    async def at_the_end(self, stage: Stage) -> None:
        """Set the recommended prompt's answers on validation beside the start's. Both are recorded already."""
        start, best = self.archive.start, self.archive.recommended
        if stage == "after test" and start and best and best.id != start.id:
            with suppress(Unscorable, Exhausted):
                self.archive.compare(*[await self.scorer.on_validation(each) for each in (start, best)])

    async def _check_schemas_and_judge(self) -> None:
        data, say = self.archive.data, self.context.progress.say
        if data.tools and {each.answer for each in await self.scorer.first_outcomes(self.spec.starts()[0])} == {"[]"}:
            say("Note: the model has called no tool on its first rows. Its server may lack a parser for tool calls.")
        if data.rated and self.spec.judged():
            judge = self.services.backends.get("judge") or self.services.backends["operator"]
            self.context.journal.set_fact(AGREEMENT, found := await agreement(judge, self.spec, data))
            say(
                "\n".join(agreement_in_words(found))
                or "Note: too few rated replies could be judged to check the judge."
            )
