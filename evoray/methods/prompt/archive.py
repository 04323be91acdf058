"""The front of a `prompt` run: the members within the constraints that no other dominates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evoray.engine import Context
from evoray.errors import InputError
from evoray.evaluators.prompt.decoding import ratings_of, task_decoding
from evoray.evaluators.prompt.pipeline import given_texts
from evoray.evaluators.prompt.resolving import cost_name
from evoray.formatting import shortened
from evoray.methods.common.prompts import InstructionArchive
from evoray.methods.prompt.spec import PromptSpec
from evoray.operators.text.brief import Attempt, edits_between
from evoray.prompts.earlier import task_of
from evoray.prompts.genome import model_of, prompt_of, texts_of
from evoray.prompts.rows import rows_of
from evoray.search.adaptive import by_niche, front_of
from evoray.search.budget import Spend
from evoray.search.candidates import GIVEN, Candidate, Generation, Genome, Score
from evoray.search.outcomes import Outcome, mark
from evoray.search.racing import excess, presumed
from evoray.search.recommendation import Contest
from evoray.storage.result import ChangedRow, Changes

CALIBRATION = "calibration"
"""The operator of a start with offsets for its labels."""
OTHER_FORM = "other form"
"""The name of the best prompt that is kept off the front only by the form of its replies, if it beats the front."""
CHANGED_ROWS = 50
"""The most fixed rows, and the most broken ones, that a result holds."""


class PromptArchive(InstructionArchive):
    def __init__(self, context: Context[PromptSpec]) -> None:
        super().__init__(context, rows_of(context.data), context.objectives[0].name)
        self.spec = context.spec
        self.nearest: Sequence[Candidate] = ()
        """For each model the prompt that comes nearest to the constraints, and of those that meet them the best."""
        self.rivals: list[Candidate] = []
        """The front of each model, or else its prompt that is nearest to the constraints. Its children race these."""
        self.failed: list[Attempt] = []
        self.changes: Changes | None = None
        self._task = task_of(self.spec.model_dump(include={"data", "frozen", "keep"}), self.data)

    def admit(self, children: Sequence[Candidate], generation: Generation) -> None:
        known = children[0].score.values if children else self.spec.constraints
        if unknown := [name for name in self.spec.constraints if name not in known]:
            measured = ", ".join(known)
            raise InputError(f"constraints: this run has measured {measured}, and no {unknown[0]}. Name one of those.")
        if not generation.number:
            self._keep_form_of(
                min([each for each in children if each.operator == GIVEN] or children, key=self.rank).score
            )
        by_excess = sorted(sorted([*self.nearest, *children], key=self.rank), key=self._excess)
        self.nearest = [niche[0] for niche in by_niche(by_excess, model_of)]
        super().admit(children, generation)
        for each in children:
            if each.operator == CALIBRATION and self.start and each.genome == {**self.start.genome, "calibrated": True}:
                self.baselines["calibrated"] = each
        self._note_other_form(children)
        niches = by_niche([*self.rivals, *children], model_of)
        self.rivals = [member for niche in niches for member in sorted(self.non_dominated(niche), key=self.rank)]
        self.rivals += [each for each in self.nearest if self._excess(each)]

    def add_validation(self, members: Sequence[Candidate], scores: Mapping[str, Score]) -> None:
        if self.start and self.start.id in scores:
            self._keep_form_of(scores[self.start.id])
        super().add_validation(members, scores)

    def _keep_form_of(self, start: Score) -> None:
        """The user's code reads the start's replies, so no member may give fewer that it can read.

        The limits change in place, since the race and the strategy share them.
        """
        if "validity" in start.values and "validity" not in self.spec.constraints and not self.spec.pipeline:
            self.limits["validity"] = (start.values["validity"], math.inf)

    def _note_other_form(self, children: Sequence[Candidate]) -> None:
        known = filter(None, [self.baselines.pop(OTHER_FORM, None)])
        allowed = [each for each in (*known, *children) if not excess(each.score.values, self.spec.limits())]
        for best in sorted(allowed, key=self.rank)[:1]:
            if self.front and self.quality(best) > self.quality(self.front[0]):
                self.baselines[OTHER_FORM] = best

    def add(self, generation: Generation) -> None:
        super().add(generation)
        for child in (each for each in generation.children if each.reason and not each.score.error):
            parent, child = presumed(self.candidates[child.parents[0]]), presumed(child)
            lead = None if child.score.dropped else self.quality(child) - self.quality(parent)
            if lead is None or (lead <= 0 and self.price(child) >= self.price(parent)):
                result = f"dropped after {child.score.rows} rows" if lead is None else f"{lead:+.3f}"
                changed = [
                    name for name, text in texts_of(parent.genome).items() if text != texts_of(child.genome)[name]
                ]
                self.failed.append(Attempt(edits_between(parent.genome, child.genome), result, changed))

    def compare(self, before: Sequence[Outcome], after: Sequence[Outcome]) -> None:
        """Note the validation rows on which the recommended prompt's outcomes differ from the start's."""
        rows: dict[bool, list[ChangedRow]] = {True: [], False: []}
        for row, old, new in zip(self.data.splits["validation"], before, after, strict=True):
            if not (old.unanswered or new.unanswered) and (
                gap := mark(new, str(self.metric)) - mark(old, str(self.metric))
            ):
                inputs = {column: shortened(row[column], 1000) for column in self.data.inputs}
                truth, *answers = (shortened(text, 1000) for text in (row[self.data.target], old.answer, new.answer))
                rows[gap > 0].append(ChangedRow(inputs=inputs, truth=truth, before=answers[0], after=answers[1]))
        fixed, broken = rows.values()
        self.changes = Changes(
            fixed=len(fixed), broken=len(broken), fixed_rows=fixed[:CHANGED_ROWS], broken_rows=broken[:CHANGED_ROWS]
        )

    def non_dominated(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Of two with equal values, the one with fewer label words stays, since it is the plainer."""
        plain_first = sorted(candidates, key=lambda each: len(each.genome.get("words", ())))
        return front_of(plain_first, self.objectives, self.limits)

    def rank(self, member: Candidate) -> tuple[float, ...]:
        """Sort by the first metric. Ties go to the cheaper, then the shorter, then the older."""
        return -self.quality(member), self.price(member), member.score.values["length"], member.generation

    def contest(self) -> Contest:
        """The calibrated start is the control, so that new words have to gain more than offsets alone do."""
        contest, calibrated = super().contest(), self.baselines.get("calibrated")
        is_allowed = calibrated and contest.incumbent == self.start and not self._excess(calibrated)
        return replace(contest, control=calibrated if is_allowed else None)

    def quality(self, member: Candidate) -> float:
        return member.score.values[str(self.metric)]

    def price(self, member: Candidate) -> float:
        return member.score.values[cost_name(self.spec)]

    def row_cost(self, member: Candidate) -> Spend:
        spec, values = self.spec, member.score.values
        if not spec.task_models():
            return Spend(calls=1)
        if member == self.baselines.get("calibrated"):
            return Spend()
        own = Spend(values.get("calls", 1), values["tokens"], values["cost"] if spec.is_priced() else 0)
        return own + ratings_of(spec, values["tokens"])

    def describe(self, member: Candidate) -> dict[str, Any]:
        genome, unmatched = member.genome, self.scores["test"].get(member.id, member.score).details["unmatched"]
        own = {"genome": genome, "unmatched": unmatched or None, "task_model": model_of(genome)}
        own |= {"label_words": genome.get("words") if self.spec.scoring == "labels" else None}
        own |= {"label_bias": member.score.details.get("label_bias")}
        if not self.spec.pipeline:
            return super().describe(member) | own | {"decoding": self.decoding(genome) if self.spec.models else None}
        parts = given_texts(genome, self.data) if "parts" in genome else None
        return own | {"text": prompt_of(genome).text(self.data), "parts": parts}

    def decoding(self, genome: Genome) -> dict[str, Any]:
        role = self.spec.role_of(genome)
        return task_decoding(self.spec.in_role(role), self.data, self.context.gateway, role)

    def _excess(self, member: Candidate) -> float:
        return excess(member.score.values, self.limits)

    def findings(self) -> dict[str, Any]:
        spec = self.spec
        unit = ("usd" if spec.is_priced() else "tokens") if spec.task_models() else None
        own = {"unit": unit, "operators": self.state or {}, "changes": self.changes, "task": self._task}
        return super().findings() | own | ({"scoring": "pipeline"} if spec.gateway else {})
