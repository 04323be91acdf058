"""The front of a `prompt` run: the members within the constraints that no other dominates."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from evoray.engine import Context
from evoray.evaluators.prompt.decoding import ratings_of
from evoray.evaluators.prompt.ratings import AGREEMENT
from evoray.formatting import shortened
from evoray.methods.common.prompt_archive import TaskArchive
from evoray.methods.prompt.linear import TF_IDF
from evoray.methods.prompt.spec import PromptSpec
from evoray.prompts.genome import model_of
from evoray.prompts.rows import rows_of
from evoray.search.adaptive import by_niche
from evoray.search.budget import Spend
from evoray.search.candidates import Candidate, Generation
from evoray.search.evidence import lead
from evoray.search.outcomes import Outcome, mark
from evoray.search.racing import excess
from evoray.search.recommendation import Contest
from evoray.storage.result import ChangedRow, Changes

CALIBRATION = "calibration"
"""The operator of a start with offsets for its labels."""
OTHER_FORM = "other form"
"""The name of the best prompt that is kept off the front only by the form of its replies, if it beats the front."""
CHANGED_ROWS = 50
"""The most fixed rows, and the most broken ones, that a result holds."""


class PromptArchive(TaskArchive):
    def __init__(self, context: Context[PromptSpec]) -> None:
        super().__init__(context, rows_of(context.data))
        self.nearest: Sequence[Candidate] = ()
        """For each model the prompt that comes nearest to the constraints, and of those that meet them the best."""
        self.rivals: list[Candidate] = []
        """The front of each model, or else its prompt that is nearest to the constraints. Its children race these."""
        self.changes: Changes | None = None

    def admit(self, children: Sequence[Candidate], generation: Generation) -> None:
        super().admit(children, generation)
        by_excess = sorted(sorted([*self.nearest, *children], key=self.rank), key=self._excess)
        self.nearest = [niche[0] for niche in by_niche(by_excess, model_of)]
        for each in children:
            if each.operator == CALIBRATION and self.start and each.genome == {**self.start.genome, "calibrated": True}:
                self.baselines["calibrated"] = each
        self._note_other_form(children)
        niches = by_niche([*self.rivals, *children], model_of)
        self.rivals = [member for niche in niches for member in sorted(self.non_dominated(niche), key=self.rank)]
        self.rivals += [each for each in self.nearest if self._excess(each)]

    def _note_other_form(self, children: Sequence[Candidate]) -> None:
        known = filter(None, [self.baselines.pop(OTHER_FORM, None)])
        allowed = [each for each in (*known, *children) if not excess(each.score.values, self.spec.limits())]
        for best in sorted(allowed, key=self.rank)[:1]:
            if self.front and self.quality(best) > self.quality(self.front[0]):
                self.baselines[OTHER_FORM] = best

    def compare(self, before: Sequence[Outcome], after: Sequence[Outcome]) -> None:
        """Note the validation rows on which the recommended prompt's outcomes differ from the start's."""
        rows: dict[bool, list[ChangedRow]] = {True: [], False: []}
        for row, old, new in zip(self.data.splits["validation"], before, after, strict=True):
            if not (old.unanswered or new.unanswered) and (
                gap := mark(new, str(self.metric)) - mark(old, str(self.metric))
            ):
                inputs = {column: shortened(row[column], 1000) for column in self.data.inputs}
                texts = row[self.data.target] or new.feedback, old.answer, new.answer
                truth, *answers = (shortened(text, 1000) for text in texts)
                rows[gap > 0].append(ChangedRow(inputs=inputs, truth=truth, before=answers[0], after=answers[1]))
        fixed, broken = rows.values()
        self.changes = Changes(
            fixed=len(fixed), broken=len(broken), fixed_rows=fixed[:CHANGED_ROWS], broken_rows=broken[:CHANGED_ROWS]
        )

    def contest(self) -> Contest:
        """The calibrated start is the control, so that new words have to gain more than offsets alone do.

        Offsets that clearly lose on validation are not worth the calls of a confirmation.
        """
        contest, calibrated = super().contest(), self.baselines.get("calibrated")
        if not (calibrated and self.start and contest.incumbent == self.start) or self._excess(calibrated):
            return contest
        gap = lead(calibrated.score, self.start.score, str(self.metric))
        return contest if gap and gap.high < 0 else replace(contest, control=calibrated)

    def row_cost(self, member: Candidate) -> Spend:
        spec, values = self.spec, member.score.values
        if not spec.task_models():
            return Spend(calls=1)
        if member == self.baselines.get("calibrated"):
            return Spend()
        own = Spend(values.get("calls", 1), values["tokens"], values["cost"] if spec.is_priced() else 0)
        return own + ratings_of(spec, values["tokens"])

    def _excess(self, member: Candidate) -> float:
        return excess(member.score.values, self.limits)

    def findings(self) -> dict[str, Any]:
        findings = super().findings() | {"changes": self.changes}
        tested = self.start and self.scores["test"].get(self.start.id)
        if tested and (marks := self.context.journal.fact(TF_IDF)):
            findings["classifiers"] = {TF_IDF: {"accuracy": fmean(marks[: tested.rows])}}
        if not self.data.has_answers:
            judged = {"win_rates": list(self.spec.judged()), "judge_agreement": self.context.journal.fact(AGREEMENT)}
            findings |= judged | {"mistakes": None}
        return findings | ({"scoring": "pipeline"} if self.spec.gateway else {})
