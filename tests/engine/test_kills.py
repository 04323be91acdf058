"""Real processes, killed and resumed."""

import json
import random
import signal
from collections import Counter

import psutil
import pytest

import evoray
from tests.methods.prompt.support import spec_of
from tests.processes import recorded, start, stop_when
from tests.support import CHAT, SMALL_SEARCH, outcome

pytestmark = pytest.mark.long


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_many_kills_repeat_only_the_calls_in_flight_and_change_nothing(endpoint, tmp_path, how):
    spec = endpoint.spec(generations=4, replacement=0.5, baselines=["RanInstruct"])
    unbroken = evoray.run(SMALL_SEARCH, spec, out=tmp_path / "unbroken")
    needed, folder = Counter(map(json.dumps, endpoint.calls)), tmp_path / "run"
    endpoint.calls.clear()
    endpoint.delay = 0.03
    moments = [1, *sorted(random.Random(how).sample(range(10, needed.total() - 20, 12), 6)), needed.total() - 6]
    for moment in moments:
        process = start(folder, spec)
        printed = stop_when(process, lambda moment=moment: len(set(map(json.dumps, endpoint.calls))) >= moment, how)
        if how != signal.SIGKILL:
            assert (process.returncode, evoray.load(folder).status) == (130, "stopped")
            assert "evoray resume" in printed and "Traceback" not in printed
    assert outcome(evoray.resume(folder)) == outcome(unbroken)
    made = Counter(map(json.dumps, endpoint.calls))
    assert made.keys() == needed.keys()
    assert made.total() - needed.total() <= len(moments) * spec["model"]["concurrency"]


def test_a_cap_holds_across_kills_with_calls_in_flight(endpoint, tmp_path):
    spec = spec_of(endpoint, generations=50, budget={"calls": 700}, **{"model.concurrency": 16})
    endpoint.delay = 0.05
    for moment in (50, 150, 300):
        stop_when(
            start(tmp_path / "run", spec, "prompt"), lambda moment=moment: len(endpoint.calls) >= moment, signal.SIGKILL
        )
    result = evoray.resume(tmp_path / "run")
    assert result.best.test and len(endpoint.calls) <= result.usage.calls <= 700


def test_a_kill_while_the_folder_is_being_made_loses_nothing(endpoint, tmp_path):
    unbroken = evoray.run(SMALL_SEARCH, endpoint.spec(), out=tmp_path / "unbroken")
    for name in (".lock", "journal.sqlite", "spec.yaml"):
        folder = tmp_path / f"at-{name}"
        stop_when(start(folder, endpoint.spec()), (folder / name).exists, signal.SIGKILL)
        again = start(folder, endpoint.spec())
        assert again.wait() == 0, again.stderr.read()
        assert outcome(evoray.load(folder)) == outcome(unbroken)


def test_kills_on_ray_with_real_models_leave_no_process_and_change_nothing(tmp_path):
    spec = {"operator.name": CHAT, "population": 4, "generations": 2, "data.limit": {"validation": 24, "test": 24}}
    unbroken, folder = evoray.run(SMALL_SEARCH, spec, out=tmp_path / "unbroken"), tmp_path / "run"
    moments = [
        (lambda: len(psutil.Process(process.pid).children()) >= 2, signal.SIGINT),
        (lambda: recorded(folder, "scores") >= 1, signal.SIGKILL),
        (lambda: recorded(folder, "generations") >= 2, signal.SIGINT),
        (lambda: recorded(folder, "generations") == 3, signal.SIGKILL),
    ]
    for ready, how in moments:
        process = start(folder, spec)
        printed = stop_when(process, ready, how)
        assert how == signal.SIGKILL or (process.returncode == 130 and "Traceback" not in printed), printed
    resumed = evoray.resume(folder)
    assert outcome(resumed) == outcome(unbroken)
    assert resumed.usage.rows_scored == unbroken.usage.rows_scored
    # The operator's calls that were in flight stay charged.
    assert 0 <= resumed.usage.calls - unbroken.usage.calls <= len(moments) * 2 * spec["population"]
