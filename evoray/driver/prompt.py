"""A run of the `prompt` recipe."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evoray.data.dataset import Dataset
from evoray.driver.answers import decoding, grader, prepare
from evoray.driver.capped import CappedRun
from evoray.driver.events import EventLoop
from evoray.driver.evidence import commonest_label, confirmation_of, examples_among, gain_of, intervals_of, mistakes_of
from evoray.driver.finals import Finals
from evoray.driver.forecast import Forecast
from evoray.driver.services import Services, services
from evoray.errors import InputError
from evoray.llm.budget import Spend
from evoray.prompts.frugal.finals import best_first, metric_of
from evoray.prompts.frugal.method import WRITTEN, method_of
from evoray.prompts.frugal.problem import FrugalProblem
from evoray.prompts.frugal.rewriting import Rewriter
from evoray.prompts.frugal.task import cost_name, objectives_of, rows_of
from evoray.prompts.instruction import Instruction, template_of, text_of
from evoray.prompts.operators import Operators
from evoray.prompts.start import check_starts
from evoray.report.progress import Progress
from evoray.runs.folder import RunFolder
from evoray.runs.result import Member, Template
from evoray.search.adaptive import excess, front_of
from evoray.search.interfaces import GIVEN, Candidate, Generation, Score, Stalled
from evoray.search.loop import Search
from evoray.search.recommendation import Recommendation, recommend
from evoray.spec.prompt import PromptSpec


class PromptRun(CappedRun):
    spec: PromptSpec

    def __init__(self, folder: RunFolder, spec: PromptSpec, sets: Mapping[str, Dataset], progress: Progress) -> None:
        super().__init__(folder, spec, sets, progress)
        self.data = rows_of(sets[""])
        self.forecast = Forecast(self, spec, self.data)
        self.completed: dict[str, Candidate] = {}
        """The members whose unanswered validation rows were asked again at the end, with their new scores."""
        measured = start.score.values if (start := self._start()) else spec.constraints
        if unknown := [name for name in spec.constraints if name not in measured]:
            raise InputError(f"constraints: this run has measured {', '.join(measured)}, and no {unknown[0]}.")
        self.front = self._front_with([child for generation in self.past for child in generation.children])
        self.tests: dict[str, Score] = {}

    def search(self, loop: EventLoop) -> None:
        spec = self.spec
        loads = partial(prepare, spec, self.data, self.journal) if spec.pipeline or spec.model.embedded else None
        with services(self, loads, loop) as up:
            self.publish("running")
            loop.run(self._search(up))

    def findings(self) -> dict[str, Any]:
        spec, start = self.spec, self._start()
        chosen = self.recommendation.member if self.recommendation else self._incumbent()
        tests = (self.tests.get(each.id) if each else None for each in (chosen, start))
        return {
            "objectives": objectives_of(spec),
            "scoring": spec.scoring,
            "baseline": start and self._member(start),
            "front": [self._member(each) for each in best_first(self.front, spec)],
            "recommended": chosen and chosen.id,
            "confirmation": confirmation_of(self.recommendation, metric_of(spec)),
            "commonest": commonest_label(self.sets),
            "baselines": {},
            "gain": gain_of([metric_of(spec)], *tests),
            "mistakes": chosen and mistakes_of(chosen.score, self.sets),
            "unit": "usd" if spec.model.price.paid else "tokens",
            "operators": self.past[-1].state if self.past else {},
            "decoding": None if spec.pipeline else decoding(spec, self.data, self.gateway),
        }

    def final_spend(self) -> Spend:
        return self.forecast.final(self._reported())

    def child_spend(self) -> Spend:
        return self.forecast.child(self._reported())

    def fit_generation(self, children: float) -> bool:
        """Most children lose their race, so twice as many begin as could win it."""
        self.method.offspring = int(min(2 * children, self.spec.population))
        self.problem.one_by_one = children < 4 * self.spec.population
        return children >= 1

    def is_written(self, child: Candidate) -> bool:
        return child.operator in WRITTEN

    async def check_start(self) -> None:
        if not self.spec.pipeline:
            await check_starts(self.spec, self.problem.first_outcomes)

    async def _search(self, up: Services) -> None:
        spec = self.spec
        grade, record_so_far = grader(spec, self.data, up, self.gateway), self.past[-1].state if self.past else {}
        problem = self.problem = FrugalProblem(spec, self.data, grade, self.journal.once)
        writer = Operators(up.asks["operator"], self.data, spec.operator.temperature, False, spec.examples)
        self.method = method_of(spec, Rewriter(writer, spec.frozen, problem.mistakes), record_so_far)

        async def record(generation: Generation) -> None:
            self.front = self._front_with([*self.front, *generation.children])
            self.commit(self.method.credit(generation))
            await problem.race_against(self.front, generation.population[:1], len(self.past))

        await problem.race_against(self.front, self.past[-1].population[:1] if self.past else (), len(self.past))
        await self.evolve(Search(problem, self.method, spec.seed, self.progress, up.overlap), record)
        if not self.past:
            return
        if not self.front:
            nearest = self.past[-1].population[0]
            values = ", ".join(f"{name} {nearest.score.values[name]:g}" for name in spec.constraints)
            raise Stalled(f"No prompt meets the constraints. The nearest has {values}. Relax them, or add generations.")
        finals = Finals(
            lambda member, split: problem.on_split(member.genome, split),
            metric_of(spec),
            self.progress,
            self.gateway.ask_again,
            partial(examples_among, self.data),
        )
        await self._confirm(finals)
        async with self.capped():
            await self._test(finals)
        if self.recommendation and self.recommendation.member.id in self.tests:
            if untested := [each.id for each in self.front if each.id not in self.tests]:
                self.progress.say(f"Note: the front is without {', '.join(untested)}, for want of a test.")
            self.front = [each for each in self.front if each.id in self.tests]

    async def _confirm(self, finals: Finals) -> None:
        """Validation rows that went unanswered are asked again first, so that they do not pick the challenger."""
        spec, start, incumbent = self.spec, self._start(), self._incumbent()
        assert start and incumbent
        best = best_first(self.front, spec)[0]

        async def recommending() -> Recommendation:
            self.gateway.ask_again()
            if incomplete := [each for each in self._reported() if each.score.unanswered]:
                scores = await finals.scores(incomplete, "validation")
                self.completed = {m.id: replace(m, score=scores[m.id]) for m in incomplete if not scores[m.id].error}
                self.front = self._front_with([self.completed.get(m.id, m) for m in self._reported()]) or self.front
            members, rival = best_first(self.front, spec), self._incumbent() or incumbent
            return await recommend(rival, members, quality, finals.compare, price, spec.tolerance)

        def quality(member: Candidate) -> float:
            return member.score.values[finals.metric]

        def price(member: Candidate) -> float:
            return member.score.values[cost_name(spec)]

        self.recommendation = await self.confirmed(recommending, incumbent, best, self.forecast.test([start, best]))

    async def _test(self, finals: Finals) -> None:
        """The recommended member and the start go first. The others follow, the best first, as the budget allows."""
        start = self._start()
        assert self.recommendation and start
        self.progress.say(f"Scoring the front of {len(self.front)} and the start on the test split.")
        for name, score in (await finals.scores([self.recommendation.member, start], "test")).items():
            if score.error:
                raise Stalled(f"{name} cannot be scored on the test split: {score.error}.")
            self.tests[name] = score
        others: list[Candidate] = []
        for candidate in best_first([each for each in self.front if each.id not in self.tests], self.spec):
            if unit := self.forecast.lacks([*others, candidate]):
                self.cap = self.cap or unit
            else:
                others.append(candidate)
        for name, score in (await finals.scores(others, "test")).items():
            if score.error:
                self.progress.say(f"Note: {name} cannot be scored on the test split: {score.error}.")
            else:
                self.tests[name] = score

    def _front_with(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        return front_of(candidates, objectives_of(self.spec), self.spec.limits())

    def _start(self) -> Candidate | None:
        given = [each for generation in self.past[:1] for each in generation.children if each.operator == GIVEN]
        return next((self.completed.get(each.id, each) for each in best_first(given, self.spec)), None)

    def _incumbent(self) -> Candidate | None:
        """The start, unless it breaks a constraint. The best member that meets them has nothing to prove then."""
        start = self._start()
        if start and not excess(start.score.values, self.spec.limits()):
            return start
        return next(iter(best_first(self.front, self.spec)), None)

    def _reported(self) -> list[Candidate]:
        return list({each.id: each for each in (*self.front, self._start()) if each}.values())

    def _member(self, candidate: Candidate) -> Member:
        instruction, test = Instruction.of(candidate.genome), self.tests.get(candidate.id, Score())
        content, slots = template_of(instruction, self.data)
        scores = {"validation": candidate.score, "test": test}
        return Member(
            id=candidate.id,
            text=text_of(instruction, self.data),
            template=None if self.spec.pipeline else Template(content=content, placeholders=slots),
            objectives={name: candidate.score.values[name] for name in self.spec.objectives},
            validation=dict(candidate.score.values),
            test=dict(test.values),
            intervals=intervals_of(test),
            caveats={split: dict(score.caveats) for split, score in scores.items() if score.caveats},
            unmatched=(test.details or candidate.score.details)["unmatched"] or None,
            generation=candidate.generation,
            operator=candidate.operator,
            parents=list(candidate.parents),
        )
