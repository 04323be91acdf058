"""A run over the user's own kind of genome."""

import asyncio
from collections.abc import Mapping
from functools import partial
from typing import Any

from evoray.data.dataset import Dataset
from evoray.driver.events import EventLoop
from evoray.driver.needs import demand_of
from evoray.driver.run import Run
from evoray.driver.site import placed
from evoray.report.progress import Progress
from evoray.runs.folder import RunFolder
from evoray.runs.result import Member
from evoray.runtime.actors import pool
from evoray.runtime.code import carry_code
from evoray.search import pareto
from evoray.search.adaptive import Adaptive, front_of
from evoray.search.custom import Hosted, objectives_of, operator_of
from evoray.search.interfaces import Birth, Candidate, Generation, Genome, Score, Stalled, digest
from evoray.search.loop import Search
from evoray.spec.custom import CustomSpec
from evoray.spec.functions import imported


class CustomRun(Run):
    spec: CustomSpec

    def __init__(self, folder: RunFolder, spec: CustomSpec, sets: Mapping[str, Dataset], progress: Progress) -> None:
        super().__init__(folder, sets, progress)
        self.spec, self.problem = spec, imported(spec.problem, "problem")
        self.objectives = objectives_of(self.problem)
        self.operators = [operator_of(name.partition(":")[2], imported(name, "variation")) for name in spec.variation]
        self.front = front_of([child for each in self.past for child in each.children], self.objectives, {})
        self.tests: dict[str, Score] = {}

    def search(self, loop: EventLoop) -> None:
        spec, say = self.spec, self.progress.say
        carry_code([self.problem])
        with (
            placed(demand_of(spec), spec.ray, say, self.site) as placement,
            pool(partial(Hosted, self.problem), placement.actors, placement.individual, spec.ray, say) as self.actors,
        ):
            self.actors.wait_until_ready()
            loop.run(self._search())

    def findings(self) -> dict[str, Any]:
        return {
            "objectives": self.objectives,
            "baseline": self._member(self._start()) if self.past else None,
            "front": list(map(self._member, self._best_first(self.front))),
            "baselines": {},
            "operators": self.past[-1].state if self.past else {},
        }

    async def score(self, genome: Genome, method: str = "score") -> Score:
        return await self.journal.once(digest(genome, method), partial(self.actors.call, "call", method, genome))

    async def _search(self) -> None:
        spec, size = self.spec, self.spec.population
        makers = [each for each in self.operators if not each.parents]
        founders = [
            Birth(makers[place % len(makers)].name, (), makers[place % len(makers)].make) for place in range(size)
        ]
        method = Adaptive(
            founders, self.operators, self.objectives, size, size, self.past[-1].state if self.past else {}
        )

        async def record(generation: Generation) -> None:
            self.front = front_of([*self.front, *generation.children], self.objectives, {})
            self.commit(method.credit(generation))

        await Search(self, method, spec.seed, self.progress).evolve(list(self.past), spec.generations, record)
        if hasattr(self.problem, "test"):
            finalists = {each.id: each.genome for each in (*self.front, self._start())}
            scores = await asyncio.gather(*(self.score(genome, "test") for genome in finalists.values()))
            if errors := [score.error for score in scores if score.error]:
                raise Stalled(f"A member cannot be tested: {errors[0]}.")
            self.tests = dict(zip(finalists, scores, strict=True))

    def _start(self) -> Candidate:
        return self._best_first([each for each in self.past[0].children if not each.score.error])[0]

    def _best_first(self, candidates: list[Candidate]) -> list[Candidate]:
        """By the first objective."""
        return pareto.survivors(candidates, self.objectives[:1], len(candidates))

    def _member(self, candidate: Candidate) -> Member:
        values = candidate.score.values
        return Member(
            id=candidate.id,
            genome=candidate.genome["value"],
            objectives={each.name: values[each.name] for each in self.objectives},
            validation=dict(values),
            test=dict(self.tests.get(candidate.id, Score()).values),
            generation=candidate.generation,
            operator=candidate.operator,
            parents=list(candidate.parents),
        )
