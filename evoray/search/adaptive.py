"""NSGA-II with limits on the values, in which operators whose children reach the front are chosen more often."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, cycle, islice

from numpy.random import Generator

from evoray.search import pareto
from evoray.search.candidates import Candidate, Generation, Genome, Limits, Objective
from evoray.search.loop import Strategy
from evoray.search.operators import Operator, Proposal
from evoray.search.racing import excess, presumed
from evoray.search.turns import interleaved

LEADERS = 3
"""The best in the first objective, among which a focused choice is made."""


def front_of(candidates: Sequence[Candidate], objectives: Sequence[Objective], limits: Limits) -> list[Candidate]:
    """The non-dominated candidates within the limits. Of several with equal values, only the first is kept."""
    within = [each for each in candidates if each.score.values and not excess(each.score.values, limits)]
    front = pareto.front(within, objectives)
    first = {tuple(each.score.values[o.name] for o in objectives): each.id for each in reversed(front)}
    kept = set(first.values())
    return [each for each in front if each.id in kept]


def by_niche(candidates: Sequence[Candidate], niche: Callable[[Genome], object]) -> list[list[Candidate]]:
    groups = defaultdict[object, list[Candidate]](list)
    for each in candidates:
        groups[niche(each.genome)].append(each)
    return list(groups.values())


@dataclass
class Adaptive(Strategy):
    founders: Sequence[Proposal]
    operators: Sequence[Operator]
    objectives: Sequence[Objective]
    population: int
    record: Mapping[str, Mapping[str, int]] | None = None
    """Each operator's `births` and `survivors` so far. It is the state of the latest generation, if there is one."""
    offspring: Callable[[], int] | None = None
    """How many children the next generation is to have, by default as many as the population."""
    limits: Limits = field(default_factory=dict)
    focus: float = 0.0
    """The share of parents that are chosen by the first objective alone."""
    niche: Callable[[Genome], object] = lambda genome: None
    """Genomes of one niche breed among themselves, and the niches share the offspring and the population equally."""
    _asked: Counter[str] = field(default_factory=Counter)

    def initial_population(self, rng: Generator) -> list[Proposal]:
        return list(self.founders)

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        niches = [(members, self._leaders(members)) for members in by_niche([*map(presumed, population)], self.niche)]
        count = self.offspring() if self.offspring else self.population
        proposals = [proposal for each in islice(cycle(niches), count) if (proposal := self._proposal(*each, rng))]
        self._asked = Counter(proposal.operator for proposal in proposals)
        return proposals

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        by_id = {each.id: each for each in (*parents, *children)}
        scored = [each for each in map(presumed, by_id.values()) if not each.score.dropped]
        if len(niches := by_niche(scored, self.niche)) > 1:
            scored = interleaved(map(self._fittest, niches))[: self.population]
        return [by_id[each.id] for each in self._fittest(scored)]

    def _fittest(self, scored: Sequence[Candidate]) -> list[Candidate]:
        """Those within the limits come first, and then those nearest to them (Deb's constrained domination)."""
        over = {each.id: excess(each.score.values, self.limits) for each in scored}
        kept = pareto.survivors([each for each in scored if not over[each.id]], self.objectives, self.population)
        rest = sorted((each for each in scored if over[each.id]), key=lambda each: over[each.id])
        return [*kept, *rest][: self.population]

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        """Add a generation to the record, which becomes its state."""
        population = list(map(presumed, generation.population))
        leaders = front_of(population, self.objectives, self.limits) or population[:1]
        survivors = Counter(each.operator for each in leaders if each.generation == generation.number)
        self.record = {
            name: {"births": old["births"] + self._asked[name], "survivors": old["survivors"] + survivors[name]}
            for name, old in ((operator.name, self._past(operator)) for operator in self.operators)
        }
        return replace(generation, state=self.record)

    def _leaders(self, population: Sequence[Candidate]) -> list[int]:
        """The places of the best in the first objective."""
        within = [each for each in population if not excess(each.score.values, self.limits)]
        leaders = pareto.survivors(within, self.objectives[:1], LEADERS + 1) if self.focus else []
        places = {each.id: place for place, each in enumerate(population)}
        return [places[each.id] for each in leaders]

    def _proposal(self, population: Sequence[Candidate], best: Sequence[int], rng: Generator) -> Proposal | None:
        places = [first := self._parent(len(population), best, rng)]
        if len(population) > 1:
            second = self._parent(len(population) - 1, [each - (each > first) for each in best if each != first], rng)
            places.append(second + (second >= first))
        family = tuple(population[place] for place in places)
        fit = [each for each in self.operators if each.parents <= len(family) and each.suits(*family[: each.parents])]
        if not fit:
            return None
        if reserved := next((each for each in fit if each.share and len(fit) > 1), None):
            fit = [reserved] if rng.random() < reserved.share else [each for each in fit if each is not reserved]
        # The share of survivors, with a prior that keeps each operator in play.
        records = ((each.weight, self._past(each)) for each in fit)
        chances = list(accumulate((past["survivors"] + weight / 2) / (past["births"] + 3) for weight, past in records))
        operator = fit[bisect(chances[:-1], rng.random() * chances[-1])]
        return operator.propose(*family[: operator.parents])

    def _parent(self, size: int, best: Sequence[int], rng: Generator) -> int:
        """A place in the population. That comes best first, so the earlier of two wins a tournament."""
        if rng.random() >= self.focus:
            return int(min(rng.integers(size), rng.integers(size)))
        best = best or [0]
        return best[min(rng.geometric(0.7), len(best), LEADERS) - 1]

    def _past(self, operator: Operator) -> Mapping[str, int]:
        return (self.record or {}).get(operator.name, {"births": 0, "survivors": 0})
