"""Which member to recommend. The start stays unless rows that did not pick a challenger speak for a change.

The best of many candidates on one set of rows is partly the luckiest, so its lead there proves nothing.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass

from evoray.search.candidates import Candidate
from evoray.search.evidence import Difference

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


@dataclass(frozen=True)
class Contest:
    """The members among which a recommendation is chosen."""

    incumbent: Candidate | None
    """The member that is recommended unless a challenger is confirmed. There is none if no member is acceptable."""
    challengers: Sequence[Candidate]
    """The members that may replace it, best first. Without any, the incumbent needs no confirmation."""
    quality: Callable[[Candidate], float]
    """The value by which challengers were picked, where higher is better."""
    price: Callable[[Candidate], float] = lambda member: 0
    tolerance: float = 0.0
    """How much quality the user gives up for a lower price."""
    control: Candidate | None = None
    """A variant of the incumbent that no validation row picked. If it is confirmed, challengers have to beat it."""
    confirmed: Candidate | None = None
    """The member that was recommended before a resume. A luckier challenger that fails must not displace it."""
    fallback: Candidate | None = None
    """A member that was fixed before any row was scored. It is the last challenger, and the search's rows count too."""
    has_seen: Callable[[Candidate], Collection[int]] = lambda member: ()
    """The positions of the confirmation rows that a member shows as examples, which therefore prove nothing."""

    def is_ahead(self, member: Candidate) -> bool:
        """Whether a member beats the incumbent and the control on the rows that picked it."""
        return all(self.quality(member) > self.quality(each) for each in (self.incumbent, self.control) if each)


def contestants(tolerance: float) -> int:
    """How many members a confirmation scores: the start and the best, and with a tolerance two cheaper ones."""
    return 4 if tolerance else 2


async def recommend(contest: Contest, compare: Compare) -> Recommendation:
    """The best challenger meets the incumbent, or the control if the confirmation rows favour that.

    If it fails, the member that was confirmed before a resume has its turn, and then the fallback.
    With a tolerance, the cheapest member that
    gives up no more than that then challenges the winner, and if it fails, the cheapest that gives up half as much.
    Few challenges keep the chance of a lucky one small.
    """
    start, members, quality, price = contest.incumbent, contest.challengers, contest.quality, contest.price
    assert start
    challenges: list[Challenge] = []

    async def winner(rival: Candidate, challengers: Iterable[Candidate | None], margin: float = 0) -> Candidate:
        for member in {each.id: each for each in challengers if each}.values():
            challenges.append(Challenge(member.id, rival.id, await compare(member, rival, margin), margin))
            if challenges[-1].passed:
                return member
        return rival

    baseline = await winner(start, [contest.control])
    in_turn = (members[0], contest.confirmed, contest.fallback)
    chosen = await winner(baseline, (each for each in in_turn if each and contest.is_ahead(each)))
    if tolerance := contest.tolerance:
        cheaper = sorted((each for each in (*members, start) if price(each) < price(chosen)), key=price)
        floors = (quality(chosen) - loss - 1e-9 for loss in (tolerance, tolerance / 2))
        firsts = [next((each for each in cheaper if quality(each) >= floor), None) for floor in floors]
        chosen = await winner(chosen, firsts, tolerance)
    return Recommendation(chosen, challenges)
