"""The examples of docs/python.md, on real Ray, and what goes wrong with code like theirs."""

import json
import re
import threading
from itertools import product
from pathlib import Path

import pytest

import evoray
from tests.prompts.frugal.support import world
from tests.support import outcome

_, PIPELINE, GENOME = re.findall(r"(?s)```python\n(.*?)```", (Path(__file__).parents[1] / "docs/python.md").read_text())


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ran(example):
    """As a notebook would: its functions have no file."""
    names = {"__name__": "__main__"}
    exec(example, names)
    return names


@pytest.mark.long
def test_the_pipeline_example_runs_on_real_models():
    result = ran(PIPELINE)["result"]
    assert result.status == "finished" and result.usage.candidates > 4 and result.best.test["score"] > 0.25


def test_the_genome_example_finds_the_true_front_and_resumes(cli):
    names = ran(GENOME)
    points = {tuple(names["Knapsack"]().score(bits).values()) for bits in product((0, 1), repeat=6)}
    front = {p for p in points if not any(q != p and q[0] >= p[0] and q[1] <= p[1] for q in points)}
    assert {tuple(member.objectives.values()) for member in names["result"].front} == front
    assert outcome(evoray.resume("runs/knapsack", {"generations": 11}))["generations"] == 11
    assert "[true, true, true, true, true, true]" in cli("show", "runs/knapsack").stdout
    assert json.loads((evoray.export("runs/knapsack", to="best") / "genome.json").read_text()) == [True] * 6


def test_a_pipeline_gives_feedback_and_costs_and_may_fail_on_some_prompts(endpoint):
    def score(prompt, rows):
        if "Team:" in prompt:
            raise TimeoutError("slow")
        return [{"score": "carefully" in prompt, "tokens": len(prompt), "feedback": "Take care."} for _ in rows]

    spec = endpoint.spec(method="prompt", pipeline=score, objectives=["score", "tokens"], population=8, generations=4)
    endpoint.answer = world
    result = evoray.run(spec, out="run")
    assert result.best.test["score"] == 1 and result.rejected["the pipeline failed with TimeoutError: slow"]
    assert result.usage.calls == len(endpoint.calls) and "Feedback: Take care." in json.dumps(endpoint.calls)
    assert (evoray.export("run", to="best") / "prompt.txt").read_text() == result.best.text


def test_code_that_cannot_travel_or_does_not_fit_is_refused(endpoint):
    lock = threading.Lock()
    with pytest.raises(evoray.InputError, match="Make that inside the function"):
        evoray.run(endpoint.spec(method="prompt", objectives=None, pipeline=lambda *_: lock), out="run")
    names = ran(GENOME.partition("result =")[0])
    with pytest.raises(evoray.InputError, match="makes a founder"):
        evoray.run(
            {"method": "custom", "problem": names["Knapsack"], "variation": [names["flip"], names["mix"]]}, out="run"
        )
    with pytest.raises(evoray.InputError, match="expected a class with score"):
        evoray.run({"method": "custom", "problem": dict, "variation": [names["pack"], names["mix"]]}, out="run")
