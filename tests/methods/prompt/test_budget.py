"""How the search sizes itself to a budget."""

import json
from itertools import count

import pytest

import evoray
from evoray.commands import sweeps
from evoray.engine.specs import read_spec
from tests.methods.prompt.support import billed, chance
from tests.support import error, is_operator, last_turn, outcome


def sorter(body):
    """Each "carefully" is worth 10 points, and half of the operator's rules have one."""
    prompt, luck = last_turn(body), chance(body["messages"], body.get("seed"))
    if is_operator(body):
        return billed(body, f"<add>Go {'carefully ' * (luck < 0.5)}by way {int(luck * 1e4)}.</add>")
    number = int(prompt.rpartition("Case ")[2].partition(".")[0])
    is_right = chance(number) < 0.4 + 0.1 * prompt.count("carefully")
    return billed(body, ["even", "odd"][(number + (not is_right)) % 2])


@pytest.fixture
def spec(endpoint, tmp_path):
    rows = ({"text": f"Case {number}.", "label": ["even", "odd"][number % 2]} for number in range(2000))
    (tmp_path / "cases.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    endpoint.answer = sorter
    return {"data.path": tmp_path / "cases.jsonl", "model": {"name": "mock", "base_url": endpoint.url}}


@pytest.mark.parametrize("calls", [1000, 1700])
@pytest.mark.long
def test_a_budget_of_calls_is_nearly_used_up_and_every_reported_score_is_whole(spec, endpoint, tmp_path, calls):
    result = evoray.run("prompt", spec | {"budget.calls": calls}, out=tmp_path / "run", quiet=True)
    assert 0.95 * calls <= len(endpoint.calls) == result.usage.calls <= calls
    assert result.rows["validation"] == result.rows["test"] == calls // 10 and result.gain.low > 0
    asked, rows = {last_turn(body) for body in endpoint.calls}, range(2000)
    for member in result.front:
        scored = sum(member.template.content.replace("{text}", f"Case {number}.") in asked for number in rows)
        assert scored >= 2 * calls // 10 and member.test


def test_a_budget_takes_the_place_of_generations_unless_those_are_given():
    def generations(**settings):
        return read_spec("prompt", {"data.path": "rows.csv"} | settings).generations

    budget = {"budget": {"minutes": 5}}
    assert (generations(), generations(**budget), generations(generations=3, **budget)) == (10, None, 3)


@pytest.mark.long
def test_a_population_that_is_given_is_bred_whole_and_any_other_is_tapered(spec, tmp_path):
    def children(name, settings):
        size = {"budget.calls": 2000, "data.limit": {"validation": 100, "test": 20}, "generations": 1}
        result = evoray.run("prompt", spec | size | settings, out=tmp_path / name, quiet=True)
        assert evoray.resume(tmp_path / name, quiet=True) == result
        return result.usage.candidates - 1

    tapered = children("default", {})
    assert tapered == children("asked", {"population": 12, "taper": True}) <= 5
    assert children("given", {"population": 12}) >= 10


def test_a_search_whose_budget_buys_nothing_more_ends_and_stays_ended(spec, endpoint, tmp_path, monkeypatch):
    monkeypatch.setattr("evoray.engine.run.PATIENCE", 3)
    endpoint.answer = lambda body: sorter(body) if is_operator(body) else billed(body, "even")
    settings = spec | {"budget.minutes": 600, "data.limit": {"validation": 30, "test": 10}, "population": 3}
    result = evoray.run("prompt", settings, out=tmp_path / "run", quiet=True)
    assert result.status == "finished" and result.generations == 3 + max(each.generation for each in result.front)
    assert evoray.resume(tmp_path / "run", quiet=True) == result


@pytest.mark.long
def test_an_operator_that_gives_out_under_a_short_budget_leaves_its_best_children_scored(
    spec, endpoint, tmp_path, monkeypatch
):
    monkeypatch.setattr("evoray.engine.operator_watch.LONG_TRIAL", 6)
    endpoint.answer = lambda body: billed(body, "") if is_operator(body) and len(endpoint.calls) > 270 else sorter(body)
    result = evoray.run("prompt", spec | {"budget.calls": 2000, "examples": 0}, out=tmp_path / "run", quiet=True)
    assert "made no valid child" in result.error and "carefully" in result.best.text


def test_a_constraint_that_a_resume_adds_holds_for_parents_that_have_only_a_forecast(spec, tmp_path):
    evoray.run(
        "prompt",
        spec | {"generations": 1, "data.limit": {"validation": 80, "test": 10}},
        out=tmp_path / "run",
        quiet=True,
    )
    resumed = evoray.resume(tmp_path / "run", {"generations": 2, "constraints.length.max": 100}, quiet=True)
    assert resumed.generations == 2 and all(each.validation["length"] <= 100 for each in resumed.front)


@pytest.mark.long
def test_a_cap_on_tokens_has_room_to_confirm_and_test_a_winner_far_longer_than_the_start(spec, endpoint, tmp_path):
    def wordy(body):
        text = sorter(body)[1]["choices"][0]["message"]["content"]
        return billed(body, text.replace(".</add>", " and so on" * 8 + ".</add>"))

    endpoint.answer, limit = wordy, {"validation": 100, "test": 100}
    result = evoray.run(
        "prompt", spec | {"budget.tokens": 60_000, "data.limit": limit}, out=tmp_path / "run", quiet=True
    )
    assert result.best.test["tokens"] > 2 * result.baseline.test["tokens"] and result.gain.low > 0
    assert 50_000 < result.usage.tokens <= 60_000


def test_a_tolerance_that_the_cap_has_no_room_for_leaves_the_confirmed_prompt(spec, tmp_path):
    before = evoray.run("prompt", spec | {"budget.calls": 1000}, out=tmp_path / "run", quiet=True)
    after = evoray.resume(tmp_path / "run", {"tolerance": 0.2}, quiet=True)
    assert after.recommended == before.recommended != before.baseline.id


def test_a_trial_of_a_sweep_sizes_its_splits_to_its_own_part_of_the_budget(spec, tmp_path, monkeypatch):
    begun = []
    monkeypatch.setattr("evoray.commands.sweeps._run_unfinished", lambda sweep, *_: begun.append(sweep))
    sweeps.begin("prompt", spec | {"budget.calls": 3000}, {}, 3, 1, tmp_path / "sweep")
    assert [(e.spec["data"]["limit"]["test"], e.spec["budget"]["calls"]) for e in begun[0].trials.values()] == [
        (100, 3000)
    ] * 3


@pytest.mark.long
def test_a_resume_within_a_generation_repeats_the_births_that_the_budget_allowed_at_first(spec, endpoint, tmp_path):
    settings, asked = (
        spec | {"budget.calls": 4000, "data.limit": {"validation": 100, "test": 20}, "generations": 1},
        count(),
    )
    unbroken = evoray.run("prompt", settings, out=tmp_path / "unbroken", quiet=True)
    endpoint.answer = lambda body: sorter(body) if next(asked) < 450 else error(401)
    with pytest.raises(evoray.RunError):
        evoray.run("prompt", settings, out=tmp_path / "run", quiet=True)
    endpoint.answer = sorter
    assert outcome(evoray.resume(tmp_path / "run", quiet=True)) == outcome(unbroken)
