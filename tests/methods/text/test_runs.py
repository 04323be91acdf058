"""Whole runs on real actors, with a scripted operator."""

import json
import os
import random
import re
import signal
import time
from pathlib import Path

import pytest
import ray

import evoray
from evoray.runtime.cluster import private_settings
from evoray.storage.journal import Journal
from tests import processes
from tests.methods.text.support import START, numbers_in, right, right_at, settings
from tests.support import KEY, arguments, completion, is_probe, last_turn, outcome

SOLVED = list(range(1, 9))
long = pytest.mark.long


@pytest.fixture(scope="module")
def _shared_ray():
    with pytest.MonkeyPatch.context() as patch, private_settings():
        patch.setenv("OPENAI_API_KEY", KEY)
        ray.init("local", num_cpus=2, include_dashboard=False, log_to_driver=False)
        yield
        ray.shutdown()


@pytest.fixture
def optimize(_shared_ray, endpoint, tmp_path):
    def run(*problem, out="run", **overrides):
        return evoray.optimize(*problem, settings=settings(endpoint, **overrides), out=tmp_path / out)

    return run


def children(folder):
    return [child for each in Journal(folder / "journal.sqlite").generations() for child in each.children]


def test_a_text_evolves_and_its_gains_are_merged(optimize, tmp_path):
    result = optimize(START, right, generations=6)
    assert numbers_in(result.best.text) == SOLVED and result.best.objectives == {"score": 1} and result.noisy is False
    assert any(len(each.parents) > 2 for each in children(tmp_path / "run"))
    assert (evoray.export(tmp_path / "run", to=tmp_path / "best") / "text.py").read_text() == result.best.text
    assert "x7 = 8" in (tmp_path / "run/report.html").read_text()


@long
def test_a_resumed_run_with_other_actors_has_the_same_result(optimize, tmp_path):
    straight = optimize(START, right_at, list(range(8)), generations=4, asynchronous=False)
    optimize(START, right_at, list(range(8)), generations=2, asynchronous=False, actors=1, out="halves")
    assert outcome(evoray.resume(tmp_path / "halves", {"generations": 4})) == outcome(straight)


@long
def test_held_out_examples_confirm_a_gain_and_the_operator_never_sees_them(optimize, endpoint, tmp_path):
    result = optimize({"a.py": START}, lambda texts, n: right_at(texts["a.py"], n), list(range(100)), generations=3)
    assert result.confirmation[0].passed and result.rows["test"] == 20 and not result.gain.within_noise
    splits = Journal(tmp_path / "run/journal.sqlite").sets()[""].splits
    shown = {each for body in endpoint.calls for each in re.findall(r"On the example (\d+)", last_turn(body))}
    assert shown and shown <= {row["example"] for row in splits["train"]}
    assert (evoray.export(tmp_path / "run", to=tmp_path / "best") / "a.py").read_text() == result.best.parts["a.py"]


@long
def test_a_candidate_that_goes_wrong_costs_one_evaluation_and_its_error_is_its_feedback(optimize, endpoint, tmp_path):
    faults = ["while True: pass", "import os; os._exit(1)", "x = b'x' * 2**29; import time; time.sleep(9)", "1 / 0"]

    def run(program):
        with (tmp_path / "evaluated").open("a") as file:
            print(json.dumps(program), file=file)
        exec(program, {})
        return 0

    def breaking(body):
        program = faults.pop() if faults and not is_probe(body) else f"x = {body.get('seed')}"
        return completion(f"```\n{program}\n```")

    evaluated = list(faults)
    result = optimize("pass", run, answer=breaking, generations=2, timeout=2, memory=0.3, asynchronous=False)
    errors = ["timed out after 2 s", "exited before it returned", "used over 0.3 GiB of memory"]
    assert result.rejected == dict.fromkeys([*errors, "failed with ZeroDivisionError: division by zero"], 1)
    lines = list(map(json.loads, (tmp_path / "evaluated").read_text().splitlines()))
    assert [lines.count(each) for each in evaluated] == [1] * 4
    assert any(error in last_turn(body) for body in endpoint.calls for error in result.rejected)


@long
def test_the_drivers_key_reaches_the_function_only_where_ray_env_names_it(optimize):
    def has_key(text):
        return "OPENAI_API_KEY" in os.environ

    assert optimize(START, has_key, generations=0).best.objectives == {"score": 0}
    assert optimize(START, has_key, generations=0, ray={"env": "OPENAI_API_KEY"}, out="b").best.objectives["score"]


@long
def test_a_noisy_function_recommends_a_real_gain_and_not_a_lucky_one(optimize, tmp_path):
    def noisy(text):
        score, feedback = right(text)
        return score + random.gauss(0, 0.02), feedback

    def lucky_once(text):
        """Each candidate's first evaluation is a lucky one."""
        mark = tmp_path / str(numbers_in(text))
        luck = not mark.exists() and text != START
        mark.touch()
        return luck + random.random() / 100 + (text == START) / 10

    real = optimize(START, noisy, generations=3)
    assert real.noisy and real.confirmation[0].passed and real.gain.low > 0
    assert optimize(START, lucky_once, generations=2, out="lucky").best.text == START


@long
def test_later_objectives_decide_a_tie_and_a_timing_is_minimised(optimize):
    def timed(text):
        time.sleep(0.01 * numbers_in(text).count(0))
        return {"correct": 1, "feedback": right(text)[1]}

    result = optimize(START, timed, objectives=["correct", "latency"], generations=4)
    assert result.best.test["latency"] < result.baseline.test["latency"] and result.confirmation[0].metric == "latency"
    assert result.gain.metric == "latency" and result.gain.high < 0


@long
def test_a_slow_evaluation_does_not_hold_up_the_generations(optimize, tmp_path):
    def one_is_slow(text):
        try:
            if text != START:
                (tmp_path / "slow").touch(exist_ok=False)
                (tmp_path / "slow").write_text(text)
                while evoray.load(tmp_path / "run").generations < 3:
                    time.sleep(0.1)
        except FileExistsError:
            pass
        return right(text)

    optimize(START, one_is_slow, generations=5)
    [slow] = (e for e in children(tmp_path / "run") if e.genome["parts"]["text"] == (tmp_path / "slow").read_text())
    assert slow.generation > 3 and slow.score.values


@long
@pytest.mark.parametrize("calls", [60, 200])
def test_a_cap_counts_evaluations_and_keeps_room_for_the_end(optimize, calls):
    result = optimize(START, right_at, list(range(4)), budget={"calls": calls})
    assert result.usage.calls <= calls and result.best.objectives["score"] > 0 and result.noisy is False


@long
def test_a_small_cap_keeps_room_to_confirm_a_noisy_gain_and_one_failure_there_is_tried_again(optimize, tmp_path):
    def flaky(text):
        with (tmp_path / str(numbers_in(text))).open("a") as file:
            print(file=file)
            if text != START and file.tell() == 6:
                raise ConnectionError
        return right(text)[0] + random.gauss(0, 0.001), right(text)[1]

    result = optimize(START, flaky, budget={"calls": 60}, actors=1)
    assert result.usage.calls <= 60 and result.confirmation[0].passed and result.best.test


@long
def test_a_stop_is_not_charged_for_the_evaluations_that_were_waiting(optimize):
    result = optimize(START, lambda text, number: time.sleep(1) or 0, list(range(40)), budget={"minutes": 0.1})
    assert result.usage.calls <= result.usage.rows_scored + 3 < 40


@long
def test_a_start_that_fails_says_why(optimize):
    with pytest.raises(evoray.RunError, match=r"(?s)starting point cannot be scored.*KeyError: 'absent'"):
        optimize(START, lambda text: {}["absent"])
    with pytest.raises(evoray.RunError, match=r"has no 'score'\. Set objectives to names among 'speed'"):
        optimize(START, lambda text: {"speed": 1}, out="b")


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ((START, right_at), "has to take the texts alone"),
        ((START, right, [1]), "has to take the texts and an example"),
        ((START, right_at, [object()]), "JSON cannot hold"),
        ((START, right_at, []), "none to train on"),
        (("# EVOLVE-BLOCK-START\nx = 1\n", right), "needs a later line"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(problem, message, endpoint, tmp_path):
    with pytest.raises(evoray.InputError, match=message):
        evoray.optimize(*problem, settings=settings(endpoint), out=tmp_path / "run")
    assert not endpoint.calls and not (tmp_path / "run").exists()


@long
def test_a_killed_command_resumes_without_paying_twice(endpoint, tmp_path, monkeypatch):
    (tmp_path / "numbers.py").write_text(START)
    monkeypatch.setenv("PYTHONPATH", str(Path.cwd()))
    own = {"start": str(tmp_path / "numbers.py"), "evaluate": "tests.methods.text.support:right", "generations": 6}
    spec, endpoint.delay = settings(endpoint, asynchronous=False, **own), 0.1
    process = processes.start(tmp_path / "run", spec, "text")
    processes.stop_when(process, lambda: processes.recorded(tmp_path / "run", "generations") > 2, signal.SIGKILL)
    assert processes.start(tmp_path / "run", spec).wait() == 0
    asked = [json.dumps(body) for body in endpoint.calls if not is_probe(body)]
    assert len(asked) - len(set(asked)) <= 4 and numbers_in(evoray.load(tmp_path / "run").best.text) == SOLVED


@long
def test_a_sweep_without_test_examples_shows_the_scores_of_its_searches(_shared_ray, endpoint, cli, tmp_path):
    own = {"start": START, "evaluate": "tests.methods.text.support:right", "generations": 1, "actors": 1}
    shown = cli("sweep", "text", *arguments(settings(endpoint, **own)), "--out", tmp_path).stdout
    assert re.search(r"recommended +1 +0\.125", shown) and "scores of their search" in shown
