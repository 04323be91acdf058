"""The loop on a genome that is a number, which shows that it knows nothing of prompts."""

import asyncio
import gc
import random
from types import SimpleNamespace

import pytest

from evoray.search.candidates import Crashed, NoValidOffspring, Objective, Score, Stalled
from evoray.search.loop import Search, Strategy
from evoray.search.operators import Proposal, Rejected
from evoray.search.pareto import survivors

OBJECTIVES = [Objective("near 20", maximize=False), Objective("near 25", maximize=False)]
SILENT = SimpleNamespace(expect=lambda title, candidates: None, advance=lambda: None)


class Numbers(Strategy):
    def __init__(self, jitter=0):
        self.jitter, self.events = random.Random(jitter), []

    async def score(self, genome):
        self.events.append(("score", genome["x"]))
        await asyncio.sleep(self.jitter.random() / 500)
        return Score({"near 20": abs(genome["x"] - 20), "near 25": abs(genome["x"] - 25)})

    def initial_population(self, rng):
        return [self.proposal(0) for _ in range(4)]

    def propose(self, population, rng):
        return [self.proposal(parent.genome["x"], parent) for parent in population]

    def select(self, parents, children, rng):
        return survivors([*parents, *children], OBJECTIVES, 4)

    def proposal(self, x, *parents):
        async def make(rng):
            await asyncio.sleep(self.jitter.random() / 500)
            self.events.append(("made", None))
            if rng.random() < 0.3:
                raise Rejected("unlucky")
            return {"x": x + int(rng.integers(-3, 8))}

        return Proposal("step", parents, make)


def evolve(numbers, generations=10, past=(), seed=0, overlap=True):
    history = list(past)

    async def record(generation):
        history.append(generation)

    asyncio.run(Search(numbers.score, numbers, seed, SILENT, overlap).evolve(past, generations, record))
    return history


def test_the_population_reaches_the_front():
    assert all(20 <= member.genome["x"] <= 25 for member in evolve(Numbers(), 20)[-1].population)


def test_the_seed_decides_and_who_finishes_first_does_not():
    assert evolve(Numbers(jitter=1)) == evolve(Numbers(jitter=2)) == evolve(Numbers(), overlap=False)
    assert evolve(Numbers()) != evolve(Numbers(), seed=1)


def test_continuing_from_any_generation_gives_the_unbroken_history():
    whole = evolve(Numbers(), 5)
    assert all(evolve(Numbers(), 5, whole[:done]) == whole for done in range(1, 6))


def test_no_genome_is_scored_twice_and_rejections_are_counted():
    numbers = Numbers()
    history = evolve(numbers)
    scored = [x for event, x in numbers.events if event == "score"]
    assert len(scored) == len(set(scored))
    assert {reason for generation in history for reason in generation.rejections} == {"unlucky", "duplicate"}
    assert sum(sum(generation.rejections.values()) for generation in history) == len(numbers.events) - 2 * len(scored)


@pytest.mark.parametrize("overlap", [True, False])
def test_scoring_overlaps_with_making_unless_told_otherwise(overlap):
    numbers = Numbers()
    numbers.found = lambda rng: [numbers.proposal(100 * place) for place in range(20)]
    evolve(numbers, 0, overlap=overlap)
    events = [event for event, _ in numbers.events]
    assert ("made" in events[events.index("score") :]) == overlap


def test_operators_that_never_make_a_child_end_the_search_with_their_reasons():
    async def refuse(rng):
        raise Rejected("empty")

    numbers = Numbers()
    numbers.propose = lambda population, rng: [Proposal("step", (), refuse)] * 2
    with pytest.raises(NoValidOffspring, match="no valid child: 16 empty"):
        evolve(numbers)


def test_a_crashing_child_is_recorded_and_a_generation_of_nothing_else_stops_the_search():
    class Brittle(Numbers):
        async def score(self, genome):
            if self.breaks(genome["x"]):
                raise ExceptionGroup("its blocks", [Crashed("crashed its actor")])
            return await super().score(genome)

        def initial_population(self, rng):
            return [self.proposal(10 * place) for place in range(8)]

    (some := Brittle()).breaks, (every := Brittle()).breaks = lambda x: x % 3 == 0, lambda x: True
    children = [child for generation in evolve(some, 3) for child in generation.children]
    assert {(child.genome["x"] % 3 == 0, child.score.error) for child in children} == {
        (True, "crashed its actor"),
        (False, None),
    }
    with pytest.raises(Stalled, match=r"No child of generation 0 could be scored: \d crashed its actor"):
        evolve(every)


def test_a_large_population_leaves_the_collector_as_it_was():
    class Many(Numbers):
        def select(self, parents, children, rng):
            return [*children] * 20

        def propose(self, population, rng):
            during.append(gc.get_threshold())
            raise Stalled

    before, during = gc.get_threshold(), []
    with pytest.raises(Stalled):
        evolve(Many())
    assert during[0] > before == gc.get_threshold()
