"""The members that a run reports: its start, its front and its baselines, with their scores on each split."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from evoray.engine.context import Context
from evoray.engine.evidence import commonest_label, confirmation_of, gain_of, intervals_of, mistakes_of
from evoray.search.adaptive import front_of
from evoray.search.budget import Spend
from evoray.search.evidence import lead
from evoray.search.interfaces import GIVEN, Candidate, Generation, Score
from evoray.search.recommendation import Challenge, Compare, Recommendation, recommend
from evoray.storage.result import Member


class Archive:
    """It follows from the recorded generations, so a resumed run builds the same one. It needs no service."""

    fitness_split = "validation"
    """The split that the search's own scores are from."""

    def __init__(self, context: Context[Any], metric: str | None = None, tolerance: float = 0) -> None:
        """A challenger is confirmed by `metric`. Without one, scores have no noise, and the best is recommended."""
        self.context, self.objectives, self.metric, self.tolerance = context, context.objectives, metric, tolerance
        self.start: Candidate | None = None
        self.generations = 0
        self.born: dict[str, Candidate] = {}
        self.front: list[Candidate] = []
        self.baselines: dict[str, Candidate] = {}
        self.scores: dict[str, dict[str, Score]] = {"train": {}, "validation": {}, "test": {}}
        self.recommendation: Recommendation | None = None
        self.rejected = Counter[str]()
        self.state: Any = None
        """The method's own state after the latest generation."""

    def add(self, generation: Generation) -> None:
        self.state, self.generations = generation.state, generation.number
        self.born |= {child.id: child for child in generation.children}
        self.rejected.update(generation.rejections)
        self.rejected.update(child.score.error for child in generation.children if child.score.error)
        self.scores[self.fitness_split] |= {child.id: child.score for child in generation.children}
        self.admit([child for child in generation.children if child.score.values], generation)

    def admit(self, children: Sequence[Candidate], generation: Generation) -> None:
        """Update the start and the front. The start is the best given founder, or the best of all if none is given."""
        if not generation.number:
            self.start = self.best_first([each for each in children if each.operator == GIVEN] or children)[0]
        self.front = self.best_first(self.non_dominated([*self.front, *children]))

    def non_dominated(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return front_of(candidates, self.objectives, {})

    def best_first(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return sorted(candidates, key=self.rank)

    def rank(self, member: Candidate) -> tuple[float, ...]:
        """The key that sorts the best member first."""
        return (self.objectives[0].cost(member.score.values),)

    def needs_validation(self) -> list[Candidate]:
        """The members to score on validation before a challenger is picked: those with unanswered rows."""
        return [each for each in self.reported() if each.score.unanswered]

    def add_validation(self, members: Sequence[Candidate], scores: Mapping[str, Score]) -> None:
        new = {each.id: replace(each, score=scores[each.id]) for each in members if not scores[each.id].error}
        self.scores["validation"] |= {name: each.score for name, each in new.items()}
        self.front = self.best_first(self.non_dominated([new.get(each.id, each) for each in self.reported()]))
        self.start = self.start and new.get(self.start.id, self.start)
        self.baselines = {name: new.get(each.id, each) for name, each in self.baselines.items()}

    def incumbent(self) -> Candidate | None:
        """The member that is recommended unless a challenger is confirmed."""
        return self.start if self.metric else next(iter(self.front), None)

    def challengers(self) -> list[Candidate]:
        """The members that may replace the incumbent, the best first."""
        return self.front

    def quality(self, member: Candidate) -> float:
        """The value by which a challenger is picked, where higher is better."""
        return member.score.values[str(self.metric)]

    def price(self, member: Candidate) -> float:
        """The value that `tolerance` trades quality for."""
        return 0

    def hopefuls(self) -> list[Candidate]:
        """The members that may yet be reported, with forecasts as their values. The budget keeps room at their cost."""
        return []

    def calibrated_start(self) -> Candidate | None:
        """The start with offsets for its labels, where the run has one that may be recommended."""
        return None

    def fresh_splits(self, member: Candidate) -> Sequence[str]:
        """The splits that had no part in making or picking a challenger. The calibrated start was never picked."""
        return ("confirmation", "validation") if member == self.calibrated_start() else ("confirmation",)

    def has_seen(self, member: Candidate) -> Collection[int]:
        """The places of the confirmation rows that a member holds as examples, which therefore prove nothing."""
        return ()

    def row_cost(self, member: Candidate) -> Spend | None:
        """The calls, tokens and dollars for scoring one row with this member, where they differ among members."""
        return None

    async def confirm(self, compare: Compare) -> None:
        """Settle the recommendation. Should a cap interrupt that, the best baseline stays and the challenge is open."""
        incumbent, members, calibrated = self.incumbent(), self.challengers(), self.calibrated_start()
        assert incumbent
        baseline, challenges = incumbent, []
        if calibrated:
            # Nothing picked the calibrated start, so the validation rows that it has been scored on can confirm it.
            gap = lead(calibrated.score, incumbent.score, str(self.metric))
            challenges.append(Challenge(calibrated.id, incumbent.id, gap))
            baseline = calibrated if challenges[0].passed else incumbent
        if members[0].id not in (incumbent.id, calibrated and calibrated.id):
            challenges.append(Challenge(members[0].id, baseline.id, None))
        self.recommendation = Recommendation(baseline, challenges)
        # The scores are recorded, so a second pass costs only its cheaper members, and a cap there loses only those.
        for tolerance in dict.fromkeys((0, self.tolerance)):
            choosing = self.quality, compare, self.price, tolerance, calibrated, self.confirmed_earlier()
            self.recommendation = await recommend(incumbent, members, *choosing)

    def confirmed_earlier(self) -> Candidate | None:
        """The member that was recommended before this resume. A luckier challenger that fails must not displace it."""
        earlier = self.context.earlier
        name = str(earlier.recommended) if earlier and earlier.confirmation else ""
        score = self.scores["validation"].get(name)
        return replace(self.born[name], score=score) if score and score.values and name in self.born else None

    def recommended(self) -> Candidate | None:
        return self.recommendation.member if self.recommendation else self.incumbent()

    def reported(self) -> list[Candidate]:
        members = (*self.front, self.start, self.recommended(), *self.baselines.values())
        return list({each.id: each for each in members if each}.values())

    def to_test(self) -> list[Candidate]:
        """The members to score on test, in the order in which a short budget is spent on them."""
        return self.reported()

    def add_tests(self, scores: Mapping[str, Score]) -> None:
        self.scores["test"] |= scores

    def drop(self, ids: Collection[str]) -> None:
        self.front = [each for each in self.front if each.id not in ids]
        self.baselines = {name: each for name, each in self.baselines.items() if each.id not in ids}

    def describe(self, member: Candidate) -> dict[str, Any]:
        """The fields of a `Member` that are the method's own."""
        return {"genome": member.genome}

    def findings(self) -> dict[str, Any]:
        """The fields of the result as they stand. A subclass adds the method's own."""
        chosen, tests, sets = self.recommended(), self.scores["test"], self.context.sets
        listed = [*self.front, chosen] if chosen and chosen.id not in {each.id for each in self.front} else self.front
        validation = self.scores["validation"].get(chosen.id if chosen else "", Score())
        has_rows, metrics = "mistakes" in validation.details, [self.metric, *(each.name for each in self.objectives)]
        return {
            "objectives": self.objectives,
            "baseline": self.start and self._member(self.start),
            "front": list(map(self._member, listed)),
            "recommended": chosen and chosen.id,
            "baselines": {name: self._member(each) for name, each in self.baselines.items()},
            "confirmation": confirmation_of(self.recommendation, str(self.metric)),
            "gain": chosen and self.start and gain_of(metrics, tests.get(chosen.id), tests.get(self.start.id)),
            "commonest": commonest_label(sets) if has_rows else None,
            "mistakes": mistakes_of(validation, sets) if has_rows else None,
            "rejected": dict(self.rejected.most_common()),
        }

    def _member(self, member: Candidate) -> Member:
        scores = {split: each.get(member.id, Score()) for split, each in self.scores.items()}
        values = scores["validation"].values or scores["train"].values
        common: dict[str, Any] = {split: dict(score.values) for split, score in scores.items()}
        common |= {"objectives": {each.name: values[each.name] for each in self.objectives if each.name in values}}
        common["train"] = common["train"] or None
        return Member(
            id=member.id,
            intervals=intervals_of(scores["test"]) if self.metric else None,
            caveats={split: dict(score.caveats) for split, score in scores.items() if score.caveats},
            generation=member.generation,
            operator=member.operator,
            parents=list(member.parents),
            reason=member.reason,
            confusions=scores["test"].details.get("confusions") or None,
            **common | self.describe(member),
        )
