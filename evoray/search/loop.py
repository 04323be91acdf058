"""The one generation loop, which every method shares."""

import asyncio
import gc
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Protocol

from numpy.random import Generator, SeedSequence, default_rng

from evoray.errors import first_of
from evoray.formatting import generation_title, tally
from evoray.search.candidates import (
    GIVEN,
    Candidate,
    Crashed,
    Generation,
    Genome,
    NoValidOffspring,
    Score,
    Stalled,
    digest,
)
from evoray.search.operators import Child, Proposal, Rejected, made

PROPOSE, MAKE, SELECT, ADAPT = range(4)
Record = Callable[[Generation], Awaitable[None]]
ATTEMPTS = 3
"""How often a proposal is tried before the generation goes on without it."""
FAIR_TRIAL = 16
"""A generation with no child yet keeps trying until this many rejections, so that bad luck ends no small run."""
BROKEN = 4
"""Where so many children crash and no other is scored, the fault is not theirs, and the run stops."""


class Strategy(Protocol):
    """Who the founders are, which parents and operators make the children, and who survives."""

    def initial_population(self, rng: Generator) -> list[Proposal]: ...

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]: ...

    async def screen(self, parents: Sequence[Candidate], children: list[Candidate]) -> list[Candidate]:
        """Score the most promising children on more rows, now that all have had their first. It may add children."""
        return children

    def is_fruitful(self, bred: Sequence[Candidate]) -> bool:
        """Whether a first generation without a scored child is worth going on from."""
        return False

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """The next population, best first."""

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        """Learn from a finished generation. The `state` of the one that is returned is committed with it."""
        return generation


class Watcher(Protocol):
    def expect(self, title: str, candidates: int) -> None: ...

    def advance(self) -> None: ...


@dataclass(frozen=True)
class Search:
    score: Callable[[Genome], Awaitable[Score]]
    strategy: Strategy
    seed: int
    watcher: Watcher
    overlap: bool = True
    """Score children while others are being made. Off where both would compete for the same cores."""

    async def evolve(self, past: Sequence[Generation], generations: float, record: Record) -> None:
        """Continue after the recorded generations. Generation 0 holds the founders."""
        population = past[-1].population if past else ()
        seen = {digest(child.genome) for generation in past for child in generation.children}
        for number in takewhile(lambda number: number <= generations, count(len(past))):
            with _rarer_collections(len(population)):
                generation = await self._next(number, generations, population, seen)
                await record(generation)
            population = generation.population

    async def _next(self, number: int, last: float, parents: Sequence[Candidate], seen: set[str]) -> Generation:
        rng = self.stream(number, PROPOSE)
        proposals = self.strategy.propose(parents, rng) if number else self.strategy.initial_population(rng)
        self.watcher.expect(generation_title(number, last), len(proposals))
        bred, rejections = await self.breed(proposals, number, seen)
        children = await self.strategy.screen(parents, bred)
        seen.update(digest(child.genome) for child in children)
        valid = [child for child in children if not child.score.error]
        if number <= 1 and not valid and not self.strategy.is_fruitful(bred):
            reasons = rejections + Counter(str(child.score.error) for child in children)
            raise NoValidOffspring(f"Generation {number} made no valid child: {tally(reasons)}.")
        population = self.strategy.select(parents, valid, self.stream(number, SELECT))
        generation = Generation(number, tuple(children), tuple(population), rejections)
        return await self.strategy.adapt(generation, self.stream(number, ADAPT))

    async def breed(
        self, proposals: Sequence[Proposal], number: int, seen: set[str]
    ) -> tuple[list[Candidate], Counter[str]]:
        """Make and score the proposals, and add their genomes to `seen`."""
        rejections: Counter[str] = Counter()
        scoring: dict[int, asyncio.Task[Candidate]] = {}
        may_score, crashes = asyncio.Event(), list[str]()

        async def score(index: int, child: Child) -> Candidate:
            if not self.overlap:
                await may_score.wait()
            proposal = proposals[index]
            try:
                result = await self.score(child.genome)
            except* Crashed as group:
                crashes.append(reason := str(first_of(group)))
                result = Score(error=reason)
            if proposal.operator == GIVEN and result.error:
                raise Stalled(f"The starting point cannot be scored: {result.error}.")
            self.watcher.advance()
            parents = tuple(parent.id for parent in proposal.parents)
            name = f"g{number}-{index}"
            return Candidate(name, number, proposal.operator, parents, child.genome, result, child.reason, child.lead)

        async with asyncio.TaskGroup() as tasks:
            async for index, child in self._make(proposals, number, seen, rejections, tasks):
                scoring[index] = tasks.create_task(score(index, child))
            may_score.set()
        if len(crashes) == len(scoring) >= BROKEN:
            raise Stalled(f"No child of generation {number} could be scored: {tally(Counter(crashes))}.")
        return [scoring[index].result() for index in sorted(scoring)], rejections

    async def _make(
        self,
        proposals: Sequence[Proposal],
        number: int,
        seen: set[str],
        rejections: Counter[str],
        tasks: asyncio.TaskGroup,
    ) -> AsyncIterator[tuple[int, Child]]:
        """Operators run concurrently but are judged in order, so timing never decides which twin is the duplicate."""
        pending, attempt = list(range(len(proposals))), 0
        while pending and (attempt < ATTEMPTS or (len(pending) == len(proposals) and rejections.total() < FAIR_TRIAL)):
            attempts = {
                index: _attempt(proposals[index], self.stream(number, MAKE, index, attempt)) for index in pending
            }
            making = {index: tasks.create_task(each) for index, each in attempts.items()}
            pending, attempt = [], attempt + 1
            for index, task in making.items():
                child = await task
                if isinstance(child, Rejected) or (name := digest(child.genome)) in seen:
                    rejections[str(child) if isinstance(child, Rejected) else "duplicate"] += 1
                    pending.append(index)
                else:
                    seen.add(name)
                    yield index, child

    def stream(self, *place: int) -> Generator:
        """Randomness that depends on the seed and on a place in the run, and never on what ran before."""
        return default_rng(SeedSequence(self.seed, spawn_key=place))


@contextmanager
def _rarer_collections(population: int) -> Iterator[None]:
    """Each proposal keeps dozens of objects alive, which Python's collector would search again and again for cycles."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, 50 * population), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


async def _attempt(proposal: Proposal, rng: Generator) -> Child | Rejected:
    try:
        return await made(proposal, rng)
    except* (Rejected, Crashed) as group:
        rejected = Rejected(str(first_of(group)))
    return rejected
