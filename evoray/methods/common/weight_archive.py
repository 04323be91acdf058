"""The front of a search for weights. Validation chooses among the survivors, whichever rows they survived on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

from evoray.engine import Archive, Context
from evoray.operators.weights.plans import BASELINES, SOUP
from evoray.search import pareto
from evoray.search.budget import Spend
from evoray.search.candidates import GIVEN, Candidate, Generation, Score
from evoray.search.recommendation import Contest
from evoray.storage.weights import path_of
from evoray.weights.problem import ORIGIN, PICKING, WEIGHTS, Merge, is_merge, key_of, qualities_of, quality_name

ROW_COST = "cost of a row before any steps"
"""The journal's fact by which room is kept for the test, where most of the spending is for steps and not for scores."""


class WeightArchive(Archive):
    def __init__(self, context: Context[Any], beta: float, most: int = 0) -> None:
        """`beta` is the crossover's mean, which shares out an ancestry. The front has room for `most` at least."""
        super().__init__(context, quality_name(context.spec.metrics))
        self.beta, self.fitness_split, self.validation = (
            beta,
            "validation" if context.spec.takes_steps else "train",
            self.scores["validation"],
        )
        self.most = max(most, context.spec.population)
        self.challenger: Candidate | None = None
        """The best on the first half of validation, so that the second half can confirm it."""
        self.ancestry: dict[str, dict[str, float]] = {}
        self.history: list[dict[str, Any]] = []

    def unvalidated(self, generation: Generation) -> list[Candidate]:
        """Those whose validation scores `add` reads: the founders, the new survivors, and any that have one anyway."""
        is_selective = generation.number and self.fitness_split == "train"
        wanted = {each.id: each for each in (generation.population if is_selective else generation.children)}
        return [each for each in wanted.values() if each.id not in self.ancestry and not each.score.error]

    def admit(self, children: Sequence[Candidate], generation: Generation) -> None:
        new = self.unvalidated(generation)
        for each in new:
            # Only a score that failed is not recorded.
            self.validation[each.id] = self.context.trials.known(each.genome, "validation") or Score(error="failed")
        for each in sorted(new, key=lambda each: each.operator == SOUP):
            self.ancestry[each.id] = self._ancestry(each)
        valid = [each for each in new if not self.validation[each.id].error]
        if not generation.number:
            given = [each for each in valid if each.operator == GIVEN]
            self.start = min(given or valid, key=self.rank)
            self.baselines = {each.id: each for each in given if len(given) > 1}
            self.baselines |= {
                each.operator: each for each in sorted(valid, key=self.rank)[::-1] if each.operator in BASELINES
            }
        entrants = self.entrants(valid)
        self.front = self.non_dominated([*self.front, *entrants])
        self.challenger = max([*filter(None, [self.challenger]), *entrants], key=self.quality, default=None)
        splits = {
            split: [self.scores[split][each.id] for each in self.population]
            for split in (self.fitness_split, "validation")
        }
        self.history.append({split: self._spread(scores) for split, scores in splits.items()})

    def entrants(self, new: list[Candidate]) -> list[Candidate]:
        """Those of a generation's newly validated members that compete for the front."""
        return new

    def non_dominated(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """No two with equal values, and no more than `most`, so that the disk they take stays bounded."""
        ordered = {each.id: each for each in sorted(candidates, key=self.rank)}
        judged = [replace(each, score=self.validation[each.id]) for each in ordered.values()]
        distinct = {tuple(pareto.costs_of([each], self.objectives)[0]): each for each in reversed(judged)}
        front = pareto.front(list(distinct.values()), self.objectives)
        others = [each.id for each in pareto.survivors(front, self.objectives, len(front)) if each is not judged[0]]
        kept = {each.id for each in judged[:1]}.union(others[: self.most - 1])
        return [each for each in ordered.values() if each.id in kept]

    def rank(self, member: Candidate) -> tuple[float, ...]:
        """Sort by the mean of the qualities on validation. Of two equals the older one comes first."""
        values = self.validation[member.id].values
        return round(fmean(each.cost(values) for each in qualities_of(self.objectives)), 12), member.generation

    def contest(self) -> Contest:
        challengers = list(filter(None, [self.challenger or self.start]))
        return replace(super().contest(), challengers=challengers, quality=self.quality)

    def quality(self, member: Candidate) -> float:
        """The mean of a member's objectives on the first half of validation, or on all of it where that has none."""
        return round(self.validation[member.id].details.get(PICKING, -self.rank(member)[0]), 12)

    def row_cost(self, member: Candidate) -> Spend | None:
        return Spend(**cost) if (cost := self.context.journal.fact(ROW_COST)) else None

    def needed_weights(self) -> set[str]:
        """The keys of those that breed or are reported, and of those that an earlier result is still shown with."""
        earlier = self.context.earlier if not self.scores["test"] else None
        named = [each for each in (*earlier.front, earlier.baseline) if each] if earlier else []
        shown = {Path(str(each.path)).name for each in named if each.test or not self.population}
        genomes = [each.genome for each in (*self.population, *self.reported, self.challenger) if each]
        merged = (key for each in genomes if is_merge(each) for key in (ORIGIN, *Merge.of(each).parents))
        return shown.union(map(key_of, genomes), merged)

    def describe(self, member: Candidate) -> dict[str, Any]:
        own = (
            {"genome": member.genome[WEIGHTS]} if is_merge(member.genome) else {"path": path_of(key_of(member.genome))}
        )
        return own | {"ancestry": self.ancestry[member.id]}

    def findings(self) -> dict[str, Any]:
        return {"history": self.history}

    def _ancestry(self, member: Candidate) -> dict[str, float]:
        """EGA, appendix A.2. A child takes from each parent by the size of that parent's factor in the crossover."""
        genome, shares = member.genome[WEIGHTS], Counter[str]()
        if groups := genome["groups"]:
            sources = [{group: 1.0} for group in groups]
            factors = (
                [sum(map(abs, each)) for each in genome["weights"]] if is_merge(member.genome) else [1] * len(groups)
            )
        else:
            sources = [self.ancestry[parent] for parent in member.parents]
            factors = [1] * len(sources) if member.operator == SOUP else [abs(1 + self.beta), abs(1 - self.beta)]
        for source, factor in zip(sources, factors, strict=True):
            shares.update({group: factor / (sum(factors) or 1) * share for group, share in source.items()})
        return dict(shares.most_common())

    def _spread(self, scores: Sequence[Score]) -> dict[str, dict[str, float]]:
        """For each objective, the population's `mean`, `deviation` and `best`."""
        spread = {}
        for objective in self.objectives:
            if values := [score.values[objective.name] for score in scores if not score.error]:
                best = max(values) if objective.maximize else min(values)
                spread[objective.name] = {"mean": fmean(values), "deviation": pstdev(values), "best": best}
        return spread


class TrainedArchive(WeightArchive):
    """A start whose head is new is no model of the user's, so training needs no proof to replace it.

    As in `evoray train`, the best on validation is then recommended.
    """

    def contest(self) -> Contest:
        if self.start and self.start.operator == GIVEN:
            return super().contest()
        return Contest(next(iter(self.front), None), (), self.quality)
