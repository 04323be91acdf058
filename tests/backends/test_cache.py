"""The cache of task replies that runs share."""

import json
import os
from pathlib import Path

import pytest
import transformers

import evoray
from evoray.backends.cache import FILE
from evoray.runtime.cluster import connected
from tests.methods.prompt.support import billed, spec_of, world
from tests.support import T5, error, is_operator, is_probe, last_turn, outcome, served
from tests.weights.support import saved, tiny_generator

CACHED = {"model.cache": True, "generations": 1, "data.limit": {"validation": 16, "test": 16}}


def task_calls(endpoint):
    calls = [body for body in endpoint.calls if not (is_operator(body) or is_probe(body))]
    endpoint.calls.clear()
    return len(calls)


def test_a_second_run_pays_for_no_row_and_finds_the_same_front(endpoint, tmp_path):
    spec = spec_of(endpoint, **CACHED, **{"model.price": {"input": 1, "output": 1}, "operator.price.input": 0})
    spec["operator.price.output"] = 0
    first, paid = evoray.run(spec, out=tmp_path / "first"), task_calls(endpoint)
    second = evoray.run(spec, out=tmp_path / "second")
    assert outcome(second) == outcome(first) and task_calls(endpoint) == 0
    assert (second.usage.cached, second.usage.calls, second.usage.usd) == (paid, first.usage.calls, None)
    assert first.usage.usd and not first.usage.cached


def test_cached_replies_count_towards_a_cap_on_calls_so_the_search_ends_where_it_did(endpoint, tmp_path):
    spec = spec_of(endpoint, **CACHED | {"generations": None, "budget.calls": 400, "brief": "short"})
    first, second = (evoray.run(spec, out=tmp_path / name) for name in ("first", "second"))
    assert outcome(second) == outcome(first) and second.usage.calls <= 400 and second.usage.cached


def test_an_endpoint_is_not_cached_unless_the_user_asks(endpoint, tmp_path):
    evoray.run(spec_of(endpoint, **CACHED | {"model.cache": None}), out=tmp_path)
    assert not list(Path(os.environ["EVORAY_CACHE"]).iterdir())


@pytest.mark.parametrize(
    "change", [{"model.extra_body": {"top_p": 0.5}}, {"model.max_tokens": 9}, {"model.name": "other"}, {}]
)
def test_another_request_model_or_server_gets_no_cached_reply(endpoint, tmp_path, change):
    spec = spec_of(endpoint, **CACHED | {"generations": 0})
    evoray.run(spec, out=tmp_path / "first")
    with served() as other:
        other.answer = world
        assert not evoray.run(spec | (change or {"model.base_url": other.url}), out=tmp_path / "second").usage.cached


def test_a_refused_row_is_asked_again_by_the_next_run(endpoint, tmp_path):
    spec = spec_of(endpoint, **CACHED | {"generations": 0})
    endpoint.answer = lambda body: error(400) if len(last_turn(body)) % 5 == 0 and not is_probe(body) else world(body)
    assert evoray.run(spec, out=tmp_path / "first").baseline.caveats
    endpoint.answer = world
    assert not evoray.run(spec, out=tmp_path / "second").baseline.caveats


def test_an_export_from_cached_replies_still_has_what_the_server_needs(endpoint, tmp_path):
    def fussy(body):
        if "temperature" in body:
            return error(400, "Unsupported parameter: 'temperature'", param="temperature", code="unsupported_parameter")
        if body["max_completion_tokens"] < 256 and not is_probe(body):
            status, reply = billed(body, "<think>Hm")
            reply["choices"][0]["finish_reason"] = "length"
            return status, reply
        return world(body)

    spec, requests = spec_of(endpoint, **CACHED | {"generations": 0}), []
    endpoint.answer = fussy
    for name in ("first", "second"):
        evoray.run(spec, out=tmp_path / name)
        export = evoray.export(tmp_path / name, to=tmp_path / name / "export")
        requests.append((json.loads((export / "prompt.json").read_text())["request"], task_calls(endpoint)))
    assert requests[1] == (requests[0][0], 0) and "temperature" not in requests[0][0]
    assert requests[0][0]["max_completion_tokens"] == 256


def test_a_damaged_cache_only_saves_nothing(endpoint, tmp_path):
    Path(os.environ["EVORAY_CACHE"], FILE).write_text("no database " * 100)
    assert evoray.run(spec_of(endpoint, **CACHED), out=tmp_path).status == "finished"


@pytest.mark.long
def test_an_embedded_model_is_cached_by_default_until_its_files_change(endpoint, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    name = saved(tiny_generator("t5"), tmp_path / "model", tokenizer)
    spec = spec_of(endpoint, model={"name": name}, operator=endpoint.spec()["model"], generations=0, actors=1)

    def run(out, **changes):
        return evoray.run(spec | changes, out=tmp_path / out)

    with connected(None):
        first, second = run("first"), run("second")
        assert outcome(second) == outcome(first) and second.usage.cached == first.usage.rows_scored
        assert not run("off", **{"model.cache": False}).usage.cached
        saved(tiny_generator("t5", seed=1), name)
        assert not run("retrained").usage.cached
