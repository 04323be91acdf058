"""The members that a run reports: its start, its front and its baselines, with their scores on each split."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from evoray.engine.context import Context
from evoray.search.adaptive import front_of
from evoray.search.budget import Spend
from evoray.search.candidates import GIVEN, Candidate, Generation, Score
from evoray.search.racing import excess
from evoray.search.recommendation import Contest, Recommendation


class Archive:
    """It is built from the recorded generations alone, so a resumed run builds the same one."""

    fitness_split = "validation"
    """The split that the search's own scores are from."""

    def __init__(self, context: Context[Any], metric: str | None = None) -> None:
        """A challenger is confirmed by `metric`. Without one, scores have no noise, and the best is recommended."""
        self.context, self.objectives, self.metric = context, context.objectives, metric
        self.limits = context.spec.limits()
        self.start: Candidate | None = None
        self.latest: Generation | None = None
        self.candidates: dict[str, Candidate] = {}
        self.front: list[Candidate] = []
        self.baselines: dict[str, Candidate] = {}
        self.scores: dict[str, dict[str, Score]] = {"train": {}, "validation": {}, "test": {}}
        self.recommendation: Recommendation | None = None
        self.rejected = Counter[str]()

    @property
    def state(self) -> Any:
        """What the strategy had learnt by the end of the latest generation."""
        return self.latest and self.latest.state

    @property
    def population(self) -> Sequence[Candidate]:
        return self.latest.population if self.latest else ()

    @property
    def recommended(self) -> Candidate | None:
        return self.recommendation.member if self.recommendation else self.contest().incumbent

    @property
    def reported(self) -> list[Candidate]:
        members = (*self.front, self.start, self.recommended, *self.baselines.values())
        return list({each.id: each for each in members if each}.values())

    def add(self, generation: Generation) -> None:
        self.latest = generation
        self.candidates |= {child.id: child for child in generation.children}
        self.rejected.update(generation.rejections)
        self.rejected.update(child.score.error for child in generation.children if child.score.error)
        self.scores[self.fitness_split] |= {child.id: child.score for child in generation.children}
        self.admit([child for child in generation.children if child.score.values], generation)

    def admit(self, children: Sequence[Candidate], generation: Generation) -> None:
        """Update the start and the front. The start is the best given founder, or the best of all if none is given."""
        if not generation.number:
            self.start = min([each for each in children if each.operator == GIVEN] or children, key=self.rank)
        self.front = sorted(self.non_dominated([*self.front, *children]), key=self.rank)

    def non_dominated(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return front_of(candidates, self.objectives, self.limits)

    def rank(self, member: Candidate) -> tuple[float, ...]:
        """The key that sorts the best member first."""
        return (self.objectives[0].cost(member.score.values),)

    def to_score(self, split: str) -> list[Candidate]:
        """The members to score on validation again or on test, in the order in which a short budget is spent."""
        return [each for each in self.reported if split == "test" or each.score.unanswered]

    def add_validation(self, members: Sequence[Candidate], scores: Mapping[str, Score]) -> None:
        new = {each.id: replace(each, score=scores[each.id]) for each in members if not scores[each.id].error}
        self.scores["validation"] |= {name: each.score for name, each in new.items()}
        self.front = sorted(self.non_dominated([new.get(each.id, each) for each in self.reported]), key=self.rank)
        self.start = self.start and new.get(self.start.id, self.start)
        self.baselines = {name: new.get(each.id, each) for name, each in self.baselines.items()}

    def contest(self) -> Contest:
        """The start is the incumbent. If it violates a constraint, the best member that satisfies them all is."""
        earlier, start, first = self.context.earlier, self.start, next(iter(self.front), None)
        if not self.metric:
            return Contest(first, (), lambda member: 0)
        confirmed, name = None, str(earlier.recommended) if earlier and earlier.confirmation else ""
        score = self.scores["validation"].get(name, Score())
        if name in self.candidates and score.values and not excess(score.values, self.limits):
            confirmed = replace(self.candidates[name], score=score)
        incumbent = start if start and not excess(start.score.values, self.limits) else first
        return Contest(incumbent, self.front, lambda member: member.score.values[str(self.metric)], confirmed=confirmed)

    def row_cost(self, member: Candidate) -> Spend | None:
        """The calls, tokens and dollars for scoring one row with this member, where they differ among members."""
        return None

    def child_cost(self) -> Spend | None:
        """The expected cost of a row with a new member, if that is not the cost of the costliest reported one."""
        return None

    def describe(self, member: Candidate) -> dict[str, Any]:
        """The fields of a `Member` that are the method's own."""
        return {"genome": member.genome}

    def findings(self) -> dict[str, Any]:
        """The fields of the `Result` that are the method's own."""
        return {}
