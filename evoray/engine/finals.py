"""Scoring finalists at the end of a run: on validation again, on the confirmation rows, and on test."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from evoray.data.roles import Splits, confirmation_rows
from evoray.engine.archive import Archive
from evoray.search.candidates import Candidate, Score
from evoray.search.evidence import Difference, confidence_at, lead, pooled
from evoray.search.recommendation import Challenge, Contest, Recommendation, contestants, recommend

LOOKS = "looks at the confirmation rows"
MOVES = "moves"
"""The journal's fact with each move to another server, and the generation and the keys that were settled before it."""


@dataclass(frozen=True)
class Finals:
    score_on: Callable[[Candidate, str], Awaitable[Score]]
    archive: Archive

    async def scores(self, members: Sequence[Candidate], split: str) -> dict[str, Score]:
        """The members' scores by id. What a server left unanswered is asked once more, after all the rest."""
        with self.archive.context.journal.series(0 if split == "validation" else self._series()):
            scores = await self._all(members, split)
            if again := [each for each in members if scores[each.id].unanswered or scores[each.id].error]:
                scores |= await self._all(again, split)
        return scores

    def choose_rows(self, contest: Contest, splits: Splits, spare_rows: int) -> None:
        """Fix the number of confirmation rows before any is scored, and record it, so that no result can affect it.

        It grows by the `spare_rows` that the budget has left, which are negative where time is short.
        """
        context, name = self.archive.context, f"confirmation rows after generation {self._generations}"
        if not context.journal.fact(name):
            # A control shares the incumbent's calls, so without a challenger only one member needs any.
            is_alone = spare_rows != 0 and not (contest.tolerance or contest.is_ahead(contest.challengers[0]))
            count = contestants(contest.tolerance)
            rows = (count * confirmation_rows(splits) + spare_rows) // (1 if is_alone else count)
            context.journal.set_fact(name, min(max(2, rows), len(splits["confirmation"])))
        context.trials.confirmation_rows = context.journal.fact(name)

    async def confirm(self, contest: Contest) -> None:
        """Settle the recommendation. If a cap interrupts that, the best baseline stays and the challenge is open."""
        incumbent, control, best = contest.incumbent, contest.control, contest.challengers[0]
        assert incumbent
        baseline, challenges = incumbent, []
        if control:
            # Nothing picked the control, so the validation rows that it has been scored on can confirm it.
            gap = lead(control.score, incumbent.score, str(self.archive.metric))
            challenges.append(Challenge(control.id, incumbent.id, gap))
            baseline = control if challenges[0].passed else incumbent
        if best.id not in (incumbent.id, control and control.id):
            challenges.append(Challenge(best.id, baseline.id, None))
        self.archive.recommendation = Recommendation(baseline, challenges)
        # The scores are recorded, so a second pass costs only its cheaper members, and a cap there loses only those.
        for tolerance in dict.fromkeys((0, contest.tolerance)):
            compare = partial(self._compare, contest)
            self.archive.recommendation = await recommend(replace(contest, tolerance=tolerance), compare)

    async def _compare(self, contest: Contest, first: Candidate, second: Candidate, margin: float) -> Difference | None:
        is_unpicked = first in (contest.control, contest.fallback) and not margin
        fresh = ("confirmation", self.archive.fitness_split) if is_unpicked else ("confirmation",)
        splits = [await self.scores([first, second], split) for split in fresh]
        if any(score.error for scores in splits for score in scores.values()):
            return None
        metric = str(self.archive.metric)
        ours, theirs = (pooled([scores[each.id] for scores in splits], metric) for each in (first, second))
        seen = {*contest.has_seen(first), *contest.has_seen(second)}
        gap = lead(ours, theirs, metric, seen)
        return gap and lead(ours, theirs, metric, seen, confidence_at(self._look(contest, first, gap.rows, margin)))

    @property
    def _generations(self) -> int:
        return self.archive.latest.number if self.archive.latest else 0

    def _series(self) -> int:
        """A member's answers must not meet a rival's from another server, so the finals begin anew after a move.

        Only a run that has nothing new to decide goes on with its earlier ones, to fill in any unanswered rows.
        """
        context = self.archive.context
        now = [self._generations, context.spec.deciding()]
        return max((n for n, settled in enumerate(context.journal.fact(MOVES, []), 1) if settled != now), default=0)

    def _look(self, contest: Contest, member: Candidate, rows: int, margin: float) -> int:
        """The number of this look at the confirmation rows, over all resumes. The same look again keeps its number.

        Better members, cheaper members and the control make different claims, which are counted apart.
        """
        context, control = self.archive.context, contest.control

        def claim(name: str, margin: float) -> str:
            return "cheaper" if margin else "control" if control and name == control.id else "better"

        looks = context.journal.fact(LOOKS, [])
        # The result has the latest looks too, and they are all that a folder of an earlier release has.
        latest = [(e.member, e.rows, e.tolerance) for e in (context.earlier and context.earlier.confirmation) or ()]
        for name, count, tolerance in [*latest, (member.id, rows, margin)]:
            if count and (look := [claim(name, tolerance), name, count]) not in looks:
                looks.append(look)
        context.journal.set_fact(LOOKS, looks)
        return sum(each[0] == look[0] for each in looks[: looks.index(look) + 1])

    async def _all(self, members: Sequence[Candidate], split: str) -> dict[str, Score]:
        async def one(member: Candidate) -> Score:
            score = await self.score_on(member, split)
            context.progress.advance()
            return score

        context, distinct = self.archive.context, {each.id: each for each in members}
        context.gateway.ask_again()
        context.progress.expect(f"{split} split", len(distinct))
        async with asyncio.TaskGroup() as tasks:
            scoring = {name: tasks.create_task(one(member)) for name, member in distinct.items()}
        return {name: task.result() for name, task in scoring.items()}
