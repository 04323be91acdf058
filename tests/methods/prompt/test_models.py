"""The choice of model as a gene, and a front that is tried on another model."""

import json
import runpy

import pytest

import evoray
from evoray.commands.sweep_budget import part_of
from evoray.engine.specs import read_spec
from tests.methods.prompt.support import TRUTH, asked_ticket, billed, spec_of, world
from tests.support import CHAT, T5, is_operator, last_turn, served, tickets

LIMIT = {"data.limit": {"train": 60, "validation": 24, "test": 24}}
MODELS = [{"name": "small", "price": {"input": 0, "output": 0}}, {"name": "large", "price": {"input": 9, "output": 9}}]


def two_models(body):
    ticket = asked_ticket(last_turn(body))
    return billed(body, TRUTH[ticket]) if body["model"] == "large" and ticket and not is_operator(body) else world(body)


def test_one_front_has_both_models_and_each_member_exports_its_own(endpoint, tmp_path, cli):
    spec = spec_of(endpoint, models=MODELS, **LIMIT)
    endpoint.answer = two_models
    result = evoray.run(spec, out=tmp_path / "run")
    assert (result.baseline.task_model, result.best.task_model, result.unit) == ("small", "large", "usd")
    assert {(each.task_model, each.test["cost"] > 0) for each in result.front} == {("small", False), ("large", True)}
    assert "Its model is large, and not small." in cli("show", tmp_path / "run").stdout
    for member in result.front:
        export = evoray.export(tmp_path / "run", to=tmp_path / member.id, member=member.id)
        assert json.loads((export / "prompt.json").read_text())["request"]["model"] == member.task_model
    on_large = evoray.evaluate(tmp_path / "run", {"model.name": "large"})
    assert on_large.unit == "usd" and on_large.best.test == result.best.test
    with served() as moved:
        moved.answer = two_models
        assert evoray.resume(tmp_path / "run", {"model.base_url": moved.url, "generations": 3}).generations == 3
        assert {"small", "large"} == {body["model"] for body in moved.calls}
    with pytest.raises(evoray.InputError, match=r"model\.name cannot change"):
        evoray.resume(tmp_path / "run", {"models.1.name": "other"})


def test_a_model_that_loses_with_the_start_still_gets_its_own_prompts(endpoint, tmp_path):
    def needs_care(body):
        is_lost = body["model"] == "large" and not is_operator(body) and "carefully" not in last_turn(body)
        return billed(body, "billing") if is_lost else two_models(body)

    spec = spec_of(endpoint, models=MODELS, generations=3, **LIMIT)
    endpoint.answer = needs_care
    best = evoray.run(spec, out=tmp_path).front[0]
    assert (best.task_model, best.test["accuracy"]) == ("large", 1)


def test_a_key_stays_with_its_url_and_a_sweep_shares_each_models_rates():
    model = {"name": "a", "base_url": "http://127.0.0.1:1/v1", "api_key_env": "MY_KEY"}
    models = ["a", {"name": "b", "base_url": "http://127.0.0.1:2/v1"}, {"name": T5, "base_url": None}]
    spec = part_of(read_spec("prompt", {"data.path": "x", "model": model, "models": models}), trials=2, parallel=2)
    found = [(each.api_key_env, each.embedded, each.concurrency) for each in spec.models]
    assert found == [("MY_KEY", False, 8), (None, False, 8), (None, True, 16)]


@pytest.mark.parametrize("method", [{}, {"method": "instoptima", "objectives": ["accuracy", "length"]}])
def test_evaluate_tries_the_front_on_another_model_and_leaves_the_key_at_home(
    endpoint, tmp_path, cli, monkeypatch, method
):
    monkeypatch.setenv("MY_KEY", "secret")
    settings = LIMIT | {"generations": 1, "model.api_key_env": "MY_KEY"} | method
    result = evoray.run(spec_of(endpoint, **settings), out=tmp_path)
    with served() as other:
        other.answer = two_models
        tried = evoray.evaluate(tmp_path, {"model.name": "large", "model.base_url": other.url})
        assert {each.test["accuracy"] for each in tried.front} == {1} and "secret" not in other.keys
        shown = cli("evaluate", tmp_path, "model.name=large", f"model.base_url={other.url}")
    assert "those of large" in shown.stdout and evoray.load(tmp_path) == result
    assert evoray.evaluate(tmp_path, {"model.name": "small"}).baseline.test["accuracy"] < 1


@pytest.mark.long
@pytest.mark.parametrize("scoring", ["labels", "generate"])
def test_two_embedded_models_follow_a_chat_and_their_snippets_repeat_the_scores(endpoint, tmp_path, scoring):
    system = "Name the team for the ticket: account, billing, shipping or technical."
    messages = [{"role": "system", "content": system}, {"role": "user", "content": "Ticket: {ticket}\nTeam:"}]
    spec = {"data.path": "recipe:tickets", "data.limit": {"train": 20, "validation": 8, "test": 8}, "precision": "fp32"}
    models = [{"name": name, "price": {"input": price, "output": 0}} for name, price in ((T5, 1), (CHAT, 9))]
    spec |= {"models": models, "model.max_tokens": 24, "messages": messages, "scoring": scoring, "generations": 0}
    spec |= {"operator": endpoint.spec()["model"], "objectives": [lambda answer, row: len(answer), "cost"], "actors": 1}
    for first in range(2):
        out = tmp_path / str(first)
        result = evoray.run("prompt", spec | {"models": models[first:]}, out=out)
        send = runpy.run_path(evoray.export(out, to=out / "export", member="start") / "send.py")["send"]
        lengths = [len(send(row)) for row in tickets(test=8).splits["test"]]
        assert sum(lengths) / 8 == pytest.approx(result.baseline.test[result.objectives[0].name])
        founders = 2 - first + ("calibrated" in result.baselines)
        assert (result.baseline.task_model, result.usage.candidates) == (models[first]["name"], founders)
