"""What the rest of a `prompt` run will take, going by what its members have cost on validation."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from evoray.data.dataset import Dataset
from evoray.driver.capped import CappedRun
from evoray.driver.estimates import confirmation_rows, judging, operating
from evoray.llm.budget import Spend
from evoray.prompts.frugal.problem import LESSON_ROWS, block_key
from evoray.search.interfaces import Candidate
from evoray.search.loop import ATTEMPTS
from evoray.search.racing import blocks_of
from evoray.spec.prompt import PromptSpec

GROWTH = 1.5
"""Of a child's tokens over those of the dearest member."""


@dataclass(frozen=True)
class Forecast:
    run: CappedRun
    spec: PromptSpec
    data: Dataset

    def final(self, members: Sequence[Candidate]) -> Spend:
        """The confirmation, and the test of the members and of two more that are as costly as the costliest."""
        return self.test(members) + self._dearest(members) * (
            2 * len(self.data.splits["test"]) + confirmation_rows(self.spec, self.data)
        )

    def test(self, members: Sequence[Candidate]) -> Spend:
        """What is still to be paid for their test."""
        rows, due = len(self.data.splits["test"]), Spend()
        for each in members:
            unpaid = (not self.run.journal.score(block_key(each.genome, "test", block)) for block in blocks_of(rows))
            due += self._row(each) * rows * fmean(unpaid)
        return due

    def child(self, members: Sequence[Candidate]) -> Spend:
        """As if it won its race."""
        row = self._dearest(members)
        longer = replace(row, tokens=row.tokens * GROWTH, usd=row.usd * GROWTH)
        return longer * (len(self.data.splits["validation"]) + LESSON_ROWS) + operating(self.spec) * ATTEMPTS

    def lacks(self, members: Sequence[Candidate]) -> str | None:
        """The unit of the budget that is too short to test them all. What is tested already is free."""
        due = self.test(members)
        return self.run.budget.lacks(self.run.with_margin(due)) if due != Spend() else None

    def _dearest(self, members: Sequence[Candidate]) -> Spend:
        return max(map(self._row, members), key=lambda each: each.tokens)

    def _row(self, member: Candidate) -> Spend:
        row, values = Spend(minutes=self.run.average("rows_scored").minutes), member.score.values
        if self.spec.pipeline:
            return row
        usd = values["cost"] if self.spec.model.price.paid else 0
        return row + Spend(1, values["tokens"], usd) + judging(self.spec, values["tokens"])
