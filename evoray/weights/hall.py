"""The members worth reporting. Fitness is measured on train rows, so the validation split chooses among survivors."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, pstdev

from evoray.search import pareto
from evoray.search.interfaces import GIVEN, Candidate, Generation, Score
from evoray.spec.weights import EgaSpec, WeightsSpec
from evoray.weights.methods import AVERAGE
from evoray.weights.problem import PICKING, Plan, objectives_of

Spread = dict[str, dict[str, float]]
"""For each objective its `mean`, `deviation` and `best`."""


class Hall:
    """Follows from the recorded generations alone, so a resumed run builds the same one."""

    def __init__(self, spec: EgaSpec | WeightsSpec) -> None:
        self.spec, self.objectives = spec, objectives_of(spec)
        self.validation: dict[str, Score] = {}
        self.ancestry: dict[str, dict[str, float]] = {}
        self.history: list[dict[str, Spread]] = []
        self.population: Sequence[Candidate] = ()
        self.references: dict[str, Candidate] = {}
        """The founders that are compared with: the user's classifiers and their average."""
        self.baseline: Candidate | None = None
        self.challenger: Candidate | None = None
        """The best on the first half of validation, so that the second half can confirm it."""
        self._best: list[Candidate] = []

    @property
    def front(self) -> list[Candidate]:
        """The best on validation first. For ega the last generation's fittest stands beside it."""
        return self._best + [
            each for each in self._fittest if isinstance(self.spec, EgaSpec) and each not in self._best
        ]

    @property
    def _fittest(self) -> list[Candidate]:
        """The first of the population that has a validation score."""
        return [each for each in self.population if not self.validation[each.id].error][:1]

    @property
    def reported(self) -> list[Candidate]:
        members = [*self.front, *filter(None, [self.baseline]), *self.references.values()]
        return list({member.id: member for member in members}.values())

    def unseen(self, generation: Generation) -> list[Candidate]:
        """Those that `add` needs validation scores for: the new survivors, and all founders."""
        wanted = generation.population if generation.number else generation.children
        return [each for each in wanted if each.id not in self.validation and not each.score.error]

    def add(self, generation: Generation, validation: Mapping[str, Score]) -> None:
        new = self.unseen(generation)
        self.validation |= validation
        self.ancestry |= {each.id: self._ancestry(each) for each in new}
        self.population = generation.population
        valid = [each for each in new if not self.validation[each.id].error]
        if not generation.number:
            given = [each for each in valid if each.operator == GIVEN]
            self.baseline = next(iter(self._best_first(given or valid)), None)
            self.references = {each.id: each for each in given if len(given) > 1}
            self.references |= {each.operator: each for each in valid if each.operator == AVERAGE}
        entrants = self._fittest if isinstance(self.spec, EgaSpec) else valid
        self._best = self._non_dominated([*self._best, *entrants])
        contenders = [*filter(None, [self.challenger]), *entrants]
        self.challenger = max(contenders, key=self.quality, default=None)
        scores = {"train": [each.score for each in self.population]}
        scores["validation"] = [self.validation[each.id] for each in self.population]
        self.history.append({split: self._spread(each) for split, each in scores.items()})

    def quality(self, member: Candidate) -> float:
        """The mean of a member's objectives on the first half of validation, or on all of it where that has none."""
        score = self.validation[member.id]
        whole = -float(pareto.costs_of([replace(member, score=score)], self.objectives).mean())
        return round(score.details.get(PICKING, whole), 12)

    def _non_dominated(self, members: Sequence[Candidate]) -> list[Candidate]:
        """No two with equal values, and no more than a population, so that the disk they take stays bounded."""
        ordered = {each.id: each for each in self._best_first(members)}
        judged = [replace(each, score=self.validation[each.id]) for each in ordered.values()]
        distinct = {tuple(pareto.costs_of([each], self.objectives)[0]): each for each in reversed(judged)}
        front = pareto.front(list(distinct.values()), self.objectives)
        others = [each.id for each in pareto.survivors(front, self.objectives, len(front)) if each is not judged[0]]
        kept = {each.id for each in judged[:1]}.union(others[: self.spec.population - 1])
        return [each for each in ordered.values() if each.id in kept]

    def _best_first(self, members: Sequence[Candidate]) -> list[Candidate]:
        """By the mean of the objectives on validation. Of equals the older comes first."""

        def cost(member: Candidate) -> tuple[float, int]:
            costs = pareto.costs_of([replace(member, score=self.validation[member.id])], self.objectives)
            return round(float(costs.mean()), 12), member.generation

        return sorted(members, key=cost)

    def _ancestry(self, member: Candidate) -> dict[str, float]:
        """EGA, appendix A.2. A child takes from each parent by the size of that parent's factor in the crossover."""
        plan, shares = Plan(**member.genome), Counter[str]()
        if plan.groups:
            return {group: count / len(plan.groups) for group, count in Counter(plan.groups).items()}
        beta = self.spec.beta if isinstance(self.spec, EgaSpec) else fmean(self.spec.beta)
        for parent, factor in zip(member.parents, (1 + beta, 1 - beta), strict=True):
            weight = abs(factor) / (abs(1 + beta) + abs(1 - beta))
            shares.update({group: weight * share for group, share in self.ancestry[parent].items()})
        return dict(shares.most_common())

    def _spread(self, scores: Sequence[Score]) -> Spread:
        spread = {}
        for objective in self.objectives:
            if values := [score.values[objective.name] for score in scores if not score.error]:
                best = max(values) if objective.maximize else min(values)
                spread[objective.name] = {"mean": fmean(values), "deviation": pstdev(values), "best": best}
        return spread
