"""Scoring finalists at the end of a run: on validation again, on the confirmation rows, and on test."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from evoray.engine.archive import Archive
from evoray.search.evidence import Difference, lead, pooled
from evoray.search.interfaces import Candidate, Score


@dataclass(frozen=True)
class Finals:
    score_on: Callable[[Candidate, str], Awaitable[Score]]
    archive: Archive

    async def scores(self, members: Sequence[Candidate], split: str) -> dict[str, Score]:
        """The members' scores by id. What a server left unanswered is asked once more, after all the rest."""
        scores = await self._all(members, split)
        if again := [each for each in members if scores[each.id].unanswered or scores[each.id].error]:
            scores |= await self._all(again, split)
        return scores

    async def compare(self, first: Candidate, second: Candidate) -> Difference | None:
        splits = [await self.scores([first, second], split) for split in self.archive.fresh_splits(first)]
        if any(score.error for scores in splits for score in scores.values()):
            return None
        metric = str(self.archive.metric)
        ours, theirs = (pooled([scores[each.id] for scores in splits], metric) for each in (first, second))
        seen = {*self.archive.has_seen(first), *self.archive.has_seen(second)}
        return lead(ours, theirs, metric, seen)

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
