"""The end of a search: who is reported, and their one look at the test split."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from evoray.prompts.instoptima.method import InstOptima
from evoray.prompts.instoptima.problem import InstOptimaProblem, objectives_of
from evoray.search import pareto
from evoray.search.interfaces import GIVEN, Candidate, Objective, Score, Stalled, digest
from evoray.search.loop import PROPOSE, Search
from evoray.spec.instoptima import InstOptimaSpec

APART = {"RanInstruct": 2**31, "NoInstruct": 2**31 + 1}
"""Numbers that no generation has, so that the baselines have randomness of their own."""


@dataclass(frozen=True)
class Standing:
    front: Sequence[Candidate] = ()
    """The best first."""
    baseline: Candidate | None = None
    baselines: Mapping[str, Candidate] = field(default_factory=dict)
    rejected: Mapping[str, int] = field(default_factory=dict)
    """While making the baselines."""
    tests: Mapping[str, Score] = field(default_factory=dict)
    models: Mapping[str, str] = field(default_factory=dict)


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


async def conclude(
    before: Standing,
    search: Search,
    method: InstOptima,
    problem: InstOptimaProblem,
    write_files: Callable[[str, Mapping[str, bytes]], None],
) -> Standing:
    """Run the baselines, then test everyone. The recommended member is settled by now, and its model is kept."""
    spec = method.spec
    baselines: dict[str, Candidate] = {}
    rejected: dict[str, int] = {}
    for name in spec.baselines:
        births = method.baseline(name, search.stream(APART[name], PROPOSE))
        search.watcher.expect(name, len(births))
        candidates, rejections = await search.breed(births, APART[name], set())
        rejections.update(candidate.score.error for candidate in candidates if candidate.score.error)
        rejected |= {f"{reason} (for {name})": count for reason, count in rejections.items()}
        if valid := [candidate for candidate in candidates if not candidate.score.error]:
            baselines[name] = replace(best_first(valid, spec)[0], id=name, generation=0)
    front = before.front[:1] if spec.finetune == "recommended" else before.front
    finalists = [*front, *filter(None, [before.baseline]), *baselines.values()]
    models = {finalists[0].id: f"models/{finalists[0].id}"} if spec.finetune != "none" else {}

    async def test(candidate: Candidate) -> Score:
        keep = partial(write_files, models[candidate.id]) if candidate.id in models else None
        score = await problem.test(candidate.genome, keep)
        if score.error:
            raise Stalled(f"{candidate.id} cannot be scored on the test split: {score.error}.")
        search.watcher.advance()
        return score

    # The longest go first, so that the actors finish together. Of twins the earlier is tested, whose model is kept.
    longest_first = sorted(finalists, key=lambda candidate: candidate.score.values["length"])[::-1]
    distinct = {digest(candidate.genome): candidate for candidate in longest_first}
    search.watcher.expect("test split", len(distinct))
    async with asyncio.TaskGroup() as tasks:
        scores = {key: tasks.create_task(test(candidate)) for key, candidate in distinct.items()}
    tests = {candidate.id: scores[digest(candidate.genome)].result() for candidate in finalists}
    return replace(before, baselines=baselines, rejected=rejected, tests=tests, models=models)
