"""The search of a `text` run, and the repeats that keep a noisy function from picking its luckiest candidate."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from numpy.random import Generator

from evoray.engine import Context, Evolution, Forecast, Services, Stage
from evoray.methods.text.archive import TextArchive
from evoray.methods.text.breeding import EDIT, MEND, MERGE, Breeder
from evoray.methods.text.flight import Flight
from evoray.methods.text.scoring import CHECKS, Scorer, failure_in, means_of, repeats_of
from evoray.methods.text.spec import AnyTextSpec
from evoray.search import racing
from evoray.search.adaptive import Adaptive
from evoray.search.budget import Exhausted
from evoray.search.candidates import Candidate, Generation, Genome, Score, digest
from evoray.search.operators import Child, Operator, Proposal, Rejected, made

FOCUS = 0.8
FINALISTS = 4
REPAIRS = 1 / 4
"""The greatest share of a generation that repairs failed children."""


class TextEvolution(Evolution):
    forecast: Forecast

    def __init__(self, context: Context[AnyTextSpec], archive: TextArchive, services: Services) -> None:
        super().__init__(context)
        self.spec, self.archive, self.services, self.number = context.spec, archive, services, 0
        self.scorer = Scorer(context, services)
        self.examples, self.repeats = self.scorer.examples, repeats_of(self.spec, self.scorer.examples)
        self.must_keep_room = bool(self.spec.budget.calls or self.spec.budget.minutes)
        """With such a cap, noise is checked before the search, to reserve budget for the final repeats."""

    def strategy(self) -> "Overlapping":
        breeder = Breeder(self.archive, self.scorer, self.services.backends["operator"])
        flight = Flight(self._screened, self.scorer.function)
        flight.restore((self.archive.state or {}).get("unfinished", ()))
        founders, operators = [Proposal.of(self.scorer.start)], [Operator(EDIT, breeder.edit)]
        settings = self.archive.objectives, self.spec.population, None, None, self.archive.limits, FOCUS
        return Overlapping(founders, operators, *settings, run=self, breeder=breeder, flight=flight)

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        self.number, self.forecast = number, forecast
        if number and self.must_keep_room and self.archive.is_noisy is None:
            await self._check_noise(self.scorer.start)
        rows, budget = len(self.examples.validation), self.context.gateway.budget
        final_rows = rows * (CHECKS * (FINALISTS + 1) + 2 * self.repeats)
        if self.archive.is_noisy and forecast.work.final_rows != final_rows:
            test_rows = len(self.examples.test) or rows * self.repeats
            forecast.work = replace(forecast.work, final_rows=final_rows, test_rows=test_rows)
            budget.keep(forecast.ending())
            if short := [unit for unit, children in forecast.room().items() if children < 1]:
                raise Exhausted(short[0])

    async def score(self, genome: Genome) -> Score:
        """The strategy scores all candidates but the start, whose repeats may use idle actors meanwhile."""
        if self.number:
            return Score(dropped=True)
        async with asyncio.TaskGroup() as tasks:
            if self.must_keep_room and (CHECKS + 1) * len(self.examples.validation) <= len(self.services.actors.actors):
                tasks.create_task(self._check_noise(genome))
            score = await self.scorer.fitness(genome)
        return replace(score, error=score.details["feedback"].rstrip(".\n")) if score.error else score

    async def score_on(self, member: Candidate, split: str) -> Score:
        if examples := getattr(self.examples, split):
            score = await self.scorer.on(member.genome, examples)
        else:
            score = await self.scorer.repeated(member.genome, split, self.repeats) if self.archive.is_noisy else Score()
        if split != "confirmation" or score.error:
            return score
        # A challenger has to lead, so lower values count as higher ones.
        signs = {each.name: 1 if each.maximize else -1 for each in self.archive.objectives}
        columns = {name: [sign * value for value in score.details["columns"][name]] for name, sign in signs.items()}
        return replace(score, details={"columns": columns})

    def is_written(self, child: Candidate) -> bool:
        return child.operator in (EDIT, MEND)

    async def at_the_end(self, stage: Stage) -> None:
        archive = self.archive
        if stage != "before confirmation":
            return
        for member in filter(None, (archive.start, archive.front[0])):
            await self._check_noise(member.genome)
        if archive.is_noisy:
            finalists = {each.id: each for each in (*archive.reported, *archive.best(FINALISTS))}
            again = await racing.rescored(
                [*finalists.values()], lambda each: self.scorer.repeated(each.genome, "check", CHECKS)
            )
            archive.add_repeats(again)
        if archive.is_noisy is not False and archive.start and archive.front[0].id != archive.start.id:
            pair = await racing.rescored(
                [archive.front[0], archive.start], lambda each: self.score_on(each, "confirmation")
            )
            archive.choose_metric(*(each.score for each in pair))
        archive.is_settled = True

    async def _check_noise(self, genome: Genome) -> None:
        """Held-out examples confirm a gain whether or not the function is noisy."""
        if not (self.examples.confirmation or self.archive.is_noisy):
            self.archive.is_noisy = await self.scorer.is_noisy(genome)

    async def _screened(self, genome: Genome, parent: str, shown: Sequence[str]) -> Score:
        """A cap ends only this child's evaluation, since its siblings may be finished and are worth keeping."""
        try:
            if 0 < len(shown) < len(self.examples.validation):
                ours = await self.scorer.outcomes(genome, shown)
                if failure := failure_in(ours):
                    return failure
                theirs = await self.scorer.outcomes(self.archive.candidates[parent].genome, shown)
                objectives = self.archive.objectives
                if not failure_in(theirs) and all(
                    e.cost(means_of(ours)) >= e.cost(means_of(theirs)) for e in objectives
                ):
                    return Score(rows=len(shown), dropped=True)
            return await self.scorer.fitness(genome)
        except* Exhausted:
            pass
        return Score(dropped=True)


@dataclass(kw_only=True)
class Overlapping(Adaptive):
    """A child's evaluation begins as soon as it is written, and may outlast its generation."""

    run: TextEvolution
    breeder: Breeder
    flight: Flight
    _shown: dict[str, Sequence[str]] = field(default_factory=dict)
    _known: set[str] = field(default_factory=set)
    _began: float = 0
    _writing_seconds: float = 0

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        archive, self._began = self.run.archive, time.monotonic()
        if not self._known:
            children = (*archive.candidates.values(), *(child for child, _ in self.flight.children))
            self._known = {digest(each.genome) for each in children}
        leader = min(population, key=archive.rank)
        proposals = [
            Proposal.of(genome, MERGE, (leader, *donors))
            for genome, donors in self.breeder.merges(leader, rng)
            if digest(genome) not in self._known
        ]
        failed = (
            [each for each in archive.latest.children if each.score.error and each.operator == EDIT]
            if archive.latest
            else []
        )
        proposals += map(Operator(MEND, self.breeder.repair).propose, failed[: int(REPAIRS * self.population)])
        # Small generations learn sooner, and large ones fill the actors.
        wanted = min(self._shortfall() / len(self.run.examples.validation), len(self.run.services.actors.actors))
        count = int(max(1, min(max(self.population, wanted), self.run.forecast.children_at(self.run.number))))
        self.offspring = lambda: count
        return list(map(self._launching, [*proposals, *super().propose(population, rng)][:count]))

    async def screen(self, parents: Sequence[Candidate], children: list[Candidate]) -> list[Candidate]:
        if not (run := self.run).number:
            return children
        new = [each for each in children if digest(each.genome) not in self._known]
        self.flight.children += [
            (each, self._shown.get(digest(each.genome, each.parents, each.reason), ())) for each in new
        ]
        self._known.update(digest(each.genome) for each in new)
        self._shown.clear()
        self._writing_seconds = time.monotonic() - self._began

        def may_go_on() -> bool:
            """The last generation waits for all children, and so does one after which the budget may end the search."""
            if not (run.spec.asynchronous and run.services.overlap and run.number < run.spec.last_generation):
                return False
            is_idle = self._shortfall() > 0
            room = run.forecast.room() if is_idle or run.spec.budget.minutes else {}
            return room.pop("minutes", 1) < 1 or (is_idle and min(room.values(), default=2) >= 2)

        return await self.flight.arrivals(run.number, may_go_on)

    def is_fruitful(self, bred: Sequence[Candidate]) -> bool:
        """A child that fails has an error to learn from."""
        return bool(self.run.number and bred)

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        return replace(generation, state={"unfinished": self.flight.saved()}, unfinished=len(self.flight.children))

    def _shortfall(self) -> float:
        actors = len(self.run.services.actors.actors)
        return self.flight.shortfall(actors, self._writing_seconds) if self.run.spec.asynchronous else 0

    def _leaders(self, population: Sequence[Candidate]) -> list[int]:
        return sorted(range(len(population)), key=lambda place: self.run.archive.rank(population[place]))

    def _launching(self, proposal: Proposal) -> Proposal:
        async def make(rng: Generator) -> Child:
            try:
                child = await made(proposal, rng)
            except* Exhausted:
                raise Rejected("over budget") from None
            parents = tuple(each.id for each in proposal.parents)
            shown = self._shown.setdefault(digest(child.genome, parents, child.reason), getattr(child, "shown", ()))
            if self.run.services.overlap and digest(child.genome) not in self._known:
                self.flight.start(child.genome, parents[0], shown)
            return child

        return replace(proposal, make=make)
