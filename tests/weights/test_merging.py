"""The arithmetic of a merge, and the search over its numbers."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
from numpy.random import default_rng

from evoray.methods.weights.merges import Merges
from evoray.search.interfaces import Candidate, Generation, Objective, Score
from evoray.weights.merging import Merged
from evoray.weights.problem import Checkpoint, CheckpointSet, Merge

PLAIN = Merge(["a", "b"], ["a", "b"], [[1.0], [1.0]], [1.0, 1.0])
SETS = [Objective("a", True), Objective("b", True)]


def merged(merge, *changes, layers=1):
    origin = [{"w": np.ones_like(changes[0], np.float32)}] * layers
    founders = [[{"w": 1 + np.array(each, np.float32)}] * layers for each in changes]
    return [layer["w"].numpy() - 1 for layer in Merged(merge, founders, layers, origin)]


def test_task_arithmetic_weighs_each_founders_change_by_its_group_of_layers():
    layers = merged(replace(PLAIN, weights=[[1, 0.5], [0, 2]]), [4.0], [1.0], layers=4)
    assert np.concatenate(layers).tolist() == [4, 4, 4, 4]
    assert np.concatenate(merged(replace(PLAIN, weights=[[1, 0], [0, 1]]), [4.0], [1.0], layers=4)).tolist() == [
        4,
        4,
        1,
        1,
    ]


def test_ties_trims_elects_a_sign_and_takes_the_mean_of_those_that_agree():
    ties = replace(PLAIN, densities=[0.75, 0.75], election=1)
    assert merged(ties, [4, 3, 0.5, -2], [2, -5, 1, 0.25])[0].tolist() == [3, -5, 1, -2]


def test_dare_keeps_a_share_by_lot_and_the_sum_on_average():
    [once], [again] = (merged(replace(PLAIN, kept=0.25), np.ones(4000), np.zeros(4000)) for _ in range(2))
    assert set(once) == {0, 4} and once.mean() == pytest.approx(1, abs=0.1) and np.array_equal(once, again)


def test_a_sum_of_adapters_of_other_ranks_and_layers_is_exact():
    rng = default_rng(0)

    def factors(path, rank):
        return {f"{path}.lora_B": rng.random((9, rank), "f"), f"{path}.lora_A": rng.random((rank, 7), "f")}

    def change(layer, path):
        return np.asarray(layer[f"{path}.lora_B"]) @ np.asarray(layer[f"{path}.lora_A"])

    first, second = factors("q", 2) | factors("v", 2), factors("q", 3)
    [layer] = Merged(replace(PLAIN, weights=[[0.5], [2]]), [[first], [second]], 1, rank=5)
    assert np.allclose(change(layer, "q"), 0.5 * change(first, "q") + 2 * change(second, "q"), atol=1e-5)
    assert np.allclose(change(layer, "v"), 0.5 * change(first, "v"), atol=1e-5) and layer["v.lora_A"].shape == (5, 7)


def search(generations, past=(), population=8):
    """The best merge takes each founder in one half of the layers, which no single scale can."""
    founders = CheckpointSet([Checkpoint(name, name) for name in "ab"], [], [], [], 6, 0, 0)
    method, past = Merges(founders, [*SETS, Objective("tokens", False)], population, 12, 2, True, past), list(past)
    for number in range(len(past), generations + 1):
        rng, parents, children = default_rng(number), past[-1].population if past else (), []
        for place, birth in enumerate(method.propose(parents, rng) if number else method.initial_population(rng)):
            gaps = np.square((genome := asyncio.run(birth.make(rng)))["weights"] - np.eye(2))
            score = Score(dict(zip("ab", (1 - gaps.sum(axis=1)).tolist(), strict=True)))
            # A cost on a far larger scale must not lead the search astray.
            score = Score(score.values | {"tokens": 100 * np.trace(genome["weights"])})
            children.append(Candidate(f"g{number}-{place}", number, birth.operator, (), genome, score))
        survivors = tuple(method.select(parents, children, rng))
        past.append(asyncio.run(method.adapt(Generation(number, tuple(children), survivors, {}), rng)))
    return past


def test_the_search_beats_every_recipe_that_it_begins_with_and_goes_on_exactly_from_its_record():
    past = search(12)
    assert {each.operator for each in past[0].children} == {"given", "average", "task arithmetic", "ties"}
    first, last = (np.mean([each.population[0].score.values[name] for name in "ab"]) for each in (past[0], past[-1]))
    assert first <= 0.5 and last > 0.9 and sum(each.operator == "leaning" for each in past[-1].population) == 4
    assert search(12, past[:5]) == past
    assert len(search(2, population=2)[-1].children) == 2
