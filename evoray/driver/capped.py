"""A run whose calls go through the gateway, and which keeps to a budget with room for its final test."""

import asyncio
import math
from abc import abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace

from evoray.data.dataset import Dataset
from evoray.driver.run import Run
from evoray.errors import first_of
from evoray.llm.budget import UNITS, Exhausted, Spend
from evoray.llm.gateway import Gateway
from evoray.llm.meter import least_minutes
from evoray.report.progress import Progress
from evoray.runs.folder import RunFolder
from evoray.search.interfaces import GIVEN, Barren, Candidate, Generation
from evoray.search.loop import FAIR_TRIAL, Search
from evoray.search.recommendation import Challenge, Recommendation
from evoray.spec.text import TextSpec
from evoray.words import tally

MARGIN = Spend(calls=1.03, tokens=1.15, usd=1.15, minutes=1.3)
"""Over what the test is expected to take: calls may be repeated, and its rows may be longer and slower."""
CLOSING_MINUTES = 0.05
"""For stopping Ray and writing the result."""
SHORT_TRIAL = 6
"""The fewest replies by which an operator is judged to have failed, where the run ends before it has had more."""
LOST_KNACK = 48
"""So many replies in a row without a child end a search whose operator has worked before."""


class CappedRun(Run):
    spec: TextSpec
    cure = "Try another operator.name, or a higher operator.max_tokens."

    def __init__(self, folder: RunFolder, spec: TextSpec, sets: Mapping[str, Dataset], progress: Progress) -> None:
        super().__init__(folder, sets, progress)
        self.spec, self.gateway = spec, Gateway(self.journal, progress.say, spec.budget.given())
        self.budget = self.gateway.budget
        self._before = self.budget.spent.minutes
        self._start_up = 0.0
        self._fruitful, self._wasted = 0, Counter[str]()
        """The operator's replies up to its latest child, and the reasons for the rejections since."""

    @abstractmethod
    def final_spend(self) -> Spend:
        """What the end of the run is expected to take, if the front grows a little."""

    def child_spend(self) -> Spend:
        return self.average("candidates")

    def fit_generation(self, children: float) -> bool:
        """Whether another generation begins, where the budget has room for about so many children."""
        return children >= self.spec.population

    def is_written(self, child: Candidate) -> bool:
        """Whether the operator model wrote this child."""
        return child.operator != GIVEN

    async def check_start(self) -> None:
        """End a run whose start cannot be scored, before anything else is paid for."""

    async def evolve(self, search: Search, record: Callable[[Generation], Awaitable[None]]) -> None:
        """Until the last generation, until only the room for the test is left, or until the operator gives up.

        A start that gets every row right is a result, whether or not a child can be made of it.
        """
        try:
            await self._evolve(search, record)
        except Barren as barren:
            starts = [each for past in self.past[:1] for each in past.children if each.operator == GIVEN]
            if not (self.halt or any(each.score.details.get("mistakes") == [] for each in starts)):
                raise
            self.journal.forget_dead_ends("operator")
            if self.gateway.asked["operator"] - self._fruitful >= SHORT_TRIAL:
                self.halt = f"{barren} {self.cure}"
            self.progress.say(f"The search stops here. {barren}")

    async def confirmed(
        self, recommending: Callable[[], Awaitable[Recommendation]], start: Candidate, best: Candidate, test: Spend
    ) -> Recommendation:
        """The recommendation, with room kept for the `test`. The start stays if a cap ends the confirmation."""
        async with self.capped(self.with_margin(test)):
            return await recommending()
        return Recommendation(start, [Challenge(best.id, start.id, None)] * (best.id != start.id))

    def _check_operator(self, generation: Generation) -> None:
        """An operator whose replies make no child is not paid for generation after generation."""
        self._wasted += generation.rejections
        if any(map(self.is_written, generation.children)):
            self._fruitful, self._wasted = self.gateway.asked["operator"], Counter()
        has_worked = any(self.is_written(child) for past in self.past for child in past.children)
        is_last = generation.number == self.spec.generations
        patience = (math.inf if is_last else LOST_KNACK) if has_worked else SHORT_TRIAL if is_last else FAIR_TRIAL
        if generation.number and (replies := self.gateway.asked["operator"] - self._fruitful) >= patience:
            message = f"The operator's last {replies} replies made no valid child: {tally(self._wasted)}."
            self.halt = message if has_worked else None
            raise Barren(message)

    async def _evolve(self, search: Search, record: Callable[[Generation], Awaitable[None]]) -> None:
        self._start_up = self.budget.spent.minutes - self._before
        async with self.capped() as clock:

            def plan() -> None:
                if not self.budget.caps or not 0 < len(self.past) <= self.spec.generations:
                    return
                room_for_test = self.with_margin(self.final_spend())
                self.budget.keep(room_for_test)
                clock.reschedule(self._deadline())
                # No call begins in the last stretch before that deadline, so that those in flight can end.
                self.budget.keep(room_for_test + Spend(minutes=min(1, self.budget.caps.get("minutes", 0) / 8)))
                child = self.child_spend()
                room = {unit: self.budget.left(unit) / (getattr(child, unit) or 1e-12) for unit in self.budget.caps}
                if not self.fit_generation(min(room.values())):
                    raise Exhausted(min(room, key=room.__getitem__))

            async def record_and_plan(generation: Generation) -> None:
                self._check_operator(generation)
                await record(generation)
                plan()

            plan()
            if not self.past:
                await self.check_start()
            await search.evolve(list(self.past), self.spec.generations, record_and_plan)
        if self.cap:
            self.progress.say(f"The search stops here, to stay within budget.{self.cap}.")

    def with_margin(self, spend: Spend) -> Spend:
        """The search may have used up the tokens of the minute in which the test begins."""
        model, room = self.spec.model, Spend(**{unit: getattr(spend, unit) * getattr(MARGIN, unit) for unit in UNITS})
        limit = model.tokens_per_minute or math.inf
        used = Spend(tokens=2 * limit if self.budget.spent.tokens + room.tokens > limit else 0)
        return replace(room, minutes=max(room.minutes, least_minutes(model, room + used))) + self.budget.largest

    def average(self, over: str) -> Spend:
        """What was spent for each of the `candidates` or `rows_scored`."""
        return (self.budget.spent - Spend(minutes=self._start_up)) * (1 / max(1, self.journal.usage()[over]))

    @asynccontextmanager
    async def capped(self, kept: Spend | None = None) -> AsyncIterator[asyncio.Timeout]:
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

    def _deadline(self) -> float | None:
        minutes = self.budget.left("minutes") - min(CLOSING_MINUTES, self.budget.caps.get("minutes", 0) / 20)
        return asyncio.get_running_loop().time() + 60 * minutes if minutes < math.inf else None
