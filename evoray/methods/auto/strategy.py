"""The strategy of `auto`: prompts evolve, and each one that is scored in full gets all systems that it makes free."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from numpy.random import Generator

from evoray.evaluators.system.genome import changed, query_of, share_of, source_of
from evoray.methods.auto.archive import AutoArchive
from evoray.methods.auto.race import Race
from evoray.methods.auto.variants import variants_of
from evoray.search.adaptive import Adaptive, by_niche, front_of
from evoray.search.candidates import Candidate, digest
from evoray.search.operators import Operator, Proposal


@dataclass(kw_only=True)
class Systemic(Adaptive):
    race: Race
    archive: AutoArchive
    openers: Sequence[Operator]
    """The operators that generation 1 tries once each on the leader, since they often gain more than new wording."""
    students: Callable[[], Sequence[str]]
    """The kinds of student that this generation may use."""
    _tried: set[str] = field(default_factory=set)

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        leader = min(population, key=self.archive.rank)
        proposals = [each.propose(leader) for each in self.openers if each.suits(leader)][: self.race.offspring()]
        if self.race.number > 1 or not proposals:
            return super().propose(population, rng)
        self._asked = Counter(each.operator for each in proposals)
        return proposals

    async def screen(self, parents: Sequence[Candidate], children: list[Candidate]) -> list[Candidate]:
        children = await self.race.finals({each.id: each for each in parents}, children)
        scored = [each for each in (*parents, *children) if each.score.values]
        variants = await self._variants(scored, {digest(each.genome) for each in children})
        # Only the variants that add to the front are recorded, and for each query the best one that can breed.
        front = front_of([*self.archive.front, *scored, *variants], self.objectives, self.archive.limits)
        kept = {each.id for each in (*front, *self._breeders([*scored, *variants]))}
        first = max([self.population, *(int(each.id.rpartition("-")[2]) + 1 for each in children)])
        numbered = enumerate((each for each in variants if each.id in kept), first)
        return children + [replace(each, id=f"g{self.race.number}-{place}") for place, each in numbered]

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        return super().select([], self._breeders([*parents, *children]), rng)

    def _breeders(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        """For each query, its best system in which all rows reach the model. Only those show what a prompt does."""
        whole = [each for each in candidates if each.score.values and share_of(each.genome) == 1]
        return [min(group, key=self.archive.rank) for group in by_niche(whole, lambda each: digest(query_of(each)))]

    async def _variants(self, members: Sequence[Candidate], taken: set[str]) -> list[Candidate]:
        """The scored variants of the members, each under the digest of its genome as its id."""
        known = [each for each in (*self.archive.candidates.values(), *members) if each.score.values]
        self._tried |= taken | {digest(each.genome) for each in self.archive.candidates.values()}
        prices = {digest(each.genome): self.archive.price(each) for each in known}
        queries, start, variants = self.race.systems.queries, members[0], []
        proposed = [
            (start, "student", changed(self.archive.spec.starts()[0], student=each, share=0))
            for each in self.students()
        ]
        can_route = self.archive.spec.scoring == "generate" and not self.students()
        for member in members:
            source = source_of(member.genome)
            others = {each.name: digest(changed(source, task_model=each.name)) for each in self.archive.spec.models}
            cheap = [name for name, key in others.items() if prices.get(key, math.inf) < prices.get(digest(source), 0)]
            found = variants_of(source, queries.depths(source), self.students(), cheap if can_route else [])
            proposed += [(member, operator, genome) for operator, genome in found]
        for parent, operator, genome in proposed:
            if (name := digest(genome)) not in self._tried:
                self._tried.add(name)
                score = await self.race.whole(genome)
                variants.append(Candidate(name, self.race.number, operator, (parent.id,), genome, score))
        return [each for each in variants if each.score.values]
