import asyncio
import json
import sqlite3
import time
from contextlib import closing

import pytest
import yaml

import evoray
from evoray.storage.folder import create, reopen
from evoray.storage.journal import Journal
from tests.support import KEY, outcome, steady


@pytest.fixture
def finished(endpoint, tmp_path):
    evoray.run(endpoint.spec(), out=tmp_path / "run", quiet=True)
    return tmp_path / "run"


def test_result_json_has_the_documented_shape(finished, endpoint):
    result = json.loads((finished / "result.json").read_text())
    assert (result["format"], result["status"], result["generations"]) == (1, "finished", 2)
    assert result["rows"] == {"train": 40, "validation": 8, "test": 8}
    assert result["objectives"] == [{"name": "performance", "maximize": False}, {"name": "length", "maximize": False}]
    assert result["front"][0] == min(result["front"], key=lambda member: member["objectives"]["performance"])
    assert result["recommended"] == result["baseline"]["id"] and not result["confirmation"][0]["passed"]
    assert result["baseline"]["text"].startswith("Classify the ticket as account, billing, shipping or technical.")
    for member in [result["baseline"], *result["front"]]:
        assert member["objectives"]["length"] == len(member["text"])
        assert set(member["test"]) == {"accuracy", "f1", "precision", "recall", "performance", "validity"}
    usage, tested = result["usage"], {member["id"] for member in [result["baseline"], *result["front"]]}
    assert (usage["calls"], usage["tokens"]) == (len(endpoint.calls), 10 * len(endpoint.calls))
    assert usage["rows_scored"] == 8 * (usage["candidates"] + len(tested)) + 2 * 40


def test_the_saved_spec_is_resolved_and_repeats_the_run(finished, tmp_path):
    spec = yaml.safe_load((finished / "spec.yaml").read_text())
    assert (spec["data"]["target"], spec["scoring"], spec["operator"]["name"]) == ("team", "generate", "mock")
    assert outcome(evoray.run(finished / "spec.yaml", out=tmp_path / "again")) == outcome(evoray.load(finished))


def test_the_journal_has_every_candidate_with_its_parents_and_no_file_has_the_key(finished):
    born = [child for generation in Journal(finished / "journal.sqlite").generations() for child in generation.children]
    assert len(born) == evoray.load(finished).usage.candidates
    assert {parent for child in born for parent in child.parents} <= {child.id for child in born}
    assert not any(KEY.encode() in path.read_bytes() for path in finished.iterdir())


def test_out_overwrites_neither_a_run_nor_a_users_spec(finished, endpoint, tmp_path):
    (tmp_path / "spec.yaml").write_text("mine")
    before = evoray.load(finished)
    for out, message in (
        (finished, "already holds a run"),
        (tmp_path, "would overwrite"),
        (tmp_path / "spec.yaml", "Cannot use"),
    ):
        with pytest.raises(evoray.InputError, match=message):
            evoray.run(endpoint.spec(), out=out)
    assert (evoray.load(finished), (tmp_path / "spec.yaml").read_text()) == (before, "mine")


def test_recorded_scores_are_never_mixed_with_another_spec(finished, endpoint):
    spec = finished / "spec.yaml"
    spec.write_text(spec.read_text().replace("name: mock", "name: other"))
    with pytest.raises(evoray.InputError, match=r"model\.name cannot change"):
        evoray.resume(finished)
    spec.unlink()
    for name in ("result.json", "report.html"):
        (finished / name).unlink()
    with pytest.raises(evoray.InputError, match="of an earlier run"):
        evoray.run(endpoint.spec(), out=finished)
    assert len(Journal(finished / "journal.sqlite").generations()) == 3


def test_two_cannot_write_one_folder(finished):
    with reopen(finished), pytest.raises(evoray.InputError, match="Another process"):
        evoray.resume(finished)


def test_a_newer_format_is_refused_and_left_alone(finished):
    (finished / "result.json").write_text('{"format": 2}')
    for read in (evoray.load, evoray.resume):
        with pytest.raises(evoray.InputError, match="Upgrade evoray"):
            read(finished)


def test_a_lost_result_is_written_anew_without_a_call(finished, endpoint):
    before, calls = evoray.load(finished), len(endpoint.calls)
    (finished / "result.json").unlink()
    assert (outcome(evoray.resume(finished)), len(endpoint.calls)) == (outcome(before), calls)


def test_a_run_works_inside_a_running_event_loop_as_in_a_notebook(finished, endpoint, tmp_path):
    async def cell():
        return evoray.run(endpoint.spec(), out=tmp_path / "notebook")

    assert outcome(asyncio.run(cell())) == outcome(evoray.load(finished))


def overwritten(path, start, end):
    content = bytearray(path.read_bytes())
    content[start:end] = b"x" * len(content[start:end])
    path.write_bytes(content)


def edited(statement):
    def edit(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return edit


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:20_000]),
        lambda path: overwritten(path, 0, 100),
        lambda path: overwritten(path, 8192, 40_000),
        edited("DROP TABLE calls"),
        edited("DELETE FROM facts"),
        edited("UPDATE candidates SET score = '{'"),
        edited("DELETE FROM candidates"),
    ],
)
def test_a_damaged_journal_is_named_and_the_result_stays(finished, cli, damage):
    before = evoray.load(finished)
    damage(finished / "journal.sqlite")
    for command in (["resume", finished, "generations=3"], ["report", finished]):
        ran = cli(*command)
        assert ran.exit_code == 2 and "journal.sqlite is damaged" in ran.stderr
    assert evoray.load(finished) == before


def test_a_refusal_after_a_server_has_started_leaves_no_folder(tmp_path):
    with pytest.raises(evoray.InputError, match="the cause"), create(tmp_path / "run"):
        (tmp_path / "run/server-model.log").write_text("Loading")
        raise evoray.InputError("the cause")
    assert not (tmp_path / "run").exists()


def test_time_is_recorded_while_a_generation_is_under_way(endpoint, tmp_path, monkeypatch):
    """What another process reads at that moment is what a kill would leave."""
    monkeypatch.setattr("evoray.storage.journal.TICK_SECONDS", 0.05)
    seen = []

    def slow(body):
        for _ in range(200 * (not seen)):
            with closing(Journal(tmp_path / "journal.sqlite")) as journal:
                seen.append(journal.fact("seconds"))
            if seen[-1] >= seen[0] + 0.5:
                break
            time.sleep(0.05)
        return steady(body)

    endpoint.answer = slow
    evoray.run(endpoint.spec(generations=0), {"model.concurrency": 1}, out=tmp_path)
    assert seen[-1] >= seen[0] + 0.5
