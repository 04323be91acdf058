"""The arithmetic of a merge, and the search over its numbers."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.random import default_rng
from torch.profiler import profile

from evoray.operators.weights.merges import Merges
from evoray.search.candidates import Candidate, Generation, Objective, Score
from evoray.weights import merging
from evoray.weights.merging import Merged
from evoray.weights.problem import ROW_LOSSES, Checkpoint, CheckpointSet, Merge

PLAIN = Merge(["a", "b"], ["a", "b"], [[1.0, 1.0], [1.0, 1.0]], [1.0, 1.0])
SETS = [Objective("a", True), Objective("b", True)]


def merged(merge, *changes, layers=1, name="w"):
    origin = [{name: np.ones_like(changes[0], np.float32)}] * layers
    founders = [[{name: 1 + np.array(each, np.float32)}] * layers for each in changes]
    return [layer[name].numpy() - 1 for layer in Merged(merge, founders, layers, origin)]


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("bert.encoder.layer.0.attention.self.query.weight", [4, 4, 1, 1]),
        ("decoder.block.0.layer.1.EncDecAttention.o.weight", [4, 4, 1, 1]),
        ("model.layers.0.self_attn.q_proj.weight", [4, 4, 1, 1]),
        ("model.layers.0.mlp.down_proj.weight", [2, 2, 15, 15]),
    ],
)
def test_task_arithmetic_weighs_a_founders_change_by_its_group_of_layers_and_its_kind(name, changes):
    merge = replace(PLAIN, weights=[[1, 0, 0, 3], [0, 2, 1, 3]])
    assert np.concatenate(merged(merge, [4.0], [1.0], layers=4, name=name)).tolist() == changes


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
    [layer] = Merged(replace(PLAIN, weights=[[0.5, 0.5], [2, 2]]), [[first], [second]], 1, rank=5)
    assert np.allclose(change(layer, "q"), 0.5 * change(first, "q") + 2 * change(second, "q"), atol=1e-5)
    assert np.allclose(change(layer, "v"), 0.5 * change(first, "v"), atol=1e-5) and layer["v.lora_A"].shape == (5, 7)


@pytest.mark.parametrize("rank", [0, 4])
def test_blocks_give_the_merge_of_whole_tensors_within_the_planned_memory(rank, monkeypatch):
    sparse, rng = replace(PLAIN, densities=[0.3, 0.6], election=0.5, kept=0.7), default_rng(0)
    shapes = {"w.lora_B": (2001, 2), "w.lora_A": (2, 501)} if rank else {"w": (2001, 501)}
    origin, *founders = ([{name: rng.standard_normal(each, "f") for name, each in shapes.items()}] for _ in range(3))
    [at_once] = Merged(sparse, founders, 1, origin, rank)
    monkeypatch.setattr(merging, "BLOCK", 2**16)
    with profile(profile_memory=True) as profiled:
        [in_blocks] = Merged(sparse, founders, 1, origin, rank)
    assert all(torch.allclose(in_blocks[name], at_once[name], atol=1e-3 if rank else 0) for name in shapes)
    events = sorted(profiled.profiler.kineto_results.events(), key=lambda each: each.start_ns())
    peak = np.cumsum([each.nbytes() for each in events if each.name() == "[memory]"]).max()
    result = sum(each.nbytes for each in in_blocks.values())
    assert result < peak <= merging.working_bytes(0) + result


def apart(weights):
    """The best merge takes each founder in one kind of tensor, which no single scale can."""
    gaps = np.square(weights - np.eye(2))
    # A cost on a far larger scale must not lead the search astray.
    return Score(dict(zip("ab", (1 - gaps.sum(axis=1)).tolist(), strict=True)) | {"tokens": 100 * np.trace(weights)})


def search(generations, past=(), population=8, scored=apart, groups=1):
    founders = CheckpointSet([Checkpoint(name, name) for name in "ab"], [], [], [], 8, 0, 0)
    method, past = Merges(founders, [*SETS, Objective("tokens", False)], population, 12, groups, True, past), list(past)
    for number in range(len(past), generations + 1):
        rng, parents, children = default_rng(number), past[-1].population if past else (), []
        for place, proposal in enumerate(method.propose(parents, rng) if number else method.initial_population(rng)):
            score = scored(np.array(Merge.of(genome := proposal.make(rng)).weights))
            children.append(Candidate(f"g{number}-{place}", number, proposal.operator, (), genome, score))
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


def test_the_rows_losses_bring_the_search_further_than_their_mean_alone():
    rng = default_rng(0)
    inputs, best = rng.standard_normal((400, 32)) / 2, rng.standard_normal(32)
    signs = np.sign(inputs @ best)

    def by_row(weights):
        losses = np.logaddexp(0, -signs * (inputs @ weights.ravel()))
        values = {"a": -losses.mean(), "b": -losses.mean(), "tokens": 0}
        return Score(values, details={ROW_LOSSES: losses.tolist()})

    modelled = search(5, population=12, scored=by_row, groups=8)
    alone = search(5, population=12, scored=lambda weights: replace(by_row(weights), details={}), groups=8)
    losses = [-past[-1].population[0].score.values["a"] for past in (modelled, alone)]
    assert losses[0] < losses[1] / 2
    assert search(5, modelled[:3], 12, by_row, 8) == modelled
