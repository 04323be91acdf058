"""One process's work on a run of any method, new or resumed. Finished work is read from the journal."""

import asyncio
import math
import sqlite3
from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from numpy.random import default_rng

from evoray.backends.gateway import Gateway
from evoray.data.dataset import Sets
from evoray.engine import pacing
from evoray.engine.archive import Archive
from evoray.engine.context import Context
from evoray.engine.event_loop import EventLoop
from evoray.engine.evolution import Evolution
from evoray.engine.finals import Finals
from evoray.engine.forecast import Forecast
from evoray.engine.operator_watch import SHORT_TRIAL, OperatorGaveOut, OperatorWatch
from evoray.engine.results import result_fields
from evoray.engine.services import Allocation, services
from evoray.engine.specs import definition_of
from evoray.errors import InputError, Lost, RunError, first_of
from evoray.formatting import listed
from evoray.report.progress import Progress
from evoray.search.budget import Budget, Exhausted, Spend
from evoray.search.candidates import Candidate, Crashed, Generation, NoValidOffspring, Stalled
from evoray.search.loop import Search
from evoray.search.operators import made
from evoray.search.outcomes import Evaluator
from evoray.search.racing import excess
from evoray.spec.common import ONLY_SET, Spec
from evoray.storage.folder import RESULT, RunFolder, read_result
from evoray.storage.result import Result, Status, Usage

CLOSING_MINUTES = 0.05
"""The time that is kept for stopping Ray and writing the result."""
STARTS = 5
"""How often the actors may start anew, where a lost machine had values that all of them need."""
PACE = "minutes a row"
PATIENCE = 50
"""The generations without a gain after which a search ends that has only its budget to stop it."""


class Settled(Exception):
    """The search has found all that it is likely to find."""


@dataclass(frozen=True)
class Retest:
    """What `evaluate` does in place of a search: it tests these members of the run in `path`."""

    path: Path
    members: Sequence[Candidate]
    """The recommended member and the start come first."""
    findings: Callable[[Archive], dict[str, Any]]


class Run:
    def __init__(
        self,
        spec: Spec,
        sets: Sets,
        folder: RunFolder,
        progress: Progress,
        allocation: Allocation | None = None,
        retest: Retest | None = None,
    ) -> None:
        self.spec, self.folder, self.journal, self.progress = spec, folder, folder.journal, progress
        self.definition, self.allocation, self.retest = definition_of(spec.method), allocation, retest
        self.past, self.budget = self.journal.generations(), Budget(spec.caps(), self.journal)
        path, gateway = retest.path if retest else folder.path, Gateway(self.journal, progress.say, self.budget)
        earlier = read_result(path) if (self.past or retest) and (path / RESULT).exists() else None
        objectives = self.definition.objectives(spec)
        self.context = Context(spec, sets, objectives, path, self.journal, gateway, progress, earlier)
        self.archive = self.definition.archive(self.context)
        for generation in self.past:
            self.archive.add(generation)
        self.callbacks: Sequence[Callable[[Result], object]] = ()
        """They get the result after each generation."""
        self.cap: str | None = None
        """The key of the budget that has ended the work."""
        self.halt: str | None = None
        """Why the search ended before its last generation, where that was no cap."""

    def drive(self) -> Result:
        """Do the work, and publish the result however that ends, unless the input is refused."""
        try:
            with self.journal.keeping_time(self._seconds), EventLoop() as loop:
                self._with_services(loop)
            return self.publish("stopped" if self.cap or self.halt else "finished", self.halt)
        except Stalled as stalled:
            self.journal.forget_dead_ends("operator" if isinstance(stalled, NoValidOffspring) else None)
            forms = {NoValidOffspring: f"{stalled} {self.spec.NO_CHILD_HINT}", Crashed: f"A needed call {stalled}."}
            self.publish("failed", message := forms.get(type(stalled), str(stalled)))
            raise RunError(message) from None
        except Exhausted as exhausted:
            self.cap = str(exhausted)
            return self.publish("stopped")
        except InputError:
            raise
        except Exception as error:
            # On a full disk the last result stays, and the first error is the one to tell.
            with suppress(RunError, sqlite3.OperationalError):
                self.publish("failed", str(error) if isinstance(error, RunError) else repr(error))
            raise
        except BaseException:
            self.publish("stopped")
            raise

    def publish(self, status: Status, error: str | None = None) -> Result:
        fields = self.retest.findings(self.archive) if self.retest else result_fields(self.archive)
        fields, seconds = {"generations": max(0, len(self.past) - 1)} | fields, self._seconds()
        usage = Usage(**self.journal.usage(), seconds=seconds)
        result = Result(status=status, error=error, cap=self.cap, method=self.spec.method, usage=usage, **fields)
        self.journal.set_fact("seconds", seconds)
        self.folder.write_result(result)
        return result

    def commit(self, generation: Generation) -> None:
        self.journal.commit(generation)
        self.past.append(generation)
        self.archive.add(generation)
        result = self.publish("running")
        self.progress.generation(generation, self.spec.last_generation, self.definition.view(result))
        for callback in self.callbacks:
            callback(result)

    def _with_services(self, loop: EventLoop) -> None:
        for starts in range(1, STARTS + 1):
            before = self.budget.spent.minutes
            try:
                with services(self.context, self.definition.hosting.host, loop, self.allocation, starts > 1) as running:
                    self.publish("running")
                    if "minutes" in self.budget.caps and not (self.past or self.retest or self.journal.fact(PACE)):
                        evolution = self.definition.evolution(self.context, self.archive, running)
                        loop.run(self._fit_rows(evolution, running.workers(self.spec)))
                    work = self.definition.workload(self.spec, self.context.sets)
                    start_up = Spend(minutes=self.budget.spent.minutes - before)
                    evolution = self.definition.evolution(self.context, self.archive, running)
                    forecast = Forecast(work, self.archive, self.budget, start_up)
                    loop.run(self._work(evolution, forecast, running.overlap and evolution.overlap))
                    return
            except Lost:
                if starts == STARTS:
                    raise
                self.progress.say("A machine was lost with values that all actors need. The actors start anew.")

    async def _fit_rows(self, evolution: Evolution, workers: int) -> None:
        """Shrink the splits, if the start could not otherwise be scored, challenged and tested in time."""
        if not (evaluator := evolution.evaluator) or ONLY_SET not in self.context.sets:
            return
        pace, rng = None, default_rng(self.spec.seed)
        async with self._capped():
            start = await made(evolution.strategy().initial_population(rng)[0], rng)
            pace = await pacing.minutes_a_row(evaluator, start.genome, workers, self._minutes_left())
        if not pace:
            return
        work = self.definition.workload(self.spec, self.context.sets)
        if (splits := pacing.within(evaluator.examples, work, self._minutes_left() / pace)) != evaluator.examples:
            data = replace(self.context.data, splits=splits)
            self.journal.forget_scores()
            self.journal.set_fact("data", {ONLY_SET: asdict(data)})
            self.context = replace(self.context, sets={ONLY_SET: data})
            self.archive = self.definition.archive(self.context)
            self.progress.say(
                f"A row takes {60 * pace:.2g} s here. To end within budget.minutes, the run uses "
                f"{len(splits['validation'])} validation rows and {len(splits['test'])} test rows."
            )
        self.journal.set_fact(PACE, pace)

    async def _work(self, evolution: Evolution, forecast: Forecast, overlap: bool) -> None:
        finals = Finals(evolution.score_on, self.archive)
        if self.retest:
            async with self._capped():
                for members in (self.retest.members[:2], self.retest.members[2:]):
                    await self._test(finals, members, needed={each.id for each in members})
            return
        search = Search(evolution.score, evolution.strategy(), self.spec.seed, self.progress, overlap)
        watch = OperatorWatch(self.context.gateway, evolution.is_written, self.past)
        try:
            await self._evolve(evolution, search, forecast, watch)
        except Settled as settled:
            self.progress.say(f"The search stops here. {settled}")
        except NoValidOffspring as error:
            # A start that gets every row right is a result, whether or not a child can be made of it.
            start = self.archive.start
            if not (isinstance(error, OperatorGaveOut) or (start and start.score.details.get("mistakes") == [])):
                raise
            self.journal.forget_dead_ends("operator")
            self.halt = f"{error} {self.spec.NO_CHILD_HINT}" if watch.wasted >= SHORT_TRIAL else None
            self.progress.say(f"The search stops here. {error}")
        if forecast.has_postponed_scores:
            await self._score_postponed(evolution, search, forecast)
        if self.past:
            await self._conclude(evolution, forecast, finals)

    async def _evolve(self, evolution: Evolution, search: Search, forecast: Forecast, watch: OperatorWatch) -> None:
        """Breed until the last generation, or until the budget has room only for what follows the search."""

        async def prepare() -> None:
            if len(self.past) > self.spec.last_generation:
                # A cap may have cut the last generation short.
                self.cap = self.budget.exhausted
                return
            if not forecast.has_postponed_scores:
                self._check_progress()
            if self.past and self.budget.caps:
                self.budget.keep(ending := forecast.ending())
                clock.reschedule(self._deadline())
                # No call begins in the last stretch before that deadline, so that those in flight can end.
                self.budget.keep(ending + Spend(minutes=min(1, self.budget.caps.get("minutes", 0) / 8)))
                unit, children = min(forecast.room().items(), key=lambda pair: pair[1])
                if children < (1 if forecast.work.raced_rows else forecast.work.offspring):
                    raise Exhausted(unit)
            await evolution.before_generation(len(self.past), forecast)

        async def record(generation: Generation) -> None:
            watch.observe(generation, is_last=generation.number == self.spec.last_generation)
            await evolution.before_commit(generation)
            self.commit(generation)
            evolution.after_publish()
            await prepare()

        async with self._capped() as clock:
            await prepare()
            await search.evolve(list(self.past), self.spec.last_generation, record)
        if self.cap:
            self.progress.say(f"The search stops here, to stay within budget.{self.cap}.")

    async def _score_postponed(self, evolution: Evolution, search: Search, forecast: Forecast) -> None:
        async def record(generation: Generation) -> None:
            self.commit(generation)

        forecast.is_closing = True
        async with self._capped(forecast.ending()):
            await evolution.before_generation(len(self.past), forecast)
            await search.evolve(list(self.past), len(self.past), record)

    def _check_progress(self) -> None:
        """A search with no last generation must end even where its budget never runs out, or buys nothing any more."""
        newest = max((each.generation for each in self.archive.front), default=0)
        if self.spec.last_generation == math.inf and len(self.past) > newest + PATIENCE:
            raise Settled(f"No child has reached the front in {PATIENCE} generations.")

    async def _conclude(self, evolution: Evolution, forecast: Forecast, finals: Finals) -> None:
        """Settle the recommendation, and then test it, the start, and as many others as the budget allows."""
        archive, start = self.archive, self.archive.start
        assert start
        if not (contest := archive.contest()).incumbent:
            raise Stalled(_none_within_limits(archive))
        if contest.challengers:
            room_for_test = forecast.test([start, contest.challengers[0]])
            async with self._capped(room_for_test):
                if unvalidated := archive.to_score("validation"):
                    archive.add_validation(unvalidated, await finals.scores(unvalidated, "validation"))
            if not archive.contest().incumbent:
                raise Stalled(_none_within_limits(archive))
            spare_rows = forecast.spare_rows() if self.cap else 0
            async with self._capped(room_for_test):
                await evolution.at_the_end("before confirmation")
                if evolution.evaluator:
                    finals.choose_rows(archive.contest(), evolution.evaluator.examples, spare_rows)
                await finals.confirm(archive.contest())
        async with self._capped():
            await evolution.at_the_end("before test")
            if forecast.work.test_rows:
                self.progress.say("Scoring the front and the start on the test split.")
            first = [archive.recommended or start, start]
            others = [each for each in archive.to_score("test") if each.id not in {first[0].id, start.id}]
            if evolution.evaluator and self.context.sets:
                await self._test_in_time(evolution.evaluator, forecast, finals, first)
            needed = {each.id for each in first}
            if self.budget.caps and forecast.work.test_rows:
                await self._test(finals, first, needed)
                await self._test(finals, self._affordable(others, forecast), needed=())
            else:
                # All go at once, which keeps every actor busy.
                await self._test(finals, first + others, needed)
            await evolution.at_the_end("after test")
        if start.id in archive.scores["test"]:
            if untested := [each.id for each in others if each.id not in archive.scores["test"]]:
                self.progress.say(f"Note: the result leaves out {listed(untested)}, which could not be tested.")
                archive.front = [each for each in archive.front if each.id not in untested]
                archive.baselines = {name: each for name, each in archive.baselines.items() if each.id not in untested}
            self.publish("running")
            evolution.after_publish()

    def _affordable(self, members: Sequence[Candidate], forecast: Forecast) -> list[Candidate]:
        """Those of the members that the budget has room to test. A cap that leaves one out is noted."""
        if not self.budget.lacks(forecast.test(members)):
            return list(members)
        affordable: list[Candidate] = []
        for member in members:
            if unit := self.budget.lacks(forecast.test([*affordable, member])):
                self.cap = self.cap or unit
            else:
                affordable.append(member)
        return affordable

    async def _test_in_time(
        self, evaluator: Evaluator, forecast: Forecast, finals: Finals, members: Sequence[Candidate]
    ) -> None:
        """Test on as many rows as half of the time has room for, again and again, so that a slowdown loses few."""
        pace = forecast.test(members).minutes / max(1, forecast.work.test_rows)
        while rows := self.context.trials.extend_test(evaluator, self._minutes_left() / 2 / max(pace, 1e-9)):
            began = self.budget.spent.minutes
            await self._test(finals, members, needed={each.id for each in members})
            pace = (self.budget.spent.minutes - began) / rows
        if (score := self.archive.scores["test"].get(members[0].id)) and score.rows < forecast.work.test_rows:
            self.cap = "minutes"

    async def _test(self, finals: Finals, members: Sequence[Candidate], needed: Collection[str]) -> None:
        """A member that cannot be scored ends the run if its id is among those that are `needed`."""
        scores = await finals.scores(members, "test")
        for name, score in scores.items():
            if score.error and name in needed:
                raise Stalled(f"{name} cannot be scored on the test split: {score.error}.")
            if score.error:
                self.progress.say(f"Note: {name} cannot be scored on the test split: {score.error}.")
        self.archive.scores["test"] |= {name: score for name, score in scores.items() if not score.error}

    @asynccontextmanager
    async def _capped(self, kept: Spend | None = None) -> AsyncIterator[asyncio.Timeout]:
        """Work that ends quietly at a cap, less what is `kept` for later. `cap` then names it."""
        self.budget.keep(kept or Spend())
        try:
            async with asyncio.timeout_at(self._deadline()) as clock:
                yield clock
        except* Exhausted as group:
            self.cap = str(first_of(group))
        except* TimeoutError:
            if not clock.expired():
                raise
            self.cap = "minutes"
        finally:
            # What was left waiting would spend the room of the test.
            for task in asyncio.all_tasks() - {asyncio.current_task()}:
                task.cancel()
            self.budget.keep(Spend())

    def _minutes_left(self) -> float:
        return self.budget.left("minutes") - min(CLOSING_MINUTES, self.budget.caps.get("minutes", 0) / 20)

    def _deadline(self) -> float | None:
        minutes = self._minutes_left()
        return asyncio.get_running_loop().time() + 60 * minutes if minutes < math.inf else None

    def _seconds(self) -> float:
        return round(60 * self.budget.spent.minutes, 1)


def _none_within_limits(archive: Archive) -> str:
    scored = [score.values for score in archive.scores[archive.fitness_split].values() if score.values]
    nearest = min(scored, key=lambda values: excess(values, archive.limits))
    values = ", ".join(f"{name} {nearest[name]:g}" for name in archive.limits)
    return f"No candidate meets the constraints. The nearest has {values}. Relax them, or add generations."
