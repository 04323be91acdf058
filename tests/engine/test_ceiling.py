"""A run that may cost money is capped, even where the user has set no budget."""

import pytest

import evoray
from evoray.engine.specs import read_spec
from tests.methods.prompt.support import spec_of

PRICE, FAR, NEAR = {"input": 1, "output": 2}, "https://models.example/v1", "http://127.0.0.1:8000/v1"


@pytest.mark.parametrize(
    ("keys", "caps"),
    [
        ({}, {}),
        ({"model.base_url": NEAR}, {}),
        ({"model.base_url": "http://localhost/v1", "operator.base_url": "http://[::1]/v1", "operator.name": "o"}, {}),
        ({"model.base_url": NEAR, "model.price": PRICE}, {"usd": 10}),
        ({"model.base_url": FAR, "model.price": PRICE}, {"usd": 10}),
        ({"model.base_url": FAR}, {"tokens": 10**7}),
        ({"model.base_url": FAR, "budget.minutes": 5}, {"minutes": 5, "tokens": 10**7}),
        ({"model.base_url": FAR, "budget.calls": 10**6}, {"calls": 10**6}),
        (
            {"model.base_url": NEAR, "model.price": PRICE, "operator.base_url": FAR, "operator.name": "o"},
            {"usd": 10, "tokens": 10**7},
        ),
    ],
)
def test_a_price_or_another_machine_brings_a_default_cap(keys, caps):
    assert read_spec("prompt", {"data.path": "x"} | keys).caps() == caps


@pytest.mark.long
def test_a_run_without_a_budget_states_its_cap_and_is_tested_within_it_and_resume_raises_it(endpoint, tmp_path, capsys):
    spec = spec_of(endpoint, generations=100, **{"model.price": {"input": 100, "output": 100}})
    result = evoray.run(spec, out=tmp_path)
    assert "Default cap: budget.usd=10." in capsys.readouterr().err
    assert (result.cap, 5 < result.usage.usd <= 10) == ("usd", True) and result.best.test
    assert 10 < evoray.resume(tmp_path, {"budget.usd": 14}).usage.usd <= 14


def test_a_run_that_cannot_fit_the_default_cap_is_refused_before_any_call(endpoint, tmp_path):
    with pytest.raises(evoray.InputError, match=r"The default budget\.usd=10 is too small"):
        evoray.run(spec_of(endpoint, **{"model.price": {"input": 10**4, "output": 10**4}}), out=tmp_path)
    assert not endpoint.calls


def test_the_estimate_covers_the_most_expensive_of_several_models(endpoint, tmp_path, capsys):
    endpoint.listing = (200, {"data": [{"id": "mock"}, {"id": "dear"}]})
    prices = {"mock": 0.1, "dear": 30}
    models = [{"name": name, "price": {"input": price, "output": price}} for name, price in prices.items()]
    spent = evoray.run(spec_of(endpoint, models=models), out=tmp_path).usage.usd
    [line] = (each for each in capsys.readouterr().err.splitlines() if each.startswith("Estimate"))
    low, high = (float(each.strip("$.")) for each in line.rpartition(" for ")[2].split(" to "))
    assert spent / 10 < low < spent < high
