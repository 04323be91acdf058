"""Evolution strategies in one process: the steps, the rewards and the lines of descent."""

import asyncio
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.random import default_rng
from torch import nn

from evoray.methods.common.strategies import sizes_of
from evoray.methods.weights.spec import WeightsSpec
from evoray.models.adapters import Adapted
from evoray.operators.weights.lines import NEAR_THE_BASE, SPREAD, Lines, weightings_of
from evoray.search.candidates import Candidate, Generation, Objective, Score
from evoray.search.operators import Proposal
from evoray.weights.es.probe import Probe
from evoray.weights.es.sites import AdapterSite, EmbeddingSite, Site
from evoray.weights.es.trainer import EsTrainer
from evoray.weights.es.utilities import utilities
from evoray.weights.es.walk import Walk
from evoray.weights.founders import gather
from evoray.weights.judging import Judge
from evoray.weights.problem import FIRST_HALF, Plan
from tests.support import TEAMS
from tests.weights.support import breeder, flat, saved, spec_of, tiny

ACCURACY, RECALL, DRIFT = Objective("accuracy", True), Objective("recall", True), Objective("drift", False)
ES = {"strategy": "es", "beta": None, "mutation.probability": None, "es.steps": 40}


def walker(rows, model=None, evolve=("all",), **overrides):
    return breeder(rows, "weights", evolve, model or tiny(initializer_range=0.15), EsTrainer, **ES | overrides)


def child_of(host, parent, seed=0, rate=1.0):
    score, *layers = host.make(Plan(["a", "b"], seed, rate=rate, aim={"accuracy": 1}), [parent, parent], True)
    return score, layers


@pytest.mark.parametrize("kind", ["bert", "roberta", "distilbert"])
def test_steps_fit_the_train_rows_without_any_backward_pass(rows, kind, monkeypatch):
    monkeypatch.setattr(torch.autograd, "backward", lambda *_, **__: pytest.fail("a backward pass"))
    host = walker(rows, tiny(kind, initializer_range=0.15, **({"hidden_dim": 32} if kind == "distilbert" else {})))
    founder = list(host.network.genes.read())
    before, after = (host.score(each, "train").values for each in (founder, child_of(host, founder)[1]))
    assert after["loss"] < before["loss"] / 2 and after["accuracy"] > before["accuracy"] + 0.2


def test_a_child_follows_from_its_seed_whatever_its_actor_did_before(rows):
    host = walker(rows, **{"es.steps": 8})
    founder = list(host.network.genes.read())
    made = [flat(child_of(host, child_of(host, founder, seed)[1], seed)[1]) for seed in (0, 1, 0)]
    assert np.array_equal(made[0], made[2]) and not np.array_equal(made[0], made[1])


def test_only_the_chosen_sites_move_and_the_drift_is_their_relative_change(rows):
    host = walker(rows, evolve=["*.2.output.dense.weight", "head"], objectives=["accuracy", "drift"], **{"es.steps": 4})
    founder, name = list(host.network.genes.read()), "bert.encoder.layer.2.output.dense.weight"
    assert host.score(founder, "validation").values["drift"] == 0
    score, child = child_of(host, founder)
    assert [site.weight for site in host.sites] == [name, "classifier.weight"]
    change = np.linalg.norm(child[0][name] - founder[0][name]) / np.linalg.norm(founder[0][name])
    assert score.values["drift"] == pytest.approx(change) and change > 0


@pytest.mark.parametrize("has_base", [True, False])
def test_the_drift_of_several_founders_counts_biases_and_is_from_their_base_or_their_mean(
    rows, tokenizer, tmp_path, has_base
):
    base, *founders = (tiny(seed=seed) for seed in range(3))
    for model in founders:
        model.bert.embeddings.LayerNorm.bias.data.normal_(std=20)
    name, *names = (saved(each, tmp_path / str(n), tokenizer) for n, each in enumerate([base, *founders]))
    settings = {"founders": names, "objectives": ["accuracy", "drift"], "evolve": "all"}
    spec = spec_of("weights", **ES | settings | {"model.name": name if has_base else None})
    kept = []
    model = gather(spec, TEAMS, lambda key, genes: kept.append(list(genes.read())))[0].model
    drift = walker(rows, model, objectives=spec.objectives).score(kept[0], "validation").values["drift"]
    first, second, origin = (dict(each.bert.named_parameters()) for each in (*founders, base))
    origin = {n: e if has_base and "pooler" not in n else (first[n] + second[n]) / 2 for n, e in origin.items()}
    first, origin = (torch.cat([each.detach().flatten() for each in own.values()]).double() for own in (first, origin))
    assert drift == pytest.approx(float((first - origin).norm() / origin.norm()), rel=1e-5)


def test_each_row_gets_its_own_perturbation_and_its_mirror_and_padding_is_no_input():
    layer, inputs = nn.Linear(3, 2).requires_grad_(False), torch.randn(2, 4, 3).repeat(2, 1, 1)
    probe, mask = Probe([site := Site("w", layer)], site, 2, (0.01, 1), default_rng(0)), torch.arange(4) < 3
    with probe.watching(torch.arange(4), mask.expand(4, -1)):
        moved = layer(inputs)
    signed = 0.01 * torch.cat([probe.noise, -probe.noise])
    assert torch.allclose(moved - layer(inputs), signed[:, None], atol=1e-6) and not torch.equal(*probe.noise)
    assert torch.allclose(probe.inputs(site), inputs[:2, :3].mean(dim=1))


@pytest.mark.parametrize("kind", ["linear", "embedding", "adapter"])
@torch.no_grad()
def test_an_undamped_move_gives_each_row_the_change_that_was_wanted(kind):
    torch.manual_seed(0)
    layer = nn.Embedding(50, 6) if kind == "embedding" else nn.Linear(20, 6)
    layer = Adapted(layer, (6, 20), 4, torch.device("cpu")) if kind == "adapter" else layer
    site = {"linear": Site, "embedding": EmbeddingSite, "adapter": AdapterSite}[kind]("w", layer)
    inputs = torch.randint(50, (4, 5)) if kind == "embedding" else torch.randn(4, 5, 20)
    probe, wanted, before = Probe([site], site, 4, (0, 0), default_rng(0)), torch.randn(4, 6), layer(inputs).mean(1)
    with probe.watching(torch.arange(4)):
        layer(inputs)
    site.move(probe.inputs(site), wanted, damping=1e-6)
    assert torch.allclose(layer(inputs).mean(1) - before, wanted, atol=1e-3)


@torch.no_grad()
def test_a_reward_that_only_counts_is_climbed_from_the_leads_of_mirrored_rows():
    torch.manual_seed(0)
    layer, inputs = nn.Linear(8, 10), 1 + 0.3 * torch.randn(16, 8)
    walk = Walk([Site("w", layer)], {}, 1.0, default_rng(0))
    before = int((layer(inputs) > 0).sum())
    for _ in range(150):
        with (probe := walk.probe("", 16, graded=True)).watching(torch.arange(32)):
            outputs = layer(inputs.repeat(2, 1))
        gaps = torch.sub(*(outputs > 0).sum(dim=1).float().chunk(2))
        walk.follow_rewards("", probe, outputs, gaps / gaps.square().mean().sqrt().clamp(min=1e-9))
    assert before < 110 and (layer(inputs) > 0).sum() > 150


def test_what_an_answer_is_worth_follows_from_the_metric():
    targets = np.array([0] * 90 + [1] * 10)
    logits, labels = torch.eye(2)[np.array([0] * 80 + [1] * 15 + [0] * 5)], ["usual", "rare"]

    def no_false_alarms(truth, said):
        return -np.mean((truth != said) * np.where(said == "rare", 9, 1))

    worth = partial(utilities, logits=logits, targets=targets)
    assert torch.allclose(worth(Judge(labels, ["accuracy"], {}), {}), torch.eye(2), atol=1e-5)
    both = Judge(labels, ["accuracy", "recall"], {})
    assert (worth(both, {"recall": 1}).diag().diff() > 3) and worth(both, {"accuracy": 1}).diag().diff().abs() < 1e-5
    own = worth(Judge(labels, ["own"], {"own": no_false_alarms}), {})
    assert own[0, 0] / own[1, 1] == pytest.approx(9, rel=1e-3)


def test_many_labels_take_two_calls_each_and_a_rare_one_is_still_worth_more():
    labels, targets, calls = list(map(str, range(30))), np.array([0] * 20 + [*range(30)] * 2), []

    def recall(truth, said):
        calls.append(said)
        return np.mean([np.mean(said[truth == label] == label) for label in labels])

    worth = utilities(Judge(labels, ["own"], {"own": recall}), {}, torch.eye(30)[targets], targets)
    assert len(calls) == 60 and worth[1, 1] / worth[0, 0] == pytest.approx(23 / 3) and worth.count_nonzero() == 30


def test_the_aims_are_the_mean_each_quality_and_each_cost_beside_the_mean():
    assert weightings_of([ACCURACY]) == [{"accuracy": 1}]
    even = {"accuracy": 0.5, "recall": 0.5}
    assert weightings_of([ACCURACY, RECALL, DRIFT]) == [even, {"accuracy": 1}, {"recall": 1}, even | {"drift": 1}]


class Line:
    """Runs `Lines` on scores that a function of each child's plan gives."""

    def __init__(self, objectives, lines, values_of):
        self.method = Lines(lambda rng: [Proposal.of(Plan([], 0, ["base"]).genome())], objectives, lines, 1.0)
        self.values_of, self.population, self.number = values_of, (), 0

    def generation(self):
        rng, children = default_rng(self.number), []
        proposals = self.method.propose(self.population, rng) if self.number else self.method.initial_population(rng)
        for place, proposal in enumerate(proposals):
            values = self.values_of(Plan.of(genome := proposal.make(rng)))
            # The whole split would mislead, so that a method which reads it fails.
            score = Score({name: -value for name, value in values.items()}, details={FIRST_HALF: values})
            parents = tuple(each.id for each in proposal.parents)
            children.append(
                Candidate(f"g{self.number}-{place}", self.number, proposal.operator, parents, genome, score)
            )
        self.population = tuple(self.method.select(self.population, children, rng))
        self.number += 1
        return asyncio.run(self.method.adapt(Generation(self.number - 1, tuple(children), self.population, {}), rng))


@pytest.mark.parametrize("best", [1 / 16, 8])
def test_the_rate_finds_its_best_value_from_far_away(best):
    line = Line([ACCURACY], 2, lambda plan: {"accuracy": 1 - abs(np.log(plan.rate / best)) / 10 if plan.rate else 0})
    [rate] = [line.generation() for _ in range(12)][-1].state["rates"]
    assert best / SPREAD / 1.01 <= rate <= best * SPREAD * 1.01


def test_children_that_are_worse_than_the_founder_leave_it_in_place_and_halve_the_rate():
    line = Line([ACCURACY], 2, lambda plan: {"accuracy": 0.1 if plan.rate else 0.5})
    *_, last = (line.generation() for _ in range(3))
    assert [each.id for each in last.population] == ["g0-0", "g0-0"] and last.state["rates"] == [0.25]


def test_lines_mate_within_their_aim_and_those_for_a_low_drift_keep_to_short_steps():
    line = Line([ACCURACY, DRIFT], 8, lambda plan: {"accuracy": plan.rate, "drift": plan.rate})
    *_, before, last = (line.generation() for _ in range(4))
    aims = {each.id: Plan.of(each.genome).aim for each in before.children}
    assert all(
        len(set(c.parents)) == 2 and all(aims[p] == Plan.of(c.genome).aim for p in c.parents) for c in last.children
    )
    assert last.state["rates"][0] > 2 and last.state["rates"][1] == NEAR_THE_BASE


@pytest.mark.parametrize(
    ("train", "writes", "generations"), [(100, False, 8), (3072, False, 9), (10**5, False, 20), (1024, True, 12)]
)
def test_by_default_a_line_passes_over_the_train_rows_about_six_times(train, writes, generations):
    spec = WeightsSpec.model_validate({"strategy": "es", "data": {"path": "rows.csv"}})
    sets = dict.fromkeys("ab", SimpleNamespace(splits={"train": [{}] * (train // 2), "validation": []}))
    assert sizes_of(spec, [ACCURACY], sets, writes)["generations"] == generations
