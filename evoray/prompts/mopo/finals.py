"""The end of a search: a last selection over all generations, which fresh samples of texts then settle."""

from collections.abc import Sequence
from dataclasses import dataclass

from evoray.prompts.mopo.method import best_first, objectives_of, selection
from evoray.search import pareto
from evoray.search.interfaces import GIVEN, Candidate
from evoray.spec.mopo import MopoSpec

LEADERS = 3
"""The best means, and those among the starting prompts, are sampled again, so that neither is merely the luckiest."""


@dataclass(frozen=True)
class Standing:
    front: Sequence[str] = ()
    """The best first."""
    baseline: str | None = None


def finalists_of(candidates: Sequence[Candidate], spec: MopoSpec) -> list[Candidate]:
    """Crowding alone would drop balanced prompts first, and with them the best mean."""
    if not candidates:
        return []
    chosen = (*_starts(candidates)[:LEADERS], *best_first(candidates)[:LEADERS], *selection(candidates, spec))
    return list({each.id: each for each in chosen}.values())


def standing(finalists: Sequence[Candidate], spec: MopoSpec) -> Standing:
    if not finalists:
        return Standing()
    front = pareto.front(finalists, objectives_of(spec))
    return Standing([each.id for each in best_first(front)], _starts(finalists)[0].id)


def _starts(candidates: Sequence[Candidate]) -> list[Candidate]:
    return best_first([each for each in candidates if each.operator == GIVEN])
