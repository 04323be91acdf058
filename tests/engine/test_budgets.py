"""Caps are checked against what the server saw."""

import itertools
import re
import time
from contextlib import closing

import pytest

import evoray
from evoray.storage.folder import read_journal
from tests.methods.mopo.support import TASK, writer
from tests.methods.prompt.support import billed, spec_of, tokens_of, world
from tests.support import arguments, error, is_operator, last_turn, steady

PRICED = {"model.price": {"input": 2, "output": 2}, "model.concurrency": 16, "generations": 50}


def seen(endpoint):
    tokens = sum(map(tokens_of, endpoint.calls))
    return {"calls": len(endpoint.calls), "tokens": tokens, "usd": tokens * 2e-6}


@pytest.mark.parametrize(("unit", "cap"), [("calls", 700), ("tokens", 60_000), ("usd", 0.1)])
def test_a_cap_holds_with_room_for_the_test_and_most_of_it_is_used(cli, endpoint, tmp_path, unit, cap):
    ran = cli("run", "prompt", *arguments(spec_of(endpoint, **PRICED)), f"budget.{unit}={cap}", "--out", tmp_path)
    result = evoray.load(tmp_path)
    assert (ran.exit_code, result.status, result.cap) == (0, "stopped", unit) and f"budget.{unit} ended" in ran.stdout
    assert 0.55 * cap < seen(endpoint)[unit] <= cap
    assert getattr(result.usage, unit) == pytest.approx(seen(endpoint)[unit])
    assert result.generations and result.gain and all(member.test for member in result.front)


@pytest.mark.long
def test_a_cap_counts_the_whole_run_and_can_be_raised(endpoint, tmp_path):
    first = evoray.run(spec_of(endpoint, **PRICED, budget={"calls": 800}), out=tmp_path)
    assert evoray.resume(tmp_path).best.test and len(endpoint.calls) <= 800
    more = evoray.resume(tmp_path, {"budget.calls": 1500})
    assert more.generations > first.generations and 800 < more.usage.calls == len(endpoint.calls) <= 1500


def test_repeated_calls_and_probes_count_against_the_cap(endpoint, tmp_path):
    spec, served = spec_of(endpoint, **PRICED, budget={"calls": 800}), itertools.count()
    endpoint.answer = lambda body: {0: None, 9: error(500)}.get(next(served) % 20, world(body))
    assert evoray.run(spec, out=tmp_path).best.test and len(endpoint.calls) <= 800


def test_children_that_are_far_dearer_than_the_start_do_not_all_end_unfinished(endpoint, tmp_path):
    def wordy(body):
        text = world(body)[1]["choices"][0]["message"]["content"]
        plain = is_operator(body) or (last_turn(body).startswith("Start\n\nTicket") and "Team: " not in last_turn(body))
        return billed(body, text + "\nSo it is. " * (0 if plain else 70))

    spec = spec_of(endpoint, **PRICED, instructions="Start", racing=False, budget={"tokens": 90_000})
    endpoint.answer = wordy
    result = evoray.run(spec, {"model.max_tokens": 300}, out=tmp_path)
    assert result.generations and result.best.test and result.usage.tokens <= 90_000


def test_a_server_that_ignores_the_limit_of_a_reply_is_still_capped(endpoint, tmp_path):
    spec = spec_of(endpoint, **PRICED, budget={"tokens": 50_000})
    endpoint.answer = lambda body: billed(body, "billing " * 2000)
    assert 40_000 < evoray.run(spec, out=tmp_path).usage.tokens <= 50_000


def test_a_server_that_tells_no_usage_is_still_capped(endpoint, tmp_path):
    spec = spec_of(endpoint, **PRICED, budget={"tokens": 60_000})
    endpoint.answer = lambda body: (200, {"choices": world(body)[1]["choices"]})
    result = evoray.run(spec, out=tmp_path)
    assert result.cap == "tokens" and result.best.test["tokens"] > 10


@pytest.mark.long
def test_the_clock_ends_a_search_that_hangs_and_the_test_still_runs(endpoint, tmp_path):
    spec = spec_of(endpoint, **PRICED, budget={"minutes": 0.2})
    spec["data.limit"] = {"validation": 8, "test": 80}

    def hanging(body):
        if is_operator(body):
            time.sleep(30)
        return world(body)

    endpoint.answer = hanging
    result = evoray.run(spec, out=tmp_path)
    assert (result.cap, result.generations) == ("minutes", 0) and result.best.test


def test_the_papers_recipes_keep_to_a_cap_too(endpoint, tmp_path):
    mopo = TASK | {"method": "mopo", "texts": 2, "final_texts": 3, "model": endpoint.spec()["model"]}
    for place, (spec, answer) in enumerate([(mopo, writer), (endpoint.spec(), steady)]):
        endpoint.calls, endpoint.answer = [], answer
        result = evoray.run(spec, {"generations": 50, "budget.calls": 500}, out=tmp_path / str(place))
        assert result.cap == "calls" and result.generations and result.best.test and len(endpoint.calls) <= 500


def test_the_estimate_comes_before_any_call_and_holds(cli, endpoint, tmp_path):
    words = ["run", "prompt", *arguments(spec_of(endpoint, **PRICED | {"generations": 3})), "--out", tmp_path]
    said = cli(*words, "--dry-run").stderr
    assert not endpoint.calls and re.search(r"for \$0\.\d+ to \$0\.\d+\.\nDefault cap", said)
    low, high = (int(each.replace(",", "")) for each in re.search(r"Estimate: (\S+) to (\S+) calls", said).groups())
    assert f"Estimate: {low:,}" in cli(*words).stderr and low <= len(endpoint.calls) <= high


def test_a_cap_that_cuts_the_last_generation_short_is_named(endpoint, tmp_path):
    def wordy(body):
        text = world(body)[1]["choices"][0]["message"]["content"]
        is_start = last_turn(body).startswith("Start\n\nTicket") and "Team: " not in last_turn(body)
        return billed(body, text + "\nSo it is. " * (0 if is_operator(body) or is_start else 70))

    spec = spec_of(endpoint, instructions=["Start"], generations=1, racing=False, budget={"tokens": 60_000})
    endpoint.answer = wordy
    result = evoray.run(spec, out=tmp_path)
    with closing(read_journal(tmp_path)) as journal:
        assert any(child.score.dropped for child in journal.generations()[1].children)
    assert (result.status, result.cap) == ("stopped", "tokens")
