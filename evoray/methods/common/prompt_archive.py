"""The archive that `prompt` and `auto` share: members are ranked by quality, and then by price."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from evoray.data.dataset import Dataset
from evoray.engine import Context
from evoray.errors import InputError
from evoray.evaluators.prompt.decoding import task_decoding
from evoray.evaluators.prompt.pipeline import given_texts
from evoray.evaluators.prompt.resolving import cost_name
from evoray.methods.common.prompts import InstructionArchive
from evoray.operators.text.brief import Attempt, edits_between
from evoray.prompts.earlier import task_of
from evoray.prompts.genome import descriptions_of, model_of, prompt_of, texts_of
from evoray.search.adaptive import front_of
from evoray.search.candidates import GIVEN, Candidate, Generation, Genome, Score
from evoray.search.racing import presumed


class TaskArchive(InstructionArchive):
    def __init__(self, context: Context[Any], data: Dataset) -> None:
        super().__init__(context, data, context.objectives[0].name)
        self.spec = context.spec
        self.failed: list[Attempt] = []
        """The operator's changes that did not help, which it is told so that it tries others."""
        self._task = task_of(self.spec.model_dump(include={"data", "frozen", "keep"}), self.data)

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

    def admit(self, children: Sequence[Candidate], generation: Generation) -> None:
        known = children[0].score.values if children else self.spec.constraints
        if unknown := [name for name in self.spec.constraints if name not in known]:
            measured = ", ".join(known)
            raise InputError(f"constraints: this run has measured {measured}, and no {unknown[0]}. Name one of those.")
        if not generation.number:
            self._keep_form_of(
                min([each for each in children if each.operator == GIVEN] or children, key=self.rank).score
            )
        super().admit(children, generation)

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

    def non_dominated(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """Of two with equal values, the one with fewer label words stays, since it is the plainer."""
        plain_first = sorted(candidates, key=lambda each: len(each.genome.get("words", ())))
        return front_of(plain_first, self.objectives, self.limits)

    def rank(self, member: Candidate) -> tuple[float, ...]:
        """Sort by the first metric. Ties go to the cheaper, then the shorter, then the older."""
        return -self.quality(member), self.price(member), member.score.values["length"], member.generation

    def quality(self, member: Candidate) -> float:
        return member.score.values[str(self.metric)]

    def price(self, member: Candidate) -> float:
        return member.score.values[cost_name(self.spec)]

    def describe(self, member: Candidate) -> dict[str, Any]:
        genome, unmatched = member.genome, self.scores["test"].get(member.id, member.score).details["unmatched"]
        own = {"genome": genome, "unmatched": unmatched or None, "task_model": model_of(genome)}
        own |= {"label_words": genome.get("words") if self.spec.scoring == "labels" else None}
        own |= {"label_bias": member.score.details.get("label_bias")}
        if not self.spec.pipeline:
            has_its_own = self.spec.models or descriptions_of(genome)
            return super().describe(member) | own | {"decoding": self.decoding(genome) if has_its_own else None}
        parts = given_texts(genome, self.data) if "parts" in genome else None
        return own | {"text": prompt_of(genome).text(self.data), "parts": parts}

    def decoding(self, genome: Genome) -> dict[str, Any]:
        role = self.spec.role_of(genome)
        decoding = task_decoding(self.spec.in_role(role), self.data, self.context.gateway, role)
        schemas = self.spec.request_fields(descriptions_of(genome))
        return decoding | ({"request": decoding["request"] | schemas} if schemas else {})

    def findings(self) -> dict[str, Any]:
        unit = ("usd" if self.spec.is_priced() else "tokens") if self.spec.task_models() else None
        return super().findings() | {"unit": unit, "operators": self.state or {}, "task": self._task}
