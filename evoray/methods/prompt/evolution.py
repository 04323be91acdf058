"""The search of a `prompt` run, wired to wherever its answers come from."""

from collections.abc import Sequence
from contextlib import suppress

from evoray.data.dataset import Row
from evoray.data.roles import confirmation_rows
from evoray.engine import Context, Evolution, Forecast, Services
from evoray.engine.pacing import FEWEST_ROWS, Probe
from evoray.methods.instructions import workers_of
from evoray.methods.prompt.answers import Grading
from evoray.methods.prompt.archive import PromptArchive
from evoray.methods.prompt.method import WRITTEN, method_of
from evoray.methods.prompt.race import Race
from evoray.methods.prompt.scoring import Scorer, in_blocks
from evoray.methods.prompt.spec import PromptSpec
from evoray.prompts.forms import Forms
from evoray.prompts.grading import Unscorable
from evoray.prompts.operators import Operators
from evoray.prompts.start import check_starts
from evoray.prompts.task import confirmed
from evoray.search.budget import Exhausted
from evoray.search.interfaces import Candidate, Method, Score
from evoray.search.racing import BLOCK_ROWS

TEST_BLOCKS = "test blocks"


class PromptEvolution(Evolution):
    problem: Race

    def __init__(self, context: Context[PromptSpec], archive: PromptArchive, services: Services) -> None:
        self.spec, self.archive, self.services, self.journal = context.spec, archive, services, context.journal
        grading, forms = Grading(context, archive.data, services), Forms(self.spec, archive.data, self.journal)
        self.scorer = Scorer(self.spec, archive.data, grading, forms, self.journal.once)
        self.problem = Race(self.spec, archive.data, self.scorer, archive.limits)
        self.confirmation_rows = confirmation_rows(archive.data)

    def method(self) -> Method:
        spec, archive, ask = self.spec, self.archive, self.services.asks["operator"]
        writer = Operators(ask, archive.data, spec.operator.temperature, False, spec.examples)
        return method_of(spec, writer, self.problem, archive)

    async def score_on(self, member: Candidate, split: str) -> Score:
        places = list(range(self.confirmation_rows))
        blocks = {
            "validation": member.score.details.get("blocks"),
            "confirmation": [places[start : start + BLOCK_ROWS] for start in places[::BLOCK_ROWS]],
        }
        blocks["test"] = self.journal.fact(TEST_BLOCKS)
        return await self.scorer.score(member.genome, split, blocks.get(split), member.score)

    def probe(self) -> Probe:
        async def answer(rows: Sequence[Row]) -> None:
            # The start's own scoring says what is wrong.
            with suppress(Unscorable):
                await self.scorer.grading.grade(self.spec.starts()[0], rows)

        return Probe(self.archive.data, answer, workers_of(self.spec, self.services))

    def extend_test(self, rows: float) -> int:
        """The test's rows are in a random order, so its first ones are a fair sample."""
        blocks, size = self.journal.fact(TEST_BLOCKS, []), len(self.archive.data.splits["test"])
        done = sum(map(len, blocks))
        if (not blocks and rows >= size) or (blocks and rows < FEWEST_ROWS):
            return 0
        places = range(done, int(min(size, done + max(rows, FEWEST_ROWS))))
        self.journal.set_fact(TEST_BLOCKS, blocks + in_blocks(places))
        return len(places)

    def is_written(self, child: Candidate) -> bool:
        return child.operator in WRITTEN

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        await self.problem.prepare(number, self.archive.rivals, forecast)
        if not number and not self.spec.pipeline:
            await check_starts(self.spec, self.scorer.first_outcomes)
            await self.scorer.forms.learn(self.scorer.first_outcomes)

    def has_put_off_scores(self) -> bool:
        return self.problem.has_put_off_finals

    def wind_up(self) -> None:
        self.problem.is_over = True

    async def before_confirmation(self, spare_rows: int) -> None:
        """The number of rows is fixed before any is scored, and recorded, so that no result can bear on it."""
        name, data = f"confirmation rows after generation {self.archive.generations}", self.archive.data
        if not self.journal.fact(name):
            # The calibrated start shares the start's calls, so without a challenger only one prompt needs any.
            is_alone = spare_rows != 0 and not (self.spec.tolerance or self.archive.has_challenger())
            total = confirmed(self.spec) * confirmation_rows(data) + spare_rows
            rows = total // (1 if is_alone else confirmed(self.spec))
            self.journal.set_fact(name, min(max(2, rows), len(data.splits["confirmation"])))
        self.confirmation_rows = self.journal.fact(name)

    async def after_test(self) -> None:
        """Set the recommended prompt's answers on validation beside the start's. Both are recorded already."""
        start, best = self.archive.start, self.archive.recommended()
        if start and best and best.id != start.id:
            with suppress(Unscorable, Exhausted):
                self.archive.compare(*[await self.scorer.on_validation(each) for each in (start, best)])
