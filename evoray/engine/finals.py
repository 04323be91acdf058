"""Scoring finalists at the end of a run: on validation again, on the confirmation rows, and on test."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from evoray.engine.archive import Archive
from evoray.search.evidence import Difference, confidence_at, lead, pooled
from evoray.search.interfaces import Candidate, Score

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

    async def compare(self, first: Candidate, second: Candidate, margin: float) -> Difference | None:
        splits = [await self.scores([first, second], split) for split in self.archive.fresh_splits(first)]
        if any(score.error for scores in splits for score in scores.values()):
            return None
        metric = str(self.archive.metric)
        ours, theirs = (pooled([scores[each.id] for scores in splits], metric) for each in (first, second))
        seen = {*self.archive.has_seen(first), *self.archive.has_seen(second)}
        gap = lead(ours, theirs, metric, seen)
        return gap and lead(ours, theirs, metric, seen, confidence_at(self._look(first, gap.rows, margin)))

    def _series(self) -> int:
        """A member's answers must not meet a rival's from another server, so the finals begin anew after a move.

        Only a run that has nothing new to decide goes on with its earlier ones, to fill in any unanswered rows.
        """
        context = self.archive.context
        now = [self.archive.generations, context.spec.deciding()]
        return max((n for n, settled in enumerate(context.journal.fact(MOVES, []), 1) if settled != now), default=0)

    def _look(self, member: Candidate, rows: int, margin: float) -> int:
        """The number of this look at the confirmation rows, over all resumes. The same look again keeps its number.

        Better members, cheaper members and the calibrated start make different claims, which are counted apart.
        """
        context, calibrated = self.archive.context, self.archive.calibrated_start()

        def claim(name: str, margin: float) -> str:
            return "cheaper" if margin else "calibrated" if calibrated and name == calibrated.id else "better"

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
