"""`strategy=ga` with gradient steps: the learning rate evolves too, and the search ends with a greedy soup."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from numpy.random import Generator

from evoray.methods.weights.method import SOUP, Weights
from evoray.methods.weights.weight_store import WeightStore
from evoray.search.interfaces import Candidate, Generation, Genome
from evoray.weights.problem import PICKING, Plan, key_of

RATE_SPREAD = 0.35
"""The deviation of the logarithm of a child's rate around that of its nearer parent."""


@dataclass(frozen=True)
class Hybrid(Weights):
    store: WeightStore

    def rate_for(self, near: Candidate, rng: Generator) -> float:
        return (Plan(**near.genome).rate or 1) * math.exp(rng.normal(0, RATE_SPREAD))

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        if not generation.number or generation.number != self.spec.generations:
            return generation
        soup = await self._soup(generation.population, generation.number)
        return replace(generation, children=(*generation.children, *soup), population=(*soup, *generation.population))

    async def _soup(self, population: Sequence[Candidate], number: int) -> list[Candidate]:
        """From the best on, a member joins the mean unless that makes it worse on the first half of validation."""

        async def quality(genome: Genome) -> float:
            score = await self.store.examine(genome, "validation")
            return score.details.get(PICKING, -math.inf)

        def mean_of(members: Sequence[Candidate]) -> Genome:
            return Plan([key_of(each.genome) for each in members], 0, soup=True).genome()

        qualities = await asyncio.gather(*(quality(each.genome) for each in population))
        (best, first), *others = sorted(zip(qualities, population, strict=True), key=lambda pair: -pair[0])
        ingredients = [first]
        for each in population:
            await self.store.save(each.genome)
        for _, member in others:
            if (tried := await quality(mean_of([*ingredients, member]))) >= best:
                best, ingredients = tried, [*ingredients, member]
        if len(ingredients) < 2:
            return []
        score = await self.store.score(genome := mean_of(ingredients))
        parents = tuple(each.id for each in ingredients)
        soup = Candidate(f"g{number}-{self.spec.population}", number, SOUP, parents, genome, score)
        return [] if score.error else [soup]
