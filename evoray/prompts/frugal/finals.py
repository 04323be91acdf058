"""The order of a front, from which the challenger is taken."""

from collections.abc import Sequence

from evoray.prompts.frugal.task import cost_name, objectives_of
from evoray.search.interfaces import Candidate
from evoray.spec.prompt import PromptSpec


def metric_of(spec: PromptSpec) -> str:
    return objectives_of(spec)[0].name


def best_first(candidates: Sequence[Candidate], spec: PromptSpec) -> list[Candidate]:
    """Ties go to the cheaper, then the shorter, then the older."""

    def order(candidate: Candidate) -> tuple[float, ...]:
        values = candidate.score.values
        return -values[metric_of(spec)], values[cost_name(spec)], values["length"], candidate.generation

    return sorted(candidates, key=order)
