"""The front of an `auto` run: whole systems, by their scores out of fold on the training rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from evoray.engine import MARGIN, Context
from evoray.evaluators.prompt.decoding import ratings_of
from evoray.evaluators.system.genome import share_of, source_of, sources_of
from evoray.evaluators.system.imitation import CERTIFIED
from evoray.methods.auto.spec import AutoSpec
from evoray.methods.common.prompt_archive import TaskArchive
from evoray.search.budget import Spend
from evoray.search.candidates import Candidate, Generation, Score, digest
from evoray.search.evidence import lead
from evoray.search.racing import excess
from evoray.search.recommendation import Contest

DEFAULT = "default system"
"""The operator of the system that is fixed before any row is scored: the start with all stages that it can have."""
NEGLIGIBLE = 1 / 8
"""A lead below this share of its 95% interval, which is half a standard error, is not worth paying for."""
OVERHEAD = 1.2
"""The factor by which sending and grading a row add to the time of its stages."""


class AutoArchive(TaskArchive):
    fitness_split = "train"

    def __init__(self, context: Context[AutoSpec]) -> None:
        super().__init__(context, context.data)
        if self.spec.agreement:
            self.fitness_split = "validation"
        self.row_costs: dict[str, Spend] = {}
        """The cost of a row for each kind of student, and for each source by its digest."""
        self.unaffordable: list[str] = []

    def admit(self, children: Sequence[Candidate], generation: Generation) -> None:
        super().admit(children, generation)
        for each in children:
            if each.operator == DEFAULT:
                self.baselines["default"] = each
            if share_of(each.genome) == 1:
                tokens, usd = each.score.values["tokens"], each.score.values["cost"] if self.spec.is_priced() else 0
                *first, last = each.score.details["stages"]
                row = Spend(1, tokens, usd, self._minutes(last)) + ratings_of(self.spec, tokens)
                self.row_costs[digest(source_of(each.genome))] = row
                if first:
                    self.row_costs[each.genome["student"]] = Spend(minutes=self._minutes(first[0]))

    def to_score(self, split: str) -> list[Candidate]:
        """Validation is first scored by the confirmation, since it plays no part in the search."""
        return self.reported if split == "test" else []

    def add_validation(self, members: Sequence[Candidate], scores: Mapping[str, Score]) -> None:
        self.scores["validation"] |= {name: score for name, score in scores.items() if not score.error}

    def contest(self) -> Contest:
        if self.spec.agreement:
            certified = (each for each in self.front if share_of(each.genome) == CERTIFIED)
            return Contest(next(certified, self.start), (), self.quality)

        def allowed(member: Candidate | None) -> Candidate | None:
            return member if member and not excess(member.score.values, self.limits) else None

        earlier = self.context.earlier
        confirmed = self.candidates.get(str(earlier.recommended)) if earlier and earlier.confirmation else None
        contest = replace(super().contest(), challengers=self._thriftiest())
        return replace(contest, confirmed=allowed(confirmed), fallback=allowed(self.baselines.get("default")))

    def row_cost(self, member: Candidate) -> Spend:
        """Systems share the calls of a source, so each counts only those beyond the systems with a smaller share."""
        if self.spec.agreement:
            return sum(self.row_costs.values(), Spend()) if member == self.start else Spend()
        in_turn = filter(None, (self.start, *sorted(self.reported, key=lambda each: share_of(each.genome))))
        return self._cost_beyond(member, list(takewhile(lambda each: each.id != member.id, in_turn)))

    def set_aside_unaffordable(self) -> None:
        """Decide once which members the caps leave no room to confirm and test. Those do not challenge the start."""
        assert self.start and self.latest
        journal, budget = self.context.journal, self.context.gateway.budget
        name = f"unaffordable after generation {self.latest.number} within {sorted(budget.caps.items())}"
        rows = len(self.data.splits["validation"]) + MARGIN.tokens * len(self.data.splits["test"])

        def is_too_costly(member: Candidate) -> bool:
            due = (self._cost_beyond(start, []) + self._cost_beyond(member, [start])) * rows
            return any(getattr(due, unit) > budget.left(unit) for unit in budget.caps if unit != "minutes")

        if journal.fact(name) is None:
            start = self.start
            journal.set_fact(
                name, [e.id for e in self.front if self._cost_beyond(e, [start]).calls and is_too_costly(e)]
            )
        self.unaffordable = journal.fact(name)

    def _cost_beyond(self, member: Candidate, others: Sequence[Candidate]) -> Spend:
        paid, cost = [self._work_of(each) for each in others], Spend()
        for key, share in self._work_of(member).items():
            cost += self.row_costs.get(key, Spend()) * max(0, share - max([0, *(each.get(key, 0) for each in paid)]))
        return cost

    def _work_of(self, member: Candidate) -> dict[str, float]:
        """All that a system may share with others, with its share of rows. An embedded model answers whole blocks."""
        sources = list(map(digest, sources_of(member.genome)))
        work: dict[str, float] = dict.fromkeys([member.genome.get("student", ""), *sources], 1)
        if sources and not self.spec.is_embedded():
            work[sources[-1]] = share_of(member.genome)
        return work

    def child_cost(self) -> Spend | None:
        """Children resemble the leader, whose readout may be far quicker than the start's answers."""
        if self.spec.agreement or len(self.spec.models) > 1 or not self.population:
            return None
        return self.row_costs[digest(source_of(min(self.population, key=self.rank).genome))]

    def _thriftiest(self) -> list[Candidate]:
        """The front, led by the cheapest member that beats the start and is practically as good as the best."""

        def is_as_good(member: Candidate) -> bool:
            best, own = front[0].score, member.score
            gap = lead(best, own, str(self.metric), skipped={*best.unanswered, *own.unanswered})
            is_ahead = self.start and self.quality(member) > self.quality(self.start)
            return bool(is_ahead and gap and gap.mean <= NEGLIGIBLE * (gap.high - gap.low))

        front = [each for each in self.front if each.id not in self.unaffordable] or self.front
        first = sorted(filter(is_as_good, front), key=self.price)[:1]
        return [*first, *(each for each in front if each not in first)]

    def _minutes(self, stage: Mapping[str, Any]) -> float:
        """A stage's time for a row. Where any model is an endpoint, the forecast goes by the run's average."""
        return OVERHEAD * ((stage["milliseconds"] or 0) + 1) / 60_000 if self.spec.is_embedded() else 0

    def describe(self, member: Candidate) -> dict[str, Any]:
        genome, system = member.genome, dict(member.score.details["system"])
        latest = self.scores["test"].get(member.id) or member.score
        own = {"stages": latest.details["stages"], "label_bias": system.pop("label_bias", None)}
        own["objectives"] = {each.name: member.score.values[each.name] for each in self.objectives}
        system = {
            "inputs": list(self.data.inputs),
            "optional": self.data.optional_inputs,
            "labels": list(self.data.labels),
            "encoder": self.spec.encoder,
        } | system
        system |= {name: genome[name] for name in ("retrieved", "shortlist") if name in genome}
        if "cheap_model" in genome:
            system["cheap_decoding"] = self.decoding({"task_model": genome["cheap_model"]})
        return super().describe(member) | own | {"system": system}

    def findings(self) -> dict[str, Any]:
        """An agreement is a promise to lose little, so it has no gain over the start."""
        return super().findings() | ({"gain": None, "mistakes": None} if self.spec.agreement else {})
