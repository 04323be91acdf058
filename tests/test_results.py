"""Using a finished run: its evidence, `show` within limits, `export` and `evaluate`."""

import csv
import json

import pytest

import evoray
from tests.methods.mopo.support import TASK, writer
from tests.methods.prompt.support import TRUTH, spec_of
from tests.support import is_operator, tickets
from tests.weights.support import MINILM, plain_accuracy

BOTH = pytest.mark.parametrize("method", ["prompt", "instoptima"])


def searched(endpoint, folder, method="prompt", **keys):
    own = {"objectives": ["accuracy", "length"]} if method == "instoptima" else {}
    limit = {"data.limit": {"validation": 24, "test": 20}}
    return evoray.run(spec_of(endpoint, method=method, **own | limit | keys), out=folder, quiet=True)


def new_file(path, rows, header=("Ticket", "TEAM")):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *([row["ticket"], row["team"].upper()] for row in rows)])
    return str(path)


@BOTH
def test_the_gain_and_the_mistakes_are_those_of_the_recommended_member(endpoint, tmp_path, method):
    result = searched(endpoint, tmp_path, method)
    best, validation = result.best, [row["ticket"] for row in tickets(validation=24).splits["validation"]]
    assert result.gain.mean == pytest.approx(best.test["accuracy"] - result.baseline.test["accuracy"])
    assert best.intervals["accuracy"][0] < best.test["accuracy"] < best.intervals["accuracy"][1]
    assert len(result.mistakes) == round(24 * (1 - best.validation["accuracy"])) > 0
    for each in result.mistakes:
        assert each.inputs["ticket"] in validation and TRUTH[each.inputs["ticket"]] == each.truth != each.answer


def test_show_picks_the_best_within_limits(endpoint, cli, tmp_path):
    best, second, *_ = searched(endpoint, tmp_path, generations=4).front
    picked = cli("show", tmp_path, "--max", f"tokens={best.validation['tokens'] - 0.01}", "--min", "accuracy=0").stdout
    assert f"* {second.id}" in picked and f"--member {second.id}" in picked and best.id not in picked
    assert all(f"* {best.id}" in cli("show", tmp_path, "--min", f"cost={each}").stdout for each in ("1e-4", "1e0"))
    for limit, message in {
        "tokens=1": "has tokens from",
        "token=9": "but not 'token'",
        "tokens=few": "a number",
    }.items():
        assert message in cli("show", tmp_path, "--max", limit).stderr


def test_export_writes_the_front_with_texts_that_no_spreadsheet_runs(endpoint, tmp_path):
    text = '=HYPERLINK("x"), caf\u00e9\nnext'
    result = searched(endpoint, tmp_path / "run", instructions=[text], generations=0)
    out = evoray.export(tmp_path / "run", to=tmp_path / "out")
    with (out / "front.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = csv.DictReader(file)
    assert (row["text"], float(row["test accuracy"])) == (f"'{text}", result.best.test["accuracy"])
    assert float(row["test accuracy low"]) == result.best.intervals["accuracy"][0]
    assert [each["text"] for each in json.loads((out / "front.json").read_bytes())["front"]] == [text]
    start = evoray.export(tmp_path / "run", to=tmp_path / "start", member="start")
    assert json.loads((start / "prompt.json").read_bytes())["member"] == result.baseline.id
    assert "no generation has finished yet" in (tmp_path / "run/report.html").read_text()


@BOTH
def test_the_runs_own_test_rows_evaluate_to_its_scores_and_are_paid_for_once(endpoint, cli, tmp_path, method):
    result = searched(endpoint, tmp_path / "run", method)
    rows = new_file(tmp_path / "new.csv", tickets(test=20).splits["test"], ("Body", "Queue"))
    endpoint.calls.clear()
    evaluated = evoray.evaluate(tmp_path / "run", {"data": {"path": rows, "inputs": "body", "target": "queue"}})
    for old, new in zip([*result.front, result.baseline], [*evaluated.front, evaluated.baseline], strict=True):
        assert new.test == pytest.approx(old.test)
    assert evaluated.gain.low == pytest.approx(result.gain.low) and evoray.load(tmp_path / "run") == result
    assert len(endpoint.calls) > 20 and not any(map(is_operator, endpoint.calls))
    endpoint.calls.clear()
    again = cli("evaluate", tmp_path / "run", f"data.path={rows}", "data.inputs=body", "data.target=queue")
    assert not endpoint.calls and "The test rows are those of" in again.stdout
    assert "not paid for again" in again.stderr


def test_an_evaluation_keeps_to_its_budget_and_goes_on_with_a_higher_one(endpoint, tmp_path):
    searched(endpoint, tmp_path / "run")
    rows = {"data.path": new_file(tmp_path / "new.csv", tickets().splits["test"])}
    endpoint.calls.clear()
    stopped = evoray.evaluate(tmp_path / "run", rows | {"budget.calls": 50})
    assert (stopped.status, stopped.cap, len(endpoint.calls)) == ("stopped", "calls", 50)
    whole = evoray.evaluate(tmp_path / "run", rows)
    members = {each.id for each in (*whole.front, whole.baseline)}
    assert whole.rows["test"] == 80 and len(endpoint.calls) == 80 * len(members)


def test_an_evaluation_that_cannot_be_made_is_refused_with_the_cause(endpoint, cli, tmp_path):
    searched(endpoint, tmp_path / "run", generations=0)
    odd = new_file(tmp_path / "odd.csv", [{"ticket": "Hello", "team": "sales"}, {"ticket": "Hi", "team": "billing"}])
    for words, message in {
        (): "data.path is missing",
        (f"data.path={odd}",): "The run has no label 'SALES', as in 1 new row",
        (f"data.path={odd}", "data.target=queue"): "no column 'queue'. data.inputs names those to read in place of",
        (f"data.path={odd}", "seed=3"): "seed cannot change",
    }.items():
        assert message in cli("evaluate", tmp_path / "run", *words).stderr
    endpoint.answer = writer
    evoray.run(
        "mopo", TASK | {"model": {"name": "mock", "base_url": endpoint.url}, "generations": 0}, out=tmp_path / "m"
    )
    assert "not scored on rows" in cli("evaluate", tmp_path / "m", f"data.path={odd}").stderr


@pytest.mark.long
def test_real_models_evaluate_to_what_their_export_and_their_own_test_give(endpoint, tmp_path):
    small = {"data.path": "recipe:tickets", "data.limit": {"validation": 8, "test": 8}, "population": 2}
    small |= {"generations": 0, "precision": "fp32", "actors": 1}
    evoray.run("weights", small | {"model.name": MINILM}, out=tmp_path / "head")
    evaluated = evoray.evaluate(tmp_path / "head", {"data.path": "recipe:tickets"})
    model = evoray.export(tmp_path / "head", to=tmp_path / "model")
    assert evaluated.best.test["accuracy"] == pytest.approx(plain_accuracy(model, tickets()))
    result = evoray.run("prompt", small | {"operator": {"name": "mock", "base_url": endpoint.url}}, out=tmp_path / "t5")
    evaluated = evoray.evaluate(
        tmp_path / "t5", {"data.path": new_file(tmp_path / "a.csv", tickets(test=8).splits["test"])}
    )
    assert evaluated.best.test == pytest.approx(result.best.test)
