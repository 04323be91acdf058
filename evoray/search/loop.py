"""The one generation loop, which every method shares."""

import asyncio
import gc
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, takewhile

from numpy.random import Generator, SeedSequence, default_rng

from evoray.errors import first_of
from evoray.formatting import generation_title, tally
from evoray.search.interfaces import (
    GIVEN,
    Birth,
    Candidate,
    Crashed,
    Generation,
    Method,
    NoValidOffspring,
    Problem,
    Reasoned,
    Rejected,
    Score,
    Stalled,
    Watcher,
    digest,
)

PROPOSE, MAKE, SELECT, ADAPT = range(4)
Record = Callable[[Generation], Awaitable[None]]
ATTEMPTS = 3
"""How often a birth is tried before the generation goes on without it."""
FAIR_TRIAL = 16
"""A generation with no child yet keeps trying until this many rejections, so that bad luck ends no small run."""
BROKEN = 4
"""Where so many children crash and no other is scored, the fault is not theirs, and the run stops."""


@dataclass(frozen=True)
class Search:
    problem: Problem
    method: Method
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
        births = self.method.propose(parents, rng) if number else self.method.initial_population(rng)
        self.watcher.expect(generation_title(number, last), len(births))
        children, rejections = await self.breed(births, number, seen)
        children = await self.method.screen(parents, children)
        valid = [child for child in children if not child.score.error]
        if number <= 1 and not valid:
            reasons = rejections + Counter(str(child.score.error) for child in children)
            raise NoValidOffspring(f"Generation {number} made no valid child: {tally(reasons)}.")
        population = self.method.select(parents, valid, self.stream(number, SELECT))
        generation = Generation(number, tuple(children), tuple(population), rejections)
        return await self.method.adapt(generation, self.stream(number, ADAPT))

    async def breed(self, births: Sequence[Birth], number: int, seen: set[str]) -> tuple[list[Candidate], Counter[str]]:
        """Make and score the births, and add their genomes to `seen`."""
        rejections: Counter[str] = Counter()
        scoring: dict[int, asyncio.Task[Candidate]] = {}
        may_score, crashes = asyncio.Event(), list[str]()

        async def score(index: int, made: Reasoned) -> Candidate:
            if not self.overlap:
                await may_score.wait()
            birth = births[index]
            try:
                result = await self.problem.score(made.genome)
            except* Crashed as group:
                crashes.append(reason := str(first_of(group)))
                result = Score(error=reason)
            if birth.operator == GIVEN and result.error:
                raise Stalled(f"The starting point cannot be scored: {result.error}.")
            self.watcher.advance()
            parents = tuple(parent.id for parent in birth.parents)
            name = f"g{number}-{index}"
            return Candidate(name, number, birth.operator, parents, made.genome, result, made.reason, made.lead)

        async with asyncio.TaskGroup() as tasks:
            async for index, made in self._make(births, number, seen, rejections, tasks):
                scoring[index] = tasks.create_task(score(index, made))
            may_score.set()
        if len(crashes) == len(scoring) >= BROKEN:
            raise Stalled(f"No child of generation {number} could be scored: {tally(Counter(crashes))}.")
        return [scoring[index].result() for index in sorted(scoring)], rejections

    async def _make(
        self, births: Sequence[Birth], number: int, seen: set[str], rejections: Counter[str], tasks: asyncio.TaskGroup
    ) -> AsyncIterator[tuple[int, Reasoned]]:
        """Operators run at once but are judged in order, so which of two twins is the duplicate is no race."""
        pending, attempt = list(range(len(births))), 0
        while pending and (attempt < ATTEMPTS or (len(pending) == len(births) and rejections.total() < FAIR_TRIAL)):
            attempts = {index: _attempt(births[index], self.stream(number, MAKE, index, attempt)) for index in pending}
            making = {index: tasks.create_task(each) for index, each in attempts.items()}
            pending, attempt = [], attempt + 1
            for index, task in making.items():
                made = await task
                if isinstance(made, Rejected) or (name := digest(made.genome)) in seen:
                    rejections[str(made) if isinstance(made, Rejected) else "duplicate"] += 1
                    pending.append(index)
                else:
                    seen.add(name)
                    yield index, made

    def stream(self, *place: int) -> Generator:
        """Randomness that depends on the seed and on a place in the run, and never on what ran before."""
        return default_rng(SeedSequence(self.seed, spawn_key=place))


@contextmanager
def _rarer_collections(population: int) -> Iterator[None]:
    """Each birth keeps dozens of objects alive, which Python's collector would search again and again for cycles."""
    young, *older = gc.get_threshold()
    gc.set_threshold(young and max(young, 50 * population), *older)
    try:
        yield
    finally:
        gc.set_threshold(young, *older)


async def _attempt(birth: Birth, rng: Generator) -> Reasoned | Rejected:
    try:
        made = await birth.make(rng)
        return made if isinstance(made, Reasoned) else Reasoned(made)
    except* (Rejected, Crashed) as group:
        rejected = Rejected(str(first_of(group)))
    return rejected
