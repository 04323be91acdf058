"""`strategy=adam`: its sizes, its lines and soups, a child's steps, and whole runs."""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import evoray
from evoray.engine.forecast import Forecast
from evoray.evaluators import classifier
from evoray.methods.common.strategies import sizes_of
from evoray.methods.weights import definition
from evoray.methods.weights.spec import WeightsSpec
from evoray.operators.weights.descent import LEAST_RATE, Descent
from evoray.runtime.cluster import connected
from evoray.search.candidates import Score
from evoray.storage.folder import read_journal
from evoray.weights.network import Network
from evoray.weights.problem import Plan
from evoray.weights.trainer import Trainer
from tests.support import outcome, tickets
from tests.weights.support import MINILM, breeder, flat, plain_accuracy, saved, spec_of, tiny
from tests.weights.test_es import ACCURACY, Line

LIMIT = {"validation": 40, "test": 40}
SMALL = {"data.path": "recipe:tickets", "data.limit": LIMIT, "precision": "fp32", "evolve": "all"}


@pytest.fixture(scope="module")
def shared_ray():
    with connected(None):
        yield


@pytest.fixture
def encoder(tmp_path, tokenizer):
    return saved(tiny(labels=None, num_hidden_layers=1, initializer_range=0.05), tmp_path / "encoder", tokenizer)


def trainer(rows, **overrides):
    settings = {"strategy": "adam", "beta": None, "mutation.probability": None, "adam_steps": 2} | overrides
    return breeder(rows, "weights", ["all"], tiny(initializer_range=0.15), Trainer, **settings)


def child_of(host, parent, number=1, aim=None, seed=0):
    plan = Plan(["a", "b"], seed, rate=1.0, aim=aim or {"accuracy": 1}, round=number)
    return host.make(plan, [parent, parent], False)[1:]


def lines(values_of, has_gradient=True):
    async def score(genome):
        return Score({"accuracy": 1})

    line = Line([ACCURACY], 2, values_of)
    store = SimpleNamespace(save=score, score=score, has_gradient=has_gradient)
    line.method = Descent(line.method.founding, [ACCURACY], 2, store)
    return line


@pytest.mark.parametrize(
    ("train", "validation", "evolve", "steps", "generations"),
    [(40, 80, "all", 16, 6), (3072, 872, "all", 48, 6), (3072, 872, "head", 480, 6), (96_000, 1600, "all", 100, 90)],
)
def test_a_line_takes_at_least_the_steps_of_train_in_short_generations(train, validation, evolve, steps, generations):
    spec = WeightsSpec.model_validate({"strategy": "adam", "evolve": evolve, "data": {"path": "rows.csv"}})
    sets = {"": SimpleNamespace(splits={"train": [{}] * train, "validation": [{}] * validation})}
    assert sizes_of(spec, [ACCURACY], sets) == {"population": 2, "adam_steps": steps, "generations": generations}
    assert steps * generations >= (30 if evolve == "head" else 3) * math.ceil(train / 32)


def test_the_memory_plan_has_room_for_adam_only_where_the_encoder_trains():
    def planned(evolve):
        return classifier.memory(spec_of("weights", evolve=evolve, adam_steps=8), MINILM).models

    assert (planned("head"), planned("all")) == pytest.approx((9.6 * 22_713_216, 25.6 * 22_713_216))


def test_every_generation_has_a_soup_and_a_rate_that_leads_by_being_low_falls_only_so_far():
    line = lines(lambda plan: {"accuracy": 1 - plan.rate / 10 if plan.rate else 0})
    _, *generations = (line.generation() for _ in range(8))
    for number, each in enumerate(generations, start=1):
        *children, soup = each.children
        assert (soup.operator, soup.parents) == ("soup", tuple(child.id for child in children))
        assert [child.genome["weights"]["round"] for child in each.population] == [number, number]
    assert [each.state["rates"][0] for each in generations] == pytest.approx(
        [0.5**0.5, 0.5, 0.5**1.5, *[LEAST_RATE] * 4]
    )


@pytest.mark.parametrize(("has_gradient", "rounds"), [(True, [1, 2, 3, 4, 5, 6, 7]), (False, [1, 2, 3, 4, 5, 0, 0])])
def test_a_reward_without_a_gradient_goes_on_with_es_once_the_true_answers_teach_no_more(has_gradient, rounds):
    line = lines(lambda plan: {"accuracy": min(plan.round, 3) or 4 * bool(plan.rate)}, has_gradient)
    _, *generations = (line.generation() for _ in range(8))
    assert [Plan.of(each.population[0].genome).round for each in generations] == rounds


def test_the_children_of_a_line_together_see_each_row_once_an_epoch(rows, monkeypatch):
    host, seen, logits = trainer(rows, **{"training.batch_size": 4}), [], Network.logits
    monkeypatch.setattr(Network, "logits", lambda own, part, batch: seen.extend(batch) or logits(own, part, batch))
    child = list(host.network.genes.read())
    for number in (1, 2, 3):
        child = child_of(host, child, number, seed=number)
    assert sorted(seen) == list(range(24)) and {each.item() for n, each in child[0].items() if "/step" in n} == {6}


def test_a_childs_steps_follow_from_its_plan_and_lower_the_loss(rows):
    host = trainer(rows, adam_steps=12, **{"training.learning_rate": 0.02})
    founder = list(host.network.genes.read())
    first, other, again = (child_of(host, founder, seed=seed) for seed in (0, 1, 0))
    assert np.array_equal(flat(first), flat(again)) and not np.array_equal(flat(first), flat(other))
    assert host.score(first, "train").values["loss"] < host.score(founder, "train").values["loss"] - 0.2


def test_the_steps_aim_at_the_users_metric(rows):
    def recall_of(label, truth, said):
        return np.mean(said[truth == label] == label)

    host = trainer(rows, adam_steps=12)
    founder = list(host.network.genes.read())
    for place, label in enumerate(host.judge.labels[:2]):
        host.judge = type(host.judge)(host.judge.labels, ["own"], {"own": partial(recall_of, label)})
        child_of(host, founder, aim={"own": 1})
        assert torch.all(host.network.predict(("", "train")).argmax(dim=1) == place)


@pytest.mark.long
def test_the_default_is_not_behind_train_and_a_stopped_run_is_the_beginning_of_a_longer_one(
    encoder, shared_ray, tmp_path, monkeypatch
):
    settings = SMALL | {"model.name": encoder}
    result = evoray.run("weights", settings, out=tmp_path / "unbroken")
    adam = evoray.train(settings, out=tmp_path / "adam")
    assert result.best.test["accuracy"] >= max(adam["test"]["accuracy"], result.baseline.test["accuracy"])
    assert result.best.generation and result.recommended == result.front[0].id and result.confirmation is None
    model = evoray.export(tmp_path / "unbroken", to=tmp_path / "model")
    assert plain_accuracy(model, tickets(**LIMIT)) == result.best.test["accuracy"]
    with monkeypatch.context() as patched:
        patched.setattr(Forecast, "room", lambda own: {"minutes": 2 * (3 - len(own.archive.history))})
        capped = evoray.run("weights", settings | {"budget.minutes": 60}, out=tmp_path / "run")
    assert (capped.cap, capped.generations) == ("minutes", 2) and capped.best.test
    assert read_journal(tmp_path / "run").generations() == read_journal(tmp_path / "unbroken").generations()[:3]
    assert outcome(evoray.resume(tmp_path / "run")) == outcome(result)


@pytest.mark.long
def test_a_run_that_had_es_by_default_resumes_with_it(encoder, shared_ray, tmp_path, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(definition, "_strategy_for", lambda *_: "es")
        evoray.run("weights", SMALL | {"model.name": encoder, "generations": 0, "actors": 1}, out=tmp_path / "run")
    evoray.resume(tmp_path / "run", {"generations": 1})
    journal = read_journal(tmp_path / "run")
    assert journal.spec()["strategy"] == "es"
    assert [Plan.of(each.genome).round for each in journal.generations()[1].children] == [0, 0]


@pytest.mark.long
def test_a_classifier_of_the_users_stays_until_a_challenger_is_confirmed(tokenizer, shared_ray, tmp_path):
    given = saved(tiny(num_hidden_layers=1), tmp_path / "given", tokenizer)
    settings = SMALL | {"model.name": given, "generations": 1, "data.limit.validation": 8, "actors": 1}
    result = evoray.run("weights", settings, out=tmp_path / "run")
    assert result.recommended == result.baseline.id and result.confirmation is not None
