"""The end of a search: who is reported, and the paper's baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evoray.prompts.instoptima.method import InstOptima
from evoray.prompts.instoptima.problem import objectives_of
from evoray.search import pareto
from evoray.search.interfaces import GIVEN, Candidate, Objective
from evoray.search.loop import PROPOSE, Search
from evoray.spec.instoptima import InstOptimaSpec

APART = {"RanInstruct": 2**31, "NoInstruct": 2**31 + 1}
"""Numbers that no generation has, so that the baselines have randomness of their own."""


@dataclass(frozen=True)
class Standing:
    front: Sequence[Candidate] = ()
    """The best first."""
    baseline: Candidate | None = None


def best_first(candidates: Sequence[Candidate], spec: InstOptimaSpec) -> list[Candidate]:
    """On validation, by the first objective that judges answers. Ties go to the shorter, then the older."""
    judging = (each for each in objectives_of(spec) if each.name not in ("length", "perplexity"))
    objective = next(judging, Objective("performance", maximize=False))
    sign = -1 if objective.maximize else 1
    return sorted(candidates, key=lambda each: (sign * each.score.values[objective.name], each.score.values["length"]))


def standing(candidates: Sequence[Candidate], spec: InstOptimaSpec) -> Standing:
    """The front over every candidate so far, whether or not it still breeds."""
    if not candidates:
        return Standing()
    given = [candidate for candidate in candidates if candidate.operator == GIVEN]
    return Standing(best_first(pareto.front(candidates, objectives_of(spec)), spec), best_first(given, spec)[0])


async def baselines_of(search: Search, method: InstOptima) -> tuple[dict[str, Candidate], dict[str, int]]:
    """The best candidate of each of the spec's baselines, and what was rejected while making them."""
    baselines: dict[str, Candidate] = {}
    rejected: dict[str, int] = {}
    for name in method.spec.baselines:
        births = method.baseline(name, search.stream(APART[name], PROPOSE))
        search.watcher.expect(name, len(births))
        candidates, rejections = await search.breed(births, APART[name], set())
        rejections.update(candidate.score.error for candidate in candidates if candidate.score.error)
        rejected |= {f"{reason} (for {name})": count for reason, count in rejections.items()}
        if valid := [candidate for candidate in candidates if not candidate.score.error]:
            baselines[name] = replace(best_first(valid, method.spec)[0], id=name, generation=0)
    return baselines, rejected
