"""The front of a `prompt` run: the members within the constraints that no other dominates."""

from collections.abc import Sequence
from typing import Any

from evoray.engine import Context
from evoray.errors import InputError
from evoray.methods.instructions import InstructionArchive
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.task import cost_name, rows_of
from evoray.prompts.decoding import rating_estimate
from evoray.search.adaptive import excess, front_of
from evoray.search.budget import Spend
from evoray.search.interfaces import Candidate, Generation, Stalled


def ratings_of(spec: PromptSpec, tokens: float) -> Spend:
    """The estimated tokens and dollars for all of the judge's ratings of one row."""
    return rating_estimate(spec.judge, tokens) * len(set(spec.rubrics).intersection(spec.measured()))


class PromptArchive(InstructionArchive):
    def __init__(self, context: Context[PromptSpec]) -> None:
        super().__init__(context, rows_of(context.data), context.objectives[0].name)
        self.spec = context.spec
        self.nearest: Sequence[Candidate] = ()
        """The population's best. While no member meets the constraints, that is the one that comes nearest."""

    def admit(self, children: Sequence[Candidate], generation: Generation) -> None:
        self.nearest = generation.population[:1]
        if unknown := [name for name in self.spec.constraints if name not in self.nearest[0].score.values]:
            measured = ", ".join(self.nearest[0].score.values)
            raise InputError(f"constraints: this run has measured {measured}, and no {unknown[0]}.")
        super().admit(children, generation)

    def non_dominated(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return front_of(candidates, self.objectives, self.spec.limits())

    def rank(self, member: Candidate) -> tuple[float, ...]:
        """Sort by the first metric. Ties go to the cheaper, then the shorter, then the older."""
        return -self.quality(member), self.price(member), member.score.values["length"], member.generation

    def incumbent(self) -> Candidate | None:
        """A start that breaks a constraint gives way to the best member that meets them all."""
        is_within = self.start and not excess(self.start.score.values, self.spec.limits())
        return self.start if is_within else next(iter(self.front), None)

    def challengers(self) -> list[Candidate]:
        if not self.front:
            values = ", ".join(f"{name} {self.nearest[0].score.values[name]:g}" for name in self.spec.constraints)
            raise Stalled(f"No prompt meets the constraints. The nearest has {values}. Relax them, or add generations.")
        return self.front

    def price(self, member: Candidate) -> float:
        return member.score.values[cost_name(self.spec)]

    def row_cost(self, member: Candidate) -> Spend:
        spec, values = self.spec, member.score.values
        if spec.pipeline:
            return Spend()
        return Spend(1, values["tokens"], values["cost"] * spec.model.price.paid) + ratings_of(spec, values["tokens"])

    def describe(self, member: Candidate) -> dict[str, Any]:
        unmatched = self.scores["test"].get(member.id, member.score).details["unmatched"] or None
        return super().describe(member) | {"unmatched": unmatched} | ({"template": None} if self.spec.pipeline else {})

    def findings(self) -> dict[str, Any]:
        unit = "usd" if self.spec.model.price.paid else "tokens"
        return super().findings() | {"unit": unit, "operators": self.state or {}}
