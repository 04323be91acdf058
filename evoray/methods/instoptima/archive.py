"""The front of an InstOptima run, which is taken over every candidate, whether or not it still breeds."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evoray.engine import Context
from evoray.methods.common.prompts import InstructionArchive
from evoray.methods.instoptima.objectives import metrics_of, rows_of
from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.search import pareto
from evoray.search.candidates import Candidate, Objective
from evoray.search.recommendation import Contest

OF_THE_TEXT = ("length", "perplexity")
"""The objectives that depend on an instruction alone, and not on its answers."""


class InstOptimaArchive(InstructionArchive):
    def __init__(self, context: Context[InstOptimaSpec]) -> None:
        self.spec, data = context.spec, rows_of(context.spec, context.data)
        super().__init__(context, data, metrics_of(self.spec, data)[0])
        self.trained: dict[str, float] = {}
        """The first metric on validation of the members that have been fine-tuned to be compared."""

    def non_dominated(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return pareto.front(candidates, self.objectives)

    def rank(self, member: Candidate) -> tuple[float, ...]:
        """Sort by the first objective that judges answers. Ties go to the shorter, then the older."""
        judging = (each for each in self.objectives if each.name not in OF_THE_TEXT)
        objective = next(judging, Objective("performance", maximize=False))
        return objective.cost(member.score.values), member.score.values["length"], member.generation

    def add_trained(self, members: Sequence[Candidate]) -> None:
        self.trained = {each.id: each.score.values.get(str(self.metric), -math.inf) for each in members}

    def contest(self) -> Contest:
        """The front follows the paper. Only those of it that keep the form of the start's replies are recommended."""
        contest = super().contest()
        if not self.start:
            return contest

        def quality(member: Candidate) -> float:
            return self.trained.get(member.id, contest.quality(member))

        least = self.start.score.values.get("validity", 0) if self.spec.finetune == "none" else 0
        members = [each for each in self.front if each.score.values.get("validity", 1) >= least] or [self.start]
        challengers = sorted(members, key=quality, reverse=True) if self.trained else members
        return replace(contest, challengers=challengers, quality=quality)

    def add_baseline(self, name: str, candidates: Sequence[Candidate], rejections: Mapping[str, int]) -> None:
        """The best of a baseline's candidates stands for it."""
        reasons = [*Counter(rejections).elements(), *filter(None, (each.score.error for each in candidates))]
        self.rejected.update(f"{reason} (for {name})" for reason in reasons)
        if valid := [each for each in candidates if not each.score.error]:
            self.baselines[name] = replace(min(valid, key=self.rank), id=name, generation=0)
            self.scores["validation"][name] = self.baselines[name].score

    def to_score(self, split: str) -> list[Candidate]:
        """The longest instructions are tested first, so that the actors finish together."""
        if split != "test":
            return super().to_score(split)
        skipped = self.front[1:] if self.spec.finetune == "recommended" else []
        return sorted((each for each in self.reported if each not in skipped), key=self.price, reverse=True)

    def model_folder(self, member: Candidate) -> str | None:
        """Where a member's fine-tuned model goes. Only the recommended member's is kept."""
        is_kept = self.spec.finetune != "none" and self.recommendation and self.recommendation.member.id == member.id
        return f"models/{member.id}" if is_kept else None

    def describe(self, member: Candidate) -> dict[str, Any]:
        validation = {name: value for name, value in member.score.values.items() if name not in OF_THE_TEXT}
        model = self.model_folder(member) if member.id in self.scores["test"] else None
        return super().describe(member) | {"validation": validation, "model": model}

    def findings(self) -> dict[str, Any]:
        return super().findings() | {"finetune": self.spec.finetune}
