"""The scores at the end of a run: those that confirm a challenger, and those of the test."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass

from evoray.search.evidence import Difference, lead
from evoray.search.interfaces import Candidate, Score, Watcher


@dataclass(frozen=True)
class Finals:
    score: Callable[[Candidate, str], Awaitable[Score]]
    """A member's score on a split."""
    metric: str
    watcher: Watcher
    ask_again: Callable[[], None] = lambda: None
    shown: Callable[[Candidate], Collection[int]] = lambda member: ()
    """The places of the confirmation rows that a member holds as examples."""

    async def scores(self, members: Sequence[Candidate], split: str) -> dict[str, Score]:
        """By id. What a server left unanswered is asked once more after all the rest."""
        scores = await self._all(members, split)
        if again := [each for each in members if scores[each.id].unanswered or scores[each.id].error]:
            self.ask_again()
            scores |= await self._all(again, split)
        return scores

    async def compare(self, first: Candidate, second: Candidate) -> Difference | None:
        ours, theirs = (await self.scores([first, second], "confirmation")).values()
        if ours.error or theirs.error:
            return None
        return lead(ours, theirs, self.metric, {*self.shown(first), *self.shown(second)})

    async def _all(self, members: Sequence[Candidate], split: str) -> dict[str, Score]:
        async def one(member: Candidate) -> Score:
            score = await self.score(member, split)
            self.watcher.advance()
            return score

        distinct = {each.id: each for each in members}
        self.watcher.expect(f"{split} split", len(distinct))
        async with asyncio.TaskGroup() as tasks:
            scoring = {name: tasks.create_task(one(member)) for name, member in distinct.items()}
        return {name: task.result() for name, task in scoring.items()}
