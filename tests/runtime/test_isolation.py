"""Whatever a user's function does costs one call, and leaves no process behind."""

import os
import subprocess
import sys
import time
from pathlib import Path

import cloudpickle
import psutil
import pytest

from evoray.errors import RunError
from evoray.runtime.isolation import Isolated, Secrets
from tests.processes import alive

SLEEPER = "import subprocess; child = subprocess.Popen(['sleep', '600'], start_new_session=True); print(child.pid)"
DAEMON = """
import os, time
if not os.fork():
    os.setsid()
    if pid := os.fork():
        print(pid)
        os._exit(0)
    time.sleep(600)
os.wait()
"""


def running(is_reused=False, secrets=None):
    """It runs a program, and returns the program's variable `result`."""

    def run(program):
        exec(program, names := {})
        return names.get("result")

    return Isolated(cloudpickle.dumps(lambda: run), is_reused, secrets)


@pytest.fixture(scope="module")
def isolated():
    return running()


@pytest.mark.parametrize(
    ("program", "error"),
    [
        ("while True: pass", "timed out after 0.5 s"),
        ("import os; os._exit(3)", "exited before it returned"),
        ("import ctypes; ctypes.string_at(0)", "exited before it returned"),
        ("raise SystemExit(2)", "failed with SystemExit: 2"),
        ("1 / 0", "failed with ZeroDivisionError: division by zero"),
        ("input()", "failed with EOFError: EOF when reading a line"),
        ("import os, time; os.closerange(0, 256); time.sleep(9)", "timed out after 0.5 s"),
    ],
)
def test_a_call_that_goes_wrong_fails_alone(isolated, program, error):
    assert isolated.call([program], 0.5).error == error
    assert isolated.call(["result = 7"], 30).value == 7


@pytest.mark.parametrize(
    ("program", "error"),
    [
        ("kept = []\nwhile True: kept.append(b'x' * 2**20)", "used over 0.2 GiB of memory"),
        ("while True: print('x' * 2**20)", "printed over 64 MiB"),
    ],
)
def test_memory_and_output_are_limited(isolated, program, error):
    call = isolated.call([program], 30, 0.2)
    assert call.error == error and len(call.printed) <= 1500


@pytest.mark.parametrize("program", [SLEEPER, DAEMON, f"{SLEEPER}; child.wait()"])
def test_no_child_outlives_its_call(isolated, program):
    assert not psutil.pid_exists(int(isolated.call([program], 1).printed))


def test_a_fork_that_returns_too_does_not_answer_the_next_call():
    reused = running(is_reused=True)
    assert reused.call(["import os; os.fork(); result = 1"]).value == 1
    assert reused.call(["result = 2"]).value == 2


def test_a_call_that_kills_its_supervisor_fails_alone(isolated):
    assert "supervises" in isolated.call(["import os; os.kill(os.getppid(), 9); os._exit(0)"], 30).error
    assert isolated.call(["result = 7"], 30).value == 7


def test_nothing_is_left_when_the_actor_is_killed(tmp_path):
    record = f"print(child.pid, os.getpid(), os.getppid(), file=open({str(tmp_path / 'ids')!r}, 'w'), flush=True)"
    program = f"import os; {SLEEPER}; {record}; child.wait()"
    script = f"from tests.runtime.test_isolation import running; running().call([{program!r}])"
    actor, deadline = subprocess.Popen([sys.executable, "-c", script], cwd=Path(__file__).parents[2]), time.time() + 60
    while not ((tmp_path / "ids").exists() and (ids := (tmp_path / "ids").read_text().split())):
        assert time.time() < deadline
        time.sleep(0.02)
    family = [psutil.Process(int(each)) for each in ids]
    actor.kill()
    actor.wait()
    while any(map(alive, family)):
        assert time.time() < deadline
        time.sleep(0.02)


def test_a_call_sees_nothing_of_the_one_before_unless_the_process_is_reused(isolated):
    program = "import sys, tempfile; sys.n = getattr(sys, 'n', 0) + 1; result = [sys.n, tempfile.gettempdir()]"
    counts, folders = zip(*(isolated.call([program]).value for _ in range(2)), strict=True)
    assert counts == (1, 1) and not any(map(os.path.exists, folders))
    reused = running(is_reused=True)
    assert [reused.call([program]).value[0] for _ in range(2)] == [1, 2]
    assert reused.call(["1 / 0"]).error and reused.call([program]).value[0] == 1


def test_secrets_stay_out_of_the_environment_unless_they_are_allowed(monkeypatch):
    hidden = {"OPENAI_API_KEY": "a", "HF_TOKEN": "b", "MY_LLM": "c", "DATABASE": "postgres://me:word@localhost/db"}
    shown = {"JUDGE_KEY": "d", "TOKENIZERS_PARALLELISM": "false", "DATA_PATH": "e"}
    for name, value in (hidden | shown).items():
        monkeypatch.setenv(name, value)
    program = "result = open('/proc/self/environ').read()"
    seen = running(secrets=Secrets(["MY_LLM"], ["JUDGE_KEY"])).call([program]).value
    assert [name for name in hidden | shown if f"{name}=" in seen] == list(shown)


@pytest.mark.parametrize("is_reused", [False, True])
def test_code_that_cannot_be_loaded_is_named_at_once(is_reused):
    with pytest.raises(RunError, match="could not load your code, which failed with ModuleNotFoundError"):
        Isolated(cloudpickle.dumps(lambda: __import__("absent")), is_reused)
