"""`auto` on rows without answers."""

import csv
from pathlib import Path

import numpy as np
import pytest

import evoray
from evoray.errors import RunError
from evoray.evaluators.system.fitting import certified_threshold
from evoray.methods.auto.view import AutoView
from tests.methods.auto.support import exported_answers, model, number_in, rows_of, saved, spec_of, table, truth_of
from tests.methods.prompt.support import billed


def imitated(endpoint, tmp_path, answer=None, clear=0.7, **keys):
    with Path(table(tmp_path / "rows.csv", 1200, clear=clear)).open() as file:
        path = saved(tmp_path / "inputs.csv", ["text"], [[row["text"]] for row in csv.DictReader(file)])
    endpoint.answer = answer or model(lambda prompt: 1)
    spec = spec_of(endpoint, path, agreement=0.95, instructions="Name its colour.", **keys)
    return evoray.run(spec, out=tmp_path / "run", quiet=True)


def test_the_student_takes_the_rows_that_it_can_and_the_export_agrees_as_reported(endpoint, tmp_path):
    result, run = imitated(endpoint, tmp_path), tmp_path / "run"
    best = result.best
    assert best.test["agreement"] >= 0.95 and best.test["calls"] < 0.4 and result.usage.calls <= 1201
    answers = exported_answers(run, best, tmp_path / "out", "answer")
    asked = [truth_of(int(row["text"].rpartition("#")[2])) for row in rows_of(run, "test")]
    assert np.equal(answers, asked).mean() == pytest.approx(best.test["agreement"])
    assert (
        "With 95% confidence, it answers as your prompt does on at least 95.0%"
        in (tmp_path / "out/verdict.txt").read_text()
    )
    new = saved(tmp_path / "new.csv", ["text"], [[f"w{n % 3}x1 w{n % 3}x2 w{n % 3}x0 #{n}"] for n in range(3000, 3030)])
    assert evoray.evaluate(run, {"data.path": new}, quiet=True).best.test["agreement"] == 1
    endpoint.answer = lambda body: billed(body, "red")
    drifted = saved(tmp_path / "drifted.csv", ["text"], [[f"w1x1 w1x2 w1x0 #{n}"] for n in range(4000, 4030)])
    reason = AutoView(evoray.evaluate(run, {"data.path": drifted}, quiet=True)).reason()
    assert reason.startswith("The promise of 95.0% does not hold")


@pytest.mark.long
def test_a_student_that_cannot_learn_is_not_certified_for_many_rows(endpoint, tmp_path):
    best = imitated(endpoint, tmp_path, clear=0).best
    assert best.test["calls"] > 0.9 and best.test["agreement"] >= 0.95


def test_the_model_labels_as_many_rows_as_the_budget_allows(endpoint, tmp_path):
    result = imitated(endpoint, tmp_path, **{"budget.calls": 600})
    assert 450 < len(endpoint.calls) <= 600 and result.status == "finished" and result.best.test["calls"] < 0.6


def test_answers_that_are_no_labels_end_the_run_early(endpoint, tmp_path):
    with pytest.raises(RunError, match="rarely repeat"):
        imitated(endpoint, tmp_path, lambda body: billed(body, f"A summary of {number_in(body)}"))
    assert len(endpoint.calls) < 140


def test_a_certified_threshold_keeps_its_promise_95_times_in_100():
    """A row of confidence c differs with a chance of 0.4 (1 - c), so a threshold t loses 0.2 (1 - t)² of all rows."""
    rng, losses = np.random.default_rng(0), []
    for _ in range(400):
        confidence = rng.random(400)
        threshold = certified_threshold(rng.random(400), confidence, rng.random(400) < 0.4 * (1 - confidence), 0.95)
        losses.append(0.2 * (1 - np.clip(threshold, 0, 1)) ** 2)
    assert np.mean(np.array(losses) > 0.05) <= 0.05 and np.mean(losses) > 0.025
