"""A run with a cap on its minutes is confirmed and tested, however slow its model is."""

import asyncio
from types import SimpleNamespace

import pytest

import evoray
from evoray.data.roles import with_confirmation
from evoray.engine import pacing
from evoray.engine.forecast import Workload
from evoray.search.trials import Trials
from tests.methods.prompt.support import spec_of
from tests.support import tickets

DATA = with_confirmation(tickets(), 0.5)
WORK = Workload(1, 12, fitness_rows=80 + 20, test_rows=80, final_rows=2 * 20, raced_rows=4, lesson_rows=20)


@pytest.mark.parametrize(
    ("rows", "sizes"), [(10**4, [80, 80, 20, 20]), (300, [64, 64, 20, 20]), (90, [28, 28, 7, 7]), (1, [4, 4, 4, 4])]
)
def test_the_splits_shrink_to_what_the_time_has_room_for(rows, sizes):
    splits = pacing.within(DATA.splits, WORK, rows)
    assert [len(splits[name]) for name in ("validation", "test", "lessons", "confirmation")] == sizes


def test_the_pace_is_that_of_all_workers_after_their_warm_up(monkeypatch):
    clock = SimpleNamespace(now=0.0)

    async def evaluate(genome, rows):
        clock.now += 3 * len(rows) / 2 + 5 * (clock.now == 0)

    monkeypatch.setattr(pacing, "time", SimpleNamespace(monotonic=lambda: clock.now))
    evaluator = SimpleNamespace(examples=DATA.splits, evaluate=evaluate)
    assert 60 * asyncio.run(pacing.minutes_a_row(evaluator, {}, 2, 4)) == pytest.approx(1.5)


@pytest.mark.parametrize("method", ["prompt", "instoptima"])
def test_a_slow_model_gets_fewer_rows_which_a_resume_keeps(endpoint, tmp_path, monkeypatch, capsys, method):
    async def slow(evaluator, start, workers, minutes):
        return minutes / 200

    monkeypatch.setattr(pacing, "minutes_a_row", slow)
    objectives = ["accuracy", "length"]
    result = evoray.run(spec_of(endpoint, method=method, objectives=objectives, budget={"minutes": 9}), out=tmp_path)
    assert f"the run uses {result.rows['validation']} validation rows" in capsys.readouterr().err
    assert result.rows["validation"] < 80 and result.best.test and result.confirmation is not None
    assert evoray.resume(tmp_path, {"generations": 3}).rows == result.rows


@pytest.mark.long
@pytest.mark.parametrize("method", ["prompt", "instoptima"])
def test_a_test_that_time_cuts_short_reports_its_first_rows_and_resume_adds_the_rest(
    endpoint, tmp_path, monkeypatch, method
):
    settings = {"method": method, "objectives": ["accuracy", "length"]}
    whole = evoray.run(spec_of(endpoint, **settings), out=tmp_path / "whole")
    room, extend = iter([9, 5, 1]), Trials.extend_test
    with monkeypatch.context() as patch:
        patch.setattr(Trials, "extend_test", lambda self, evaluator, rows: extend(self, evaluator, next(room)))
        short = evoray.run(spec_of(endpoint, budget={"minutes": 9}, **settings), out=tmp_path / "short")
    assert (short.rows["test"], short.cap) == (14, "minutes") and short.best.test and short.gain
    resumed = evoray.resume(tmp_path / "short")
    assert (resumed.rows, resumed.status, resumed.baseline.test) == (whole.rows, "finished", whole.baseline.test)
