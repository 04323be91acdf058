"""Scoring the children of an `auto` search. New prompts race on some lessons, and only the best get all."""

from collections.abc import Awaitable, Mapping, Sequence

import numpy as np

from evoray.engine import Forecast
from evoray.evaluators.prompt.resolving import cost_name
from evoray.evaluators.system.cascade import Systems
from evoray.methods.auto.spec import AutoSpec
from evoray.prompts.genome import retrieves
from evoray.search import racing
from evoray.search.budget import Exhausted
from evoray.search.candidates import Candidate, Genome, Score
from evoray.search.outcomes import BLOCK_ROWS

FINALISTS = 2
"""The most prompts of a generation that are scored on all lessons."""
TAPERED = 4
"""The most children of a generation under a budget."""
CHEAPER = 0.9
"""A child that costs at most this share of its parent need not lead it."""
SHORTENED = "input shortened to fit"


def rung_of(spec: AutoSpec, lessons: int) -> int:
    """The rows of the race: a third of the lessons in whole blocks, or all if there is no race."""
    return (spec.racing and lessons // racing.FACTOR // BLOCK_ROWS * BLOCK_ROWS) or lessons


class Race:
    forecast: Forecast

    def __init__(self, spec: AutoSpec, systems: Systems) -> None:
        self.spec, self.systems, self.number = spec, systems, 0
        self.lessons = len(systems.queries.data.splits["lessons"])
        self.rung = rung_of(spec, self.lessons)

    def offspring(self) -> int:
        """How many children the budget has room for, with one of them as a finalist."""
        most = TAPERED if self.spec.taper and self.spec.budget.given() else self.spec.population
        rows = self.forecast.children_at(self.number) * self.lessons - (self.lessons - self.rung)
        return int(max(1, min(most, self.spec.population, rows / self.rung)))

    async def score(self, genome: Genome) -> Score:
        if not self.number or self.rung == self.lessons:
            return await self.whole(genome)
        score = await self._within_budget(self._fitness(genome, self.rung))
        return score if not score.values else Score(rows=score.rows, caveats=score.caveats, dropped=True)

    async def whole(self, genome: Genome) -> Score:
        return await self._within_budget(self._fitness(genome, self.lessons))

    async def finals(self, parents: Mapping[str, Candidate], children: Sequence[Candidate]) -> list[Candidate]:
        """The children, with whole scores for those that lead their parents most clearly."""
        racers = [each for each in children if each.score.dropped and each.score.rows]
        leads = {each.id: await self._lead(each, parents[each.parents[0]]) for each in racers}
        best = sorted((each for each in racers if leads[each.id] > 0), key=lambda each: -leads[each.id])
        room = self.forecast.children_at(self.number) * self.lessons - len(racers) * self.rung
        count = int(min(FINALISTS, max(1, room / max(1, self.lessons - self.rung))))
        finalists = await racing.rescored(best[:count], lambda each: self.whole(each.genome))
        scored = {each.id: each for each in finalists if not each.score.dropped}
        return [scored.get(each.id, each) for each in children]

    async def _lead(self, child: Candidate, parent: Candidate) -> float:
        """The lead on the rows of the race, in standard errors. Being cheaper is worth one."""
        ours, smooth = await self.systems.fitness(child.genome, self.rung)
        theirs, known = await self.systems.fitness(parent.genome, self.rung)
        if not (ours.values and theirs.values):
            return 0
        if ("readout" in child.genome) != ("readout" in parent.genome) and "student" not in child.genome:
            # A readout's smooth score is a log-probability, and that of a plain answer is its metric.
            smooth, known = (
                np.array(each.details["columns"][self.systems.queries.scorer.names[0]]) for each in (ours, theirs)
            )
        gaps, price = smooth - known, cost_name(self.spec)
        is_cheaper = ours.values[price] <= CHEAPER * theirs.values[price]
        return float(gaps.mean() / (gaps.std() / len(gaps) ** 0.5 + 1e-9)) + is_cheaper

    async def _fitness(self, genome: Genome, rows: int) -> Score:
        score, _ = await self.systems.fitness(genome, rows)
        # Retrieved examples may not fit the model. An export would not shorten them, and so would score differently.
        if retrieves(genome) and (score.error or SHORTENED in score.caveats):
            return Score(caveats={score.error or SHORTENED: score.caveats.get(SHORTENED, rows)}, dropped=True)
        return score

    async def _within_budget(self, scoring: Awaitable[Score]) -> Score:
        """A cap ends only this child's race, since its siblings may be finished and are worth keeping."""
        try:
            return await scoring
        except* Exhausted:
            if not self.number:
                raise
        return Score(dropped=True)
