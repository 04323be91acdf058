"""`strategy=ga` with gradient steps: the learning rate evolves too, and the search ends with a greedy soup."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evoray.evaluators.weight_store import WeightStore
from evoray.operators.weights.genetic import Genetic
from evoray.operators.weights.plans import crossover_proposal, mate_for, mean_of, soup_of
from evoray.search.candidates import Candidate, Generation, Genome
from evoray.search.operators import Proposal
from evoray.weights.problem import PICKING, Plan

FIRST_RATES = (1, 8)
"""The range of the first children's learning rates, as factors of the spec's."""
RATE_SPREAD = 0.2
"""The deviation of the logarithm of a child's rate around that of its nearer parent."""


@dataclass(frozen=True)
class Hybrid(Genetic):
    store: WeightStore

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        """Every survivor is a nearer parent. A tournament would favour low rates, which lead only in the short run."""
        done = max(each.generation for each in population)
        decay, proposals = done / self._last(done + 1), []
        for child, first_rate in enumerate(np.geomspace(*FIRST_RATES, self.spec.population).tolist()):
            near = population[place := child % len(population)]
            rate = Plan.of(near.genome).rate * math.exp(rng.normal(0, RATE_SPREAD)) or first_rate
            far = mate_for(place, population, rng)
            proposals.append(crossover_proposal(near, far, rng, rate=rate, decay=decay))
        return proposals

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """Children replace the parents. A child in the worst quarter is dropped if its loss is above every parent's."""
        ranked = super().select([], children, rng) if children else list(parents)
        safe = len(ranked) - math.ceil(len(ranked) / 4) or 1
        worst_loss = max((each.score.values["loss"] for each in parents), default=math.inf)
        return ranked[:safe] + [each for each in ranked[safe:] if each.score.values["loss"] <= worst_loss]

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        # A forecast may be wrong by a generation, so under a cap the last but one has a soup too.
        last = self._last(generation.number)
        if not generation.number or generation.number < (last if last == self.spec.generations else last - 1):
            return generation
        soup = await self._soup(generation.population, generation.number)
        return replace(generation, children=(*generation.children, *soup), population=(*soup, *generation.population))

    def _last(self, number: int) -> int:
        """The last generation that the budget seems to have room for, as the generation `number` begins."""
        return int(min(self.spec.generations, number - 1 + max(1, self.store.room / self.spec.population)))

    async def _soup(self, population: Sequence[Candidate], number: int) -> list[Candidate]:
        """From the best on, a member joins the mean unless that makes it worse on the first half of validation."""

        async def quality(genome: Genome) -> float:
            score = await self.store.examine(genome, "validation")
            return score.details.get(PICKING, -math.inf)

        qualities = await asyncio.gather(*(quality(each.genome) for each in population))
        (best, first), *others = sorted(zip(qualities, population, strict=True), key=lambda pair: -pair[0])
        ingredients = [first]
        for each in population:
            await self.store.save(each.genome)
        for _, member in others:
            if (tried := await quality(mean_of([*ingredients, member]))) >= best:
                best, ingredients = tried, [*ingredients, member]
        soup = await soup_of(ingredients, number, self.spec.population, self.store) if len(ingredients) > 1 else None
        return [soup] if soup else []
