"""The front of a `prompt` run: the members within the constraints that no other dominates."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from evoray.data.dataset import SPLITS
from evoray.engine import Context
from evoray.errors import InputError
from evoray.methods.instructions import InstructionArchive
from evoray.methods.prompt.brief import Attempt
from evoray.methods.prompt.earlier import task_of
from evoray.methods.prompt.lessons import shortened
from evoray.methods.prompt.pipeline import given_texts
from evoray.methods.prompt.rows import rows_of
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.task import cost_name
from evoray.prompts.decoding import rating_estimate, task_decoding
from evoray.prompts.genome import model_of, prompt_of, texts_of
from evoray.prompts.outcomes import Outcome, mark
from evoray.report.changes import edits_in_words
from evoray.search.adaptive import by_niche, front_of
from evoray.search.budget import Spend
from evoray.search.interfaces import GIVEN, Candidate, Generation, Genome, Score, Stalled
from evoray.search.racing import excess, presumed
from evoray.storage.result import ChangedRow, Changes

CALIBRATION, LABEL_WORDS = "calibration", "label words"
"""The operators of a start with offsets for its labels, and of a child with other words for them."""
OTHER_FORM = "other form"
"""The name of the best prompt that is kept off the front only by the form of its replies, if it beats the front."""
CHANGED_ROWS = 50
"""The most fixed rows, and the most broken ones, that a result holds."""


def ratings_of(spec: PromptSpec, tokens: float) -> Spend:
    """The estimated tokens and dollars for all of the judge's ratings of one row."""
    return rating_estimate(spec.judge, tokens) * len(set(spec.rubrics).intersection(spec.measured()))


def _edits(parent: Genome, child: Genome) -> str:
    """How a child's texts differ from its parent's, in one line."""
    edits = {name: edits_in_words(text, texts_of(child)[name]) for name, text in texts_of(parent).items()}
    model = f"For {model_of(child)}: " if model_of(child) else ""
    return model + shortened(
        " ".join(f"In {name!r}: {words}" for name, words in edits.items() if words).replace("\n", " ")
    )


class PromptArchive(InstructionArchive):
    def __init__(self, context: Context[PromptSpec]) -> None:
        super().__init__(context, rows_of(context.data), context.objectives[0].name)
        self.spec = context.spec
        self.limits = self.spec.limits()
        """The user's constraints and, once the start is scored, its `validity` as the least. It changes in place."""
        self.nearest: Sequence[Candidate] = ()
        """For each model the prompt that comes nearest to the constraints, and of those that meet them the best."""
        self.population: list[Candidate] = []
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
                self.best_first([each for each in children if each.operator == GIVEN] or children)[0].score
            )
        by_excess = sorted(self.best_first([*self.nearest, *children]), key=self._excess)
        self.nearest = [niche[0] for niche in by_niche(by_excess, model_of)]
        super().admit(children, generation)
        for each in children:
            if each.operator == CALIBRATION and self.start and each.genome == {**self.start.genome, "calibrated": True}:
                self.baselines["calibrated"] = each
        self._note_other_form(children)
        niches = by_niche([*self.rivals, *children], model_of)
        self.rivals = [member for niche in niches for member in self.best_first(self.non_dominated(niche))]
        self.rivals += [each for each in self.nearest if self._excess(each)]

    def add_validation(self, members: Sequence[Candidate], scores: Mapping[str, Score]) -> None:
        if self.start and self.start.id in scores:
            self._keep_form_of(scores[self.start.id])
        super().add_validation(members, scores)

    def _keep_form_of(self, start: Score) -> None:
        """The user's code reads the start's replies, so no member may give fewer that it can read."""
        if "validity" in start.values and "validity" not in self.spec.constraints and not self.spec.pipeline:
            self.limits["validity"] = (start.values["validity"], math.inf)

    def _note_other_form(self, children: Sequence[Candidate]) -> None:
        known = filter(None, [self.baselines.pop(OTHER_FORM, None)])
        allowed = [each for each in (*known, *children) if not excess(each.score.values, self.spec.limits())]
        for best in self.best_first(allowed)[:1]:
            if self.front and self.quality(best) > self.quality(self.front[0]):
                self.baselines[OTHER_FORM] = best

    def add(self, generation: Generation) -> None:
        super().add(generation)
        self.population = list(generation.population)
        for child in (each for each in generation.children if each.reason and not each.score.error):
            parent, child = presumed(self.born[child.parents[0]]), presumed(child)
            lead = None if child.score.dropped else self.quality(child) - self.quality(parent)
            if lead is None or (lead <= 0 and self.price(child) >= self.price(parent)):
                result = f"dropped after {child.score.rows} rows" if lead is None else f"{lead:+.3f}"
                changed = [
                    name for name, text in texts_of(parent.genome).items() if text != texts_of(child.genome)[name]
                ]
                self.failed.append(Attempt(_edits(parent.genome, child.genome), result, changed))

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

    def incumbent(self) -> Candidate | None:
        """A start that breaks a constraint gives way to the best member that meets them all."""
        is_within = self.start and not self._excess(self.start)
        return self.start if is_within else next(iter(self.front), None)

    def calibrated_start(self) -> Candidate | None:
        calibrated = self.baselines.get("calibrated")
        return calibrated if calibrated and self.incumbent() == self.start and not self._excess(calibrated) else None

    def confirmed_earlier(self) -> Candidate | None:
        member = super().confirmed_earlier()
        return member if member and not self._excess(member) else None

    def hopefuls(self) -> list[Candidate]:
        leaders = self.non_dominated([presumed(each) for each in self.population])
        return [each for each in leaders if "forecast" in each.score.details]

    def worded(self) -> set[str]:
        """The ids of the prompts that have had a child with label words."""
        return {each.parents[0] for each in self.born.values() if each.operator == LABEL_WORDS}

    def has_challenger(self) -> bool:
        """Whether a member is better on validation than the incumbent and the calibrated start."""
        rivals = filter(None, (self.incumbent(), self.calibrated_start()))
        return all(self.quality(self.front[0]) > self.quality(each) for each in rivals)

    def challengers(self) -> list[Candidate]:
        if not self.front:
            values = ", ".join(f"{name} {self.nearest[0].score.values[name]:g}" for name in self.limits)
            raise Stalled(f"No prompt meets the constraints. The nearest has {values}. Relax them, or add generations.")
        return self.front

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
        own["constraints"] = {
            name: each.model_dump(exclude_none=True) for name, each in spec.constraints.items()
        } or None
        if self.start and (tested := self.scores["test"].get(self.start.id)):
            own["rows"] = {name: len(self.context.data.splits[name]) for name in SPLITS} | {"test": tested.rows}
        return super().findings() | own | ({"scoring": "pipeline"} if spec.gateway else {})
