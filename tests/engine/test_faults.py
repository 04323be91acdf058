"""Whole runs against an endpoint that misbehaves."""

import itertools
import json
import shutil

import pytest

import evoray
from tests.support import (
    KEY,
    SMALL_SEARCH,
    arguments,
    completion,
    error,
    is_operator,
    is_probe,
    last_turn,
    outcome,
    steady,
    tickets,
)


@pytest.fixture
def unbroken(endpoint, tmp_path):
    result = evoray.run(endpoint.spec(), out=tmp_path / "unbroken", quiet=True)
    endpoint.calls.clear()
    return result


@pytest.fixture
def run(cli, endpoint, tmp_path):
    return lambda *settings: cli(
        "run",
        SMALL_SEARCH,
        *arguments(endpoint.spec(instructions=None, examples=2)),
        *settings,
        "--out",
        tmp_path / "run",
    )


def test_passing_faults_change_nothing(endpoint, unbroken, tmp_path):
    faults, seen = itertools.cycle([error(429), error(500), completion(None), None, (200, {}), error(502)]), set()

    def flaky(body):
        first = json.dumps(body) not in seen
        seen.add(json.dumps(body))
        return next(faults) if first else steady(body)

    endpoint.answer = flaky
    assert outcome(evoray.run(endpoint.spec(), out=tmp_path / "run")) == outcome(unbroken)


def test_a_row_that_is_never_answered_is_named_in_the_log_and_the_result(run, endpoint, tmp_path):
    poison = tickets(validation=8).splits["validation"][0]["ticket"]
    endpoint.answer = lambda body: completion(None) if poison in last_turn(body) else steady(body)
    ran = run()
    assert ran.exit_code == 0
    assert evoray.load(tmp_path / "run").best.caveats == {"validation": {"unanswered: null reply": 1}}
    assert "unanswered: null reply" in ran.stderr and "start, validation rows: 1 unanswered" in ran.stdout


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (error(401, f"Bad key {KEY}"), "refused the key in OPENAI_API_KEY"),
        (error(429, f"Pay for {KEY}", code="insufficient_quota"), "quota"),
        (error(503, f"Down for {KEY}"), "is still unavailable"),
    ],
)
def test_a_fatal_fault_exits_with_1_and_resume_pays_for_nothing_twice(
    run, cli, endpoint, unbroken, tmp_path, response, message
):
    served = itertools.count()
    endpoint.answer = lambda body: steady(body) if next(served) < 60 else response
    ran, folder = run("model.api_key_env=OPENAI_API_KEY"), tmp_path / "run"
    assert (ran.exit_code, evoray.load(folder).status) == (1, "failed")
    assert message in ran.stderr and f"evoray resume {folder}" in ran.stderr
    assert KEY not in ran.output and not any(KEY.encode() in path.read_bytes() for path in folder.iterdir())
    endpoint.answer = steady
    endpoint.calls.clear()
    assert cli("resume", folder).exit_code == 0
    keyed = {"decoding": unbroken.decoding | {"api_key_env": "OPENAI_API_KEY"}}
    assert outcome(evoray.load(folder)) == outcome(unbroken) | keyed
    assert len(endpoint.calls) <= unbroken.usage.calls - 60 + 4


def test_a_key_that_is_bad_from_the_start_costs_nothing_and_can_be_resumed(run, cli, endpoint, tmp_path):
    listing, endpoint.listing = endpoint.listing, error(401)
    endpoint.answer = lambda body: error(401)
    assert (run().exit_code, len(endpoint.calls)) == (1, 1)
    assert "Status: failed" in cli("show", tmp_path / "run").stdout
    endpoint.listing, endpoint.answer = listing, steady
    assert cli("resume", tmp_path / "run").exit_code == 0


@pytest.mark.parametrize(
    ("reply", "reason"), [(completion(""), "empty"), (completion("<think>Hm", "length"), "cut off")]
)
def test_a_run_with_no_valid_child_fails_and_resumes_once_the_operator_works(
    run, cli, endpoint, tmp_path, reply, reason
):
    endpoint.answer = lambda body: reply if is_operator(body) else steady(body)
    ran = run()
    assert (ran.exit_code, evoray.load(tmp_path / "run").status) == (1, "failed")
    assert f"made no valid child: 16 {reason}" in ran.stderr
    endpoint.answer = steady
    assert cli("resume", tmp_path / "run").exit_code == 0


@pytest.mark.parametrize("text", ["", "<think>Okay, the user"])
def test_a_limit_of_the_users_that_leaves_no_room_stops_the_run_early_with_the_cure(run, cli, endpoint, tmp_path, text):
    endpoint.answer = lambda body: completion(text, "length") if body["max_completion_tokens"] < 100 else steady(body)
    ran = run("population=50", "model.max_tokens=20")
    assert ran.exit_code == 1 and "raise max_tokens" in ran.stderr
    assert sum(not is_operator(body) and not is_probe(body) for body in endpoint.calls) < 50
    assert cli("resume", tmp_path / "run", "model.max_tokens=200", "generations=0").exit_code == 0
    assert cli("resume", tmp_path / "run").exit_code == 0
    assert "once rows are scored" in cli("resume", tmp_path / "run", "model.max_tokens=300").stderr


def test_a_test_split_with_no_answer_fails_the_run_and_is_asked_again(run, cli, endpoint, unbroken, tmp_path):
    tests = [row["ticket"] for row in tickets(test=8).splits["test"]]
    endpoint.answer = lambda body: error(400) if any(text in last_turn(body) for text in tests) else steady(body)
    ran = run()
    assert ran.exit_code == 1 and "cannot be scored on the test split" in ran.stderr
    endpoint.answer = steady
    assert outcome(evoray.resume(tmp_path / "run")) == outcome(unbroken)


def test_a_baseline_that_cannot_be_made_is_reported(run, endpoint):
    endpoint.answer = lambda body: completion("") if "in a new way" in last_turn(body) else steady(body)
    ran = run("baselines=RanInstruct")
    assert "RanInstruct is left out" in ran.stderr and "empty (for RanInstruct)" in ran.stdout


def test_new_settings_outlast_a_resume_that_fails_at_its_start(endpoint, unbroken, tmp_path):
    endpoint.listing, endpoint.answer = error(401), lambda body: error(401)
    with pytest.raises(evoray.RunError):
        evoray.resume(tmp_path / "unbroken", {"generations": 3})
    endpoint.answer = steady
    assert evoray.resume(tmp_path / "unbroken").generations == 3


def test_rejections_are_counted_and_shown(run, endpoint, tmp_path):
    endpoint.answer = lambda body: completion("") if is_operator(body) and body["seed"] % 2 else steady(body)
    ran, empty = run(), sum(is_operator(body) and body["seed"] % 2 for body in endpoint.calls)
    assert evoray.load(tmp_path / "run").rejected["empty"] == empty > 0
    assert f"Rejected: {empty} empty" in ran.stdout


def test_more_generations_give_the_longer_run_even_without_the_data_file(endpoint, unbroken, tmp_path):
    data = shutil.copytree(evoray.recipes.FOLDER / "tickets", tmp_path / "data")
    evoray.run(endpoint.spec(generations=1), {"data.path": data}, out=tmp_path / "run")
    shutil.rmtree(data)
    assert outcome(evoray.resume(tmp_path / "run", {"generations": 2})) == outcome(unbroken)


def test_a_refused_resume_changes_nothing_and_a_finished_run_needs_no_endpoint(endpoint, unbroken, tmp_path):
    folder = tmp_path / "unbroken"
    spec = (folder / "spec.yaml").read_text()
    for change in ({"generations": 1}, {"population": 9}, {"generations": 3, "model.base_url": endpoint.url[:-3]}):
        with pytest.raises(evoray.InputError):
            evoray.resume(folder, change)
    endpoint.listing = error(401)
    assert (evoray.resume(folder), (folder / "spec.yaml").read_text()) == (unbroken, spec)


def test_the_test_split_is_seen_last_and_validation_rows_reach_no_operator(endpoint, tmp_path):
    result = evoray.run(endpoint.spec(baselines=["RanInstruct", "NoInstruct"]), out=tmp_path)
    splits = tickets(validation=8, test=8).splits

    def holds(body, split):
        return any(row["ticket"] in turn["content"] for row in splits[split] for turn in body["messages"])

    tested = [holds(body, "test") for body in endpoint.calls]
    assert tested == sorted(tested)
    assert not any(holds(body, "validation") for body in endpoint.calls if is_operator(body))
    assert sum("in a new way" in last_turn(body) for body in endpoint.calls) >= 5
    assert result.baselines["NoInstruct"].text == "" and result.baselines["RanInstruct"].text.startswith("Route")
    assert all(member.test for member in result.baselines.values())
