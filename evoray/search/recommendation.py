"""Which member to recommend. The start stays unless rows that did not pick a challenger speak for a change.

The best of many candidates on one set of rows is partly the luckiest, so its lead there proves nothing.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from evoray.search.evidence import Difference
from evoray.search.interfaces import Candidate

Compare = Callable[[Candidate, Candidate], Awaitable[Difference | None]]
"""The first member's lead over the second on the confirmation rows, or None where one cannot be scored there."""


@dataclass(frozen=True)
class Challenge:
    member: str
    rival: str
    lead: Difference | None
    margin: float = 0.0
    """How far the member may be behind, for being cheaper."""
    needs_proof: bool = True
    """Between two that are both better than the start, any lead will do."""

    @property
    def passed(self) -> bool:
        return self.lead is not None and (self.lead.low if self.needs_proof else self.lead.mean) > -self.margin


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
) -> Recommendation:
    """The first of `members` challenges the start, if its `quality` is higher on the rows that picked it.

    A `calibrated` start has the user's own words, so a confirmed challenger has to lead that too, or give way to it.
    If no challenger is confirmed, the calibrated start challenges the start itself.

    With a `tolerance`, the cheapest member that gives up no more than that then challenges the winner. If it fails,
    the cheapest that gives up half as much does. Few challenges keep the chance of a lucky one small.
    """
    chosen, challenges = start, []
    if quality(best := members[0]) > max(quality(start), quality(calibrated or start)):
        challenges.append(Challenge(best.id, start.id, await compare(best, start)))
        chosen = best if challenges[-1].passed else start
    if calibrated and chosen is start:
        challenges.append(Challenge(calibrated.id, start.id, await compare(calibrated, start)))
        chosen = calibrated if challenges[-1].passed else start
    elif calibrated:
        challenges.append(Challenge(best.id, calibrated.id, await compare(best, calibrated), needs_proof=False))
        chosen = best if challenges[-1].passed else calibrated
    cheaper = sorted((each for each in (*members, start) if price(each) < price(chosen)), key=price)
    firsts = (
        next((each for each in cheaper if quality(each) >= quality(chosen) - loss - 1e-9), None)
        for loss in ((tolerance, tolerance / 2) if tolerance else ())
    )
    for member in {each.id: each for each in firsts if each}.values():
        challenges.append(Challenge(member.id, chosen.id, await compare(member, chosen), tolerance))
        if challenges[-1].passed:
            return Recommendation(member, challenges)
    return Recommendation(chosen, challenges)
