"""Which member is recommended, and what the test split says of it."""

from collections.abc import Sequence

from evoray.prompts.frugal.task import cost_name, objectives_of
from evoray.search.evidence import Difference, difference
from evoray.search.interfaces import Candidate, Score
from evoray.spec.prompt import PromptSpec

CLEARLY = 0.9
"""How sure it has to be that a member is worse. A higher bar would give up more accuracy for the sake of cost."""


def metric_of(spec: PromptSpec) -> str:
    return objectives_of(spec)[0].name


def best_first(candidates: Sequence[Candidate], spec: PromptSpec) -> list[Candidate]:
    """Ties go to the cheaper, then the shorter, then the older."""
    metric = metric_of(spec)
    return sorted(candidates, key=lambda each: (-each.score.values[metric], *_price(each, spec)))


def recommended(front: Sequence[Candidate], spec: PromptSpec) -> Candidate:
    """The cheapest that is not clearly worse than the best, row by row on validation."""
    best = best_first(front, spec)[0]
    close = (each for each in front if gain(best.score, each.score, spec, CLEARLY).low <= 0)
    return min(close, key=lambda each: _price(each, spec))


def gain(first: Score, second: Score, spec: PromptSpec, level: float = 0.975) -> Difference:
    return difference(*(score.details["columns"][metric_of(spec)] for score in (first, second)), level=level)


def _price(candidate: Candidate, spec: PromptSpec) -> tuple[float, float, int]:
    values = candidate.score.values
    return values[cost_name(spec)], values["length"], candidate.generation
