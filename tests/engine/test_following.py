"""Following a run as it goes, and checking its prompt in CI."""

import json
import time

import pytest

import evoray
from tests.support import completion, is_operator, last_turn, steady, tickets

TRUTH = {row["ticket"]: row["team"] for rows in tickets().splits.values() for row in rows}


def knowing(body):
    """A model that is right unless its prompt says to guess."""
    found = (team for ticket, team in TRUTH.items() if ticket in last_turn(body).rpartition("Ticket:")[2])
    return steady(body) if is_operator(body) or "Guess" in last_turn(body) else completion(next(found, "OK"))


@pytest.fixture
def spec(endpoint):
    return endpoint.spec(objectives=None, generations=1, population=3)


def test_callbacks_see_each_generation_and_the_end_and_the_report_is_current(spec, tmp_path, monkeypatch):
    def note(result):
        report = tmp_path / "report.html"
        seen.append((result.status, result.generations, report.exists() and "running after 0 g" in report.read_text()))

    monkeypatch.setattr("evoray.engine.following.REPORT_SECONDS", 0)
    seen = []
    evoray.run("prompt", spec, out=tmp_path, callbacks=[note])
    assert seen == [("running", 0, False), ("running", 1, True), ("finished", 1, False)]


def test_a_callback_that_raises_ends_a_run_that_can_be_resumed(spec, tmp_path):
    with pytest.raises(ZeroDivisionError):
        evoray.run("prompt", spec, out=tmp_path, callbacks=[lambda result: 1 / 0])
    assert evoray.resume(tmp_path).status == "finished"
    with pytest.raises(evoray.InputError, match="expected a list of functions"):
        evoray.resume(tmp_path, callbacks=print)


@pytest.mark.long
def test_mlflow_gets_the_generations_the_front_and_the_export_of_a_resumed_run(spec, tmp_path, monkeypatch):
    import mlflow

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    evoray.run("prompt", spec | {"track": "mlflow"}, out="run")
    result, client = evoray.resume("run", {"generations": 2}), mlflow.MlflowClient()
    [run] = client.search_runs([client.get_experiment_by_name("evoray").experiment_id])
    assert run.info.status == "FINISHED" and run.data.params["population"] == "3"
    assert {each.step for each in client.get_metric_history(run.info.run_id, "best accuracy")} == {0, 1, 2}
    assert run.data.metrics["test accuracy"] == result.best.test["accuracy"]
    files = {
        each.path.rpartition("/")[2] for each in client.list_artifacts(run.info.run_id, f"export-{result.recommended}")
    }
    assert {"prompt.json", "send.py", "front.csv"} <= files


@pytest.mark.long
def test_a_store_that_is_unusable_is_refused_and_one_that_fails_later_ends_nothing(spec, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://store")
    with pytest.raises(evoray.InputError, match="MLFLOW_TRACKING_URI"):
        evoray.run("prompt", spec | {"track": "mlflow"}, out="run")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    monkeypatch.setattr("evoray.engine.tracking.Tracker.log", lambda *_: 1 / 0)
    assert evoray.run("prompt", spec | {"track": "mlflow"}, out="run").status == "finished"
    assert "MLflow has not logged" in capsys.readouterr().err


@pytest.fixture
def exported(spec, endpoint, tmp_path):
    endpoint.answer = knowing
    evoray.run("prompt", spec | {"generations": 0}, out=tmp_path / "run")
    return evoray.export(tmp_path / "run", to=tmp_path / "best")


@pytest.mark.parametrize("folder", ["run", "best"])
def test_a_limit_fails_the_job_once_the_model_has_regressed(exported, endpoint, cli, folder):
    command = ["evaluate", exported.parent / folder, "data.path=recipe:tickets", "data.limit.test=8", "--min"]
    assert cli(*command, "accuracy=0.9").exit_code == 0
    assert cli(*command, "accuracy=0.9", "--max", "tokens=5").exit_code == 3
    endpoint.answer, before = steady, len(endpoint.calls)
    assert cli(*command, "acuracy=0.9").exit_code == 2 and len(endpoint.calls) == before
    failed = cli(*command, "accuracy=0.9")
    assert failed.exit_code == 3 and "is below 0.9" in failed.output


def test_an_export_is_evaluated_as_it_has_been_edited_and_holds_no_rows(exported, cli):
    command = ["evaluate", exported, "data.path=recipe:tickets", "data.limit.test=8", "--min", "accuracy=0.9"]
    saved = (exported / "evaluation.json").read_text()
    assert not any(ticket in saved for ticket in TRUTH) and str(exported.parent) not in saved
    prompt = json.loads((exported / "prompt.json").read_text())
    prompt["messages"][0]["content"] = f"Guess. {prompt['messages'][0]['content']}"
    (exported / "prompt.json").write_text(json.dumps(prompt))
    assert cli(*command).exit_code == 3
    (exported / "prompt.txt").write_text("Another prompt.")
    refused = cli(*command)
    assert refused.exit_code == 2 and "prompt.txt has been edited" in refused.output


def test_latency_is_an_objective(spec, endpoint, tmp_path):
    def answer(body):
        time.sleep(0.05 * (body["model"] == "slow"))
        return knowing(body)

    endpoint.answer, own = (
        answer,
        {"objectives": ["accuracy", "latency"], "generations": 0, "models": ["slow", "quick"]},
    )
    result = evoray.run("prompt", spec | own, out=tmp_path)
    assert result.baseline.test["latency"] >= 0.05 and not result.objectives[1].maximize
