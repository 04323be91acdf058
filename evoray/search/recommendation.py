"""Which member to recommend. The start stays unless rows that did not pick a challenger speak for a change.

The best of many candidates on one set of rows is partly the luckiest, so its lead there proves nothing.
"""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from evoray.search.evidence import Difference
from evoray.search.interfaces import Candidate

Compare = Callable[[Candidate, Candidate, float], Awaitable[Difference | None]]
"""A member's lead over its rival on the confirmation rows, given its margin. None where one cannot be scored there."""


@dataclass(frozen=True)
class Challenge:
    member: str
    rival: str
    lead: Difference | None
    margin: float = 0.0
    """How far the member may be behind, for being cheaper."""

    @property
    def passed(self) -> bool:
        return self.lead is not None and self.lead.low > -self.margin


@dataclass(frozen=True)
class Recommendation:
    member: Candidate
    challenges: Sequence[Challenge] = ()


async def recommend(
    start: Candidate,
    members: Sequence[Candidate],
    quality: Callable[[Candidate], float],
    compare: Compare,
    price: Callable[[Candidate], float] = lambda member: 0,
    tolerance: float = 0.0,
    calibrated: Candidate | None = None,
    confirmed: Candidate | None = None,
) -> Recommendation:
    """The first of `members` challenges the best baseline, if its `quality` is higher on the rows that picked it.

    That baseline is the start, or the `calibrated` start if the rows confirm it. If the challenger fails, a member that
    was `confirmed` before the run was resumed has its turn.

    With a `tolerance`, the cheapest member that gives up no more than that then challenges the winner. If it fails,
    the cheapest that gives up half as much does. Few challenges keep the chance of a lucky one small.
    """
    challenges: list[Challenge] = []

    async def winner(rival: Candidate, challengers: Iterable[Candidate | None], margin: float = 0) -> Candidate:
        for member in {each.id: each for each in challengers if each}.values():
            challenges.append(Challenge(member.id, rival.id, await compare(member, rival, margin), margin))
            if challenges[-1].passed:
                return member
        return rival

    baseline = await winner(start, [calibrated])
    bar = max(quality(start), quality(calibrated or start))
    chosen = await winner(baseline, (each for each in (members[0], confirmed) if each and quality(each) > bar))
    if tolerance:
        cheaper = sorted((each for each in (*members, start) if price(each) < price(chosen)), key=price)
        floors = (quality(chosen) - loss - 1e-9 for loss in (tolerance, tolerance / 2))
        firsts = [next((each for each in cheaper if quality(each) >= floor), None) for floor in floors]
        chosen = await winner(chosen, firsts, tolerance)
    return Recommendation(chosen, challenges)
