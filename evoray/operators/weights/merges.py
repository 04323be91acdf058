"""`strategy=merge`: CMA-ES over the few numbers of a merge, from the best plain sum, with a surrogate's help."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from evoray.operators.weights.plans import AVERAGE, TASK_ARITHMETIC, TIES
from evoray.operators.weights.surrogate import promising_steps
from evoray.search.candidates import GIVEN, Candidate, Generation, Objective
from evoray.search.loop import Strategy
from evoray.search.operators import Proposal
from evoray.weights.problem import ROW_LOSSES, CheckpointSet, Merge, merit, qualities_of

Vector = NDArray[np.float64]
SCALES = {TASK_ARITHMETIC: (0.2, 0.3, 0.45, 0.7, 1.0), TIES: (0.7, 1.0, 1.4, 2.0)}
TIES_DENSITY = 0.2
SIGMA = 0.2
STRETCH = 3
"""The search sees the numbers of TIES and DARE so many times larger, so that it changes them less than the weights."""
LEAST_DENSITY = 0.05
LEANINGS = (0.3, 0.6)
"""How far the last generation leans from the best merge towards each founder, to fill the front."""
FAILED = 1e9
"""The cost of a merge that has no score."""
SAMPLED, MODELLED, LEANING = "cma-es", "surrogate", "leaning"


class Merges(Strategy):
    def __init__(
        self,
        founders: CheckpointSet,
        objectives: Sequence[Objective],
        population: int,
        generations: int,
        groups: int,
        has_base: bool,
        past: Sequence[Generation],
    ) -> None:
        """The optimizer follows from the `past`."""
        self.objectives, self.has_base, self.number = objectives, has_base, 0
        self.population, self.generations = population, generations
        self.shape = (count := len(founders.checkpoints), 2 * min(groups, founders.layers))
        keys, names = zip(*((each.key, each.group) for each in founders.checkpoints), strict=True)
        self.plain = Merge(list(keys), list(names), [], [1.0] * count)
        self.with_losses: list[Candidate] = []
        for generation in past:
            self._learn(generation)

    def initial_population(self, rng: Generator) -> list[Proposal]:
        """Each founder alone, their average, and task arithmetic and TIES at several scales, which need a base."""
        count = self.shape[0]
        ties = replace(self.plain, densities=[TIES_DENSITY] * count, election=1.0)
        merges = [(GIVEN, self._weighed(self.plain, alone)) for alone in np.eye(count)]
        merges.append((AVERAGE, self._weighed(self.plain, np.full(count, 1 / count))))
        for name, scales in SCALES.items() if self.has_base else ():
            kind = ties if name == TIES else self.plain
            merges += [
                (name, self._weighed(kind, np.full(count, each)))
                for each in scales
                if each * count != 1 or name == TIES
            ]
        return [Proposal.of(merge.genome(), name) for name, merge in merges]

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        best = population[0]
        self.optimizer.reseed_rng(int(rng.integers(2**32)))
        vectors = [(MODELLED, each) for each in self._modelled()[: self.population // 4]]
        vectors += [(SAMPLED, self.optimizer.ask()) for _ in range(self.population - len(vectors))]
        proposals = [Proposal.of(self._merge(vector).genome(), operator, (best,)) for operator, vector in vectors]
        if self.number + 1 == self.generations and len(self.objectives) > 1:
            centre = self._vector(best)
            alone = (self._flat(self._weighed(self.plain, each)) for each in np.eye(self.shape[0]))
            leaning = (self._merge(centre + share * (each - centre)) for each in alone for share in LEANINGS)
            proposals += [Proposal.of(each.genome(), LEANING, (best,)) for each in leaning]
        return proposals

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """The best in the mean, the best in each objective, and those that lean. Only these get validated."""
        ranked = sorted([*parents, *children], key=self._cost)
        best_in_each = (min(ranked, key=lambda member: each.cost(member.score.values)) for each in self.objectives)
        best_child = min(children, key=self._cost, default=ranked[0])
        leaning = (each for each in children if each.operator == LEANING)
        return list({each.id: each for each in (ranked[0], best_child, *best_in_each, *leaning)}.values())

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        self._learn(generation)
        return generation

    def _modelled(self) -> list[Vector]:
        """The genomes that the surrogate proposes. There are none for rewards that give the rows no loss."""
        if not (known := sorted(self.with_losses, key=self._cost)):
            return []
        vectors = np.array(list(map(self._vector, known)))
        losses = np.array([each.score.details[ROW_LOSSES] for each in known])
        return [vectors[0] + step for step in promising_steps(vectors - vectors[0], losses, SIGMA)]

    def _learn(self, generation: Generation) -> None:
        """Show a generation to CMA-ES and the surrogate, without TIES, around which small changes are erratic."""
        from cmaes import CMA

        self.number = generation.number
        ranked = sorted((each for each in generation.children if each.operator != TIES), key=self._cost)
        self.with_losses += [each for each in ranked if ROW_LOSSES in each.score.details]
        if not generation.number:
            start = self._vector(next((each for each in ranked if each.operator != GIVEN), ranked[0]))
            self.optimizer = CMA(start, SIGMA, population_size=max(4, self.population))
        elif told := [(self._vector(each), self._cost(each)) for each in ranked if each.operator != LEANING]:
            self.optimizer.tell(told + told[-1:] * (self.optimizer.population_size - len(told)))

    def _cost(self, member: Candidate) -> float:
        return -merit(member.score.values, qualities_of(self.objectives), {}) if member.score.values else FAILED

    def _weighed(self, merge: Merge, weights: Vector) -> Merge:
        return replace(merge, weights=[[weight] * self.shape[1] for weight in weights.tolist()])

    def _vector(self, member: Candidate) -> Vector:
        return self._flat(Merge.of(member.genome))

    def _flat(self, merge: Merge) -> Vector:
        return np.append(merge.weights, STRETCH * np.array([*merge.densities, merge.election, merge.kept]))

    def _merge(self, vector: Vector) -> Merge:
        weights, sparsity = np.split(vector, [math.prod(self.shape)])
        densities, (election, kept) = np.split(sparsity / STRETCH, [-2])
        numbers = {"weights": weights.reshape(self.shape), "densities": densities.clip(LEAST_DENSITY, 1)}
        numbers |= {"election": election.clip(0, 1), "kept": kept.clip(LEAST_DENSITY, 1)}
        return replace(self.plain, **{name: each.round(3).tolist() for name, each in numbers.items()})
