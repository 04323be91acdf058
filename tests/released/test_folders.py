"""Run folders as releases wrote them still show, export and resume. write.py makes the archives."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

import evoray
from evoray.runtime.cluster import connected
from tests.methods.mopo.support import writer
from tests.methods.prompt.support import world
from tests.support import KEY, is_operator

ANSWERS = {"prompt": world, "instoptima": world, "mopo": writer}


BOTH_FORMATS = pytest.mark.parametrize("released", [1, 2], indirect=True)


def without_calls(values):
    """The releases did not report `calls`."""
    return {name: value for name, value in values.items() if name != "calls"}


@pytest.fixture
def released(tmp_path, request):
    with tarfile.open(Path(__file__).with_name(f"format-{getattr(request, 'param', 1)}.tar.xz")) as archive:
        archive.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


@pytest.fixture(scope="module")
def shared_ray():
    with connected(None):
        yield


@BOTH_FORMATS
@pytest.mark.parametrize(
    "method",
    [
        "prompt",
        "instoptima",
        "mopo",
        *(pytest.param(each, marks=pytest.mark.long) for each in ("ega", "weights", "custom")),
    ],
)
def test_a_folder_of_each_method_shows_exports_and_resumes(released, endpoint, cli, tmp_path, request, method):
    folder = released / method
    written, before = json.loads((folder / "result.json").read_bytes()), evoray.load(folder)
    assert before.model_dump(mode="json") == written
    assert f"* {before.recommended}" in cli("show", folder).stdout and cli("report", folder).exit_code == 0
    assert before.recommended in cli("export", folder, "--to", tmp_path / "before").stdout
    assert evoray.resume(folder) == before

    if method in ANSWERS:
        endpoint.answer, moved = ANSWERS[method], {"model.base_url": endpoint.url}
    else:
        moved = request.getfixturevalue("shared_ray") or {"actors": 1}
    after = evoray.resume(folder, moved | {"generations": 3})
    assert (after.status, after.generations) == ("finished", 3) and after.usage.candidates > before.usage.candidates
    is_first_format = request.node.callspec.params["released"] == 1
    assert not (method == "ega" and is_first_format) or "reach: all" in (folder / "spec.yaml").read_text()
    assert without_calls(after.baseline.test) == pytest.approx(before.baseline.test) and after.best.test
    if method in ("ega", "weights"):
        # The earlier members' validation scores are found again under their new keys.
        assert after.history[: len(before.history)] == before.history
    assert cli("export", folder, "--to", tmp_path / "after").exit_code == 0


@BOTH_FORMATS
def test_an_unfinished_run_goes_on_without_the_key_or_the_tasks_stop_for_its_operator(released, endpoint):
    folder, endpoint.answer = released / "prompt-unfinished", world
    spec = folder / "spec.yaml"
    spec.write_text(spec.read_text().replace(evoray.load(folder).decoding["base_url"], endpoint.url))
    assert evoray.resume(folder).best.test and KEY not in endpoint.keys
    assert {(is_operator(body), "stop" in body) for body in endpoint.calls} == {(True, False), (False, True)}


def test_rows_that_were_counted_wrong_for_a_503_are_asked_again_and_no_other_test_row(released, endpoint):
    folder, endpoint.answer = released / "prompt-with-503s", world
    assert evoray.load(folder).baseline.caveats == {"test": {"unanswered: HTTP 503": 4}}
    mended = evoray.resume(folder, {"model.base_url": endpoint.url})
    assert not mended.baseline.caveats
    assert without_calls(mended.baseline.test) == evoray.load(released / "prompt").baseline.test
    assert len(endpoint.calls) <= 4 * (len(mended.front) + 1) + 2 * mended.confirmation[0].rows


@BOTH_FORMATS
def test_an_evaluation_opens_and_its_scores_are_not_taken_for_another_servers(released, endpoint):
    [folder] = (released / "prompt/evaluations").iterdir()
    before, endpoint.answer = evoray.load(folder), world
    after = evoray.evaluate(
        released / "prompt", {"data.path": "recipe:tickets", "data.limit.test": 6, "model.base_url": endpoint.url}
    )
    fronts = [
        [each.model_dump(exclude={"confusions": True, "test": {"calls"}}) for each in result.front]
        for result in (before, after)
    ]
    assert fronts[0] == fronts[1] and len(endpoint.calls) >= 6 * len(after.front)


@BOTH_FORMATS
def test_a_sweep_shows_and_resumes(released, cli):
    shown, resumed = cli("show", released / "sweep"), cli("resume", released / "sweep")
    assert "recommended" in shown.stdout and shown.stdout == resumed.stdout and "0 of 2 trials" in resumed.stderr


def test_validation_rows_that_were_counted_wrong_for_a_503_are_scored_again(released, endpoint):
    folder, endpoint.answer = released / "prompt-with-503s", world
    wrong = """'$.values.accuracy', 0, '$.caveats', json('{"unanswered: HTTP 503": 12}')"""
    with closing(sqlite3.connect(folder / "journal.sqlite")) as db, db:
        db.execute(f"UPDATE candidates SET score = json_set(score, {wrong}) WHERE id = 'g0-0'")
    mended = evoray.resume(folder, {"model.base_url": endpoint.url})
    assert without_calls(mended.baseline.validation) == evoray.load(released / "prompt").baseline.validation
