"""Sweeps on real Ray Tune."""

import json
import signal
import subprocess
from statistics import fmean, stdev
from types import SimpleNamespace

import pytest

import evoray
from evoray.commands.sweep_budget import Begun, due_trials, part_of
from evoray.engine.specs import read_spec
from tests.backends.support import fake_vllm
from tests.methods.prompt.support import spec_of
from tests.processes import recorded, stop_when
from tests.support import EVORAY, KEY, arguments, outcome


@pytest.mark.long
def test_an_interrupted_sweep_resumes_within_one_budget_and_ends_with_mean_and_spread(endpoint, cli, tmp_path):
    spec, out = spec_of(endpoint, generations=3, budget={"calls": 24_000}), tmp_path / "out"
    spec["model"]["api_key_env"] = "OPENAI_API_KEY"
    words = ["sweep", "prompt", *arguments(spec), "--grid", "examples=[0,2]", "--seeds", "2", "--out", out]
    process = subprocess.Popen([*EVORAY, *words], stderr=subprocess.PIPE, text=True, process_group=0)
    printed = stop_when(process, lambda: recorded(out / "trials/2-seed=0,examples=2", "generations"), signal.SIGINT)
    assert process.returncode == 130 and "evoray resume" in printed and "Traceback" not in printed, printed
    assert "not started" in cli("show", out).stdout
    assert [cli("resume", out, change).exit_code for change in ("model.max_tokens=9", "generations=1")] == [2, 2]
    ran = cli("resume", out)
    assert ran.exit_code == 0 and "3 of 4 trials to run" in ran.stderr, ran.output
    results = {folder.name: evoray.load(folder) for folder in sorted((out / "trials").iterdir())}
    assert len(endpoint.calls) <= sum(each.usage.calls for each in results.values()) <= 24_000 and endpoint.keys == {
        KEY
    }
    alone = evoray.run("prompt", spec | {"examples": 2, "budget": {"calls": 6000}}, out=tmp_path / "alone")
    assert outcome(results["2-seed=0,examples=2"]) == outcome(alone)
    scores = [each.best.test["accuracy"] for name, each in results.items() if name.endswith("examples=2")]
    assert f"{fmean(scores):.3f} ± {stdev(scores):.3f}" in ran.stdout
    summary = json.loads((out / "summary.json").read_text())[1]
    assert summary["members"]["recommended"]["accuracy"] == {"mean": fmean(scores), "deviation": stdev(scores)}
    [reports] = out.glob("tune/*/4-seed=1,examples=2/result.json")
    assert [json.loads(line)["generation"] for line in reports.read_text().splitlines()] == [0, 1, 2, 3, 3]
    assert not [path for path in out.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


@pytest.mark.long
def test_trials_share_one_server_and_one_that_fails_does_not_stop_the_others(endpoint, cli, tmp_path):
    spec = endpoint.spec(model={"name": "mock", "serve": "vllm", "server": {"executable": fake_vllm(tmp_path)}})
    grid = ["--grid", "constraints.tokens.max=[1,500]", "--parallel", 2, "--out", tmp_path / "out"]
    ran = cli("sweep", "prompt", *arguments(spec | {"objectives": None}), *grid)
    assert ran.exit_code == 1 and "1 of 2 trials did not finish" in ran.stderr, ran.output
    assert "No candidate meets the constraints" in ran.stdout and "constraints.tokens.max=500" in ran.stdout
    assert len((tmp_path / "starts").read_text().splitlines()) == 1


def test_trials_have_equal_parts_of_the_budget_and_those_at_once_share_the_rates(endpoint):
    limits = {"model.requests_per_minute": 600, "budget": {"calls": 1001, "minutes": 60.0}}
    part = part_of(read_spec(spec_of(endpoint) | limits), trials=5, parallel=2)
    assert part.budget.given() == {"calls": 200, "minutes": 20}
    assert (part.model.requests_per_minute, part.model.concurrency, part.operator.requests_per_minute) == (300, 2, 300)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--grid", "examples=2"], "expected a list"),
        (["--grid", "exampels=[1,2]"], "Did you mean examples"),
        (["--grid", "population=[4,1]"], "population"),
        (["--grid", "budget.calls=[1,2]"], "all trials share"),
        (["--grid", "seed=[1,2]", "--seeds", 2], "either --seeds"),
        (["budget.calls=900", "--seeds", 9], "equal part of the budget"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_call(endpoint, cli, tmp_path, words, cause):
    ran = cli("sweep", "prompt", *arguments(spec_of(endpoint)), *words, "--out", tmp_path / "out")
    assert ran.exit_code == 2 and cause in ran.stderr and not endpoint.calls and not (tmp_path / "out").exists()


def test_stopped_trials_continue_under_a_higher_budget_and_their_total_never_exceeds_it(endpoint):
    def spec(calls, generations=3):
        return read_spec(spec_of(endpoint, generations=generations, budget={"calls": calls}))

    def caps(trials, generations=3, total=3000):
        begun = {}
        for name, (had, spent, cap) in trials.items():
            ended = {"has_ended": True, "error": None, "lacks_answers": False}
            begun[name] = Begun(spec(had), SimpleNamespace(cap=cap, **ended), {"calls": spent})
        due = due_trials(dict.fromkeys("abc", spec(total, generations)), begun, 1)
        return {name: each.budget.calls for name, each in due.items()}

    cheap, stopped = (1000, 400, None), (1000, 990, "calls")
    assert caps({}) == {"a": 1000, "b": 1000, "c": 1000}
    assert caps({"a": cheap, "b": stopped}) == {"c": 1000}
    assert caps({"a": cheap, "b": stopped, "c": stopped}) == {}
    assert caps(dict.fromkeys("abc", stopped), total=3090) == {"a": 1030, "b": 1030, "c": 1030}
    assert caps({"a": cheap, "b": stopped, "c": stopped}, total=None) == {"b": None, "c": None}
    with pytest.raises(evoray.InputError, match="has spent 1800"):
        caps(dict.fromkeys("ab", (1000, 900, None)), total=1500)
    # In a sweep of an earlier release, trials could spend more than an equal share.
    after = {"a": cheap, "b": (1300, 1290, "calls"), "c": (1300, 1290, "calls")}
    assert caps(after) == {} and caps(after, generations=9) == {"a": 420, "b": 1290, "c": 1290}


@pytest.mark.long
def test_a_trial_that_its_share_has_stopped_continues_when_the_budget_is_raised(endpoint, cli, tmp_path):
    spec = spec_of(endpoint, budget={"calls": 3000})
    spec.pop("generations", None)
    ran = cli("sweep", "prompt", *arguments(spec), "--grid", "generations=[0,100]", "--out", tmp_path / "out")
    assert ran.exit_code == 0 and "0 of 2 trials to run" in cli("resume", tmp_path / "out").stderr, ran.output
    folders = sorted((tmp_path / "out/trials").iterdir())
    assert evoray.load(folders[1]).usage.calls <= 1500
    assert "1 of 2 trials to run" in cli("resume", tmp_path / "out", "budget.calls=6000").stderr
    short, long = (evoray.load(folder).usage.calls for folder in folders)
    assert 2000 < long <= 3000 and len(endpoint.calls) <= short + long
