"""The end of a search: a last selection over all generations, then two fresh samples of texts."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from evoray.prompts.mopo.fitness import with_columns
from evoray.prompts.mopo.method import best_first, objectives_of, selection
from evoray.prompts.mopo.problem import MopoProblem
from evoray.search import pareto
from evoray.search.interfaces import GIVEN, Candidate, Score, Stalled, Watcher
from evoray.spec.mopo import MopoSpec

LEADERS = 3
"""The best means, and those among the starting prompts, are sampled again, so that neither is merely the luckiest."""


@dataclass(frozen=True)
class Standing:
    front: Sequence[str] = ()
    """The best first."""
    baseline: str | None = None
    scores: Mapping[str, Mapping[str, Score]] = field(default_factory=dict)
    """Of the fresh samples, by split and id."""
    quality: Mapping[str, dict[str, float]] = field(default_factory=dict)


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


async def conclude(candidates: Sequence[Candidate], problem: MopoProblem, watcher: Watcher) -> Standing:
    """The fitness flatters those that it selected. So validation settles the front, and test only reports."""
    spec = problem.spec

    async def sample(title: str, split: str, chosen: Sequence[Candidate]) -> dict[str, Score]:
        async def one(candidate: Candidate) -> Score:
            score = await problem.score(candidate.genome, split)
            if score.error:
                raise Stalled(f"{candidate.id} cannot be scored on fresh texts: {score.error}.")
            watcher.advance()
            return score

        watcher.expect(title, len(chosen))
        async with asyncio.TaskGroup() as tasks:
            scores = {each.id: tasks.create_task(one(each)) for each in chosen}
        return {name: task.result() for name, task in scores.items()}

    finalists = finalists_of(candidates, spec)
    validation = await sample("validation texts", "validation", finalists)
    settled = standing([replace(each, score=validation[each.id]) for each in finalists], spec)
    reported = [each for each in finalists if each.id in (*settled.front, settled.baseline)]
    sampled = await sample("test texts", "test", reported)
    tests = {name: with_columns(score, spec.objectives) for name, score in sampled.items()}
    ratings = await asyncio.gather(*map(problem.quality, tests.values())) if spec.quality else []
    return replace(
        settled, scores={"validation": validation, "test": tests}, quality=dict(zip(tests, ratings, strict=False))
    )


def _starts(candidates: Sequence[Candidate]) -> list[Candidate]:
    return best_first([each for each in candidates if each.operator == GIVEN])
