import asyncio
import math
from collections import Counter
from types import SimpleNamespace

from evoray.search.adaptive import Adaptive, front_of
from evoray.search.candidates import Candidate, Objective, Score
from evoray.search.loop import Search
from evoray.search.operators import Operator, Proposal

AIMS = [Objective("x", True)]


def candidate(name, x, y=0):
    return Candidate(name, 0, "", (), {}, Score({"x": x, "y": y}))


def test_the_operator_whose_children_survive_is_chosen_more_often():
    def step(sign):
        async def make(parent, rng):
            return {"x": parent.genome["x"] + sign * rng.random()}

        return make

    async def zero(rng):
        return {"x": 0}

    async def score(genome):
        return Score(genome)

    async def record(generation):
        generations.append(generation)

    generations, operators = [], [Operator("up", step(1)), Operator("down", step(-1))]
    method = Adaptive([Proposal("given", (), zero)], operators, AIMS, 4)
    watcher = SimpleNamespace(expect=lambda *_: None, advance=lambda: None)
    asyncio.run(Search(score, method, 0, watcher).evolve([], 40, record))
    late = Counter(child.operator for generation in generations[20:] for child in generation.children)
    assert late["up"] > 4 * late["down"] > 0 == generations[-1].state["down"]["survivors"]


def test_those_within_the_limits_come_first_then_the_nearest_and_never_the_dropped():
    dropped = Candidate("dropped", 0, "", (), {}, Score(dropped=True))
    everyone = [
        candidate("far", 9, 30),
        dropped,
        candidate("near", 8, 11),
        candidate("in", 1, 10),
        candidate("twin", 1),
    ]
    limits = {"y": (-math.inf, 10)}
    kept = Adaptive([], [], AIMS, 9, limits=limits).select([], everyone, None)
    assert [each.id for each in kept] == ["in", "twin", "near", "far"]
    assert [each.id for each in front_of(everyone, AIMS, limits)] == ["in"]
