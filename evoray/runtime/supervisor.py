"""The program that runs a user's function in forked processes, limits them, and ends all that they leave behind.

It imports little, so that a fork is quick. It talks to its actor over the socket that its argument names.
"""

import ctypes
import json
import math
import os
import pickle
import shutil
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, NoReturn

import psutil

PR_SET_CHILD_SUBREAPER = 36
TICK_SECONDS = 0.05
SCAN_SHARE = 0.005
"""The share of the time for listing the machine's processes, which is how a worker's children are found."""
MOST_PROCESSES, MOST_PRINTED, KEPT_PRINTED = 512, 2**26, 1500
FRAMES = 6
Load = Callable[[], Callable[..., Any]]
"""Returns the function, which it builds on its first call."""


class Worker:
    """A forked process that answers calls. Whatever it sends back is read as JSON."""

    def __init__(self, load: Load, actor: Connection, has_own_folder: bool) -> None:
        self.actor, self.folder = actor, tempfile.mkdtemp(prefix="evoray-") if has_own_folder else None
        (self.calls, theirs), (self.output, printing) = Pipe(), os.pipe()
        self.pid = os.fork()
        if not self.pid:
            actor.close()
            self.calls.close()
            _work(load, theirs, printing, self.folder)
        theirs.close()
        os.close(printing)
        self.processes, self.next_scan = [psutil.Process(self.pid)], time.monotonic() + 2 * TICK_SECONDS

    def call(
        self, arguments: list[Any] | None, seconds: float | None = None, memory: float | None = None
    ) -> dict[str, Any]:
        """The function's `value` and `seconds`, or else an `error`. Without `arguments`, it is only loaded."""
        deadline, printed, size = time.monotonic() + (seconds or math.inf), b"", 0
        sources: list[Any] = [self.calls, self.output, self.actor]
        with suppress(OSError):
            self.calls.send(arguments)
        while True:
            ready, answer = wait(sources, TICK_SECONDS), None
            if self.actor in ready:
                raise EOFError
            if self.output in ready:
                chunk = os.read(self.output, 2**20)
                printed, size = (printed + chunk)[-KEPT_PRINTED:], size + len(chunk)
                if not chunk:
                    sources.remove(self.output)
            if self.calls in ready:
                try:
                    answer = json.loads(self.calls.recv_bytes())
                except (EOFError, OSError, ValueError):
                    sources.remove(self.calls)
            elif error := self._broken_limit(size, memory) or self._exit():
                answer = {"error": error}
            elif time.monotonic() > deadline:
                answer = {"error": f"timed out after {seconds:.3g} s"}
            if answer is not None:
                return answer | {"printed": printed.decode(errors="replace")}

    def end(self) -> None:
        """Orphans become this process's children, so it has none left only when all descendants have ended."""
        for kill in (os.killpg, os.kill):
            with suppress(ProcessLookupError, PermissionError):
                kill(self.pid, signal.SIGKILL)
        with suppress(ChildProcessError):
            os.waitpid(self.pid, 0)
            while True:
                if not os.waitpid(-1, os.WNOHANG)[0]:
                    for each in psutil.Process().children(recursive=True):
                        with suppress(psutil.Error):
                            each.kill()
        self.calls.close()
        os.close(self.output)
        if self.folder:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _exit(self) -> str | None:
        worker = self.processes[0]
        return "exited before it returned" if worker.status() == psutil.STATUS_ZOMBIE else None

    def _broken_limit(self, printed: int, memory: float | None) -> str | None:
        if (began := time.monotonic()) > self.next_scan:
            self.processes[1:] = (each for each in psutil.Process().children(recursive=True) if each.pid != self.pid)
            self.next_scan = began + max(2 * TICK_SECONDS, (time.monotonic() - began) / SCAN_SHARE)
        if printed > MOST_PRINTED:
            return f"printed over {MOST_PRINTED // 2**20} MiB"
        if len(self.processes) > MOST_PROCESSES:
            return f"started over {MOST_PROCESSES} processes"
        # The first measure is quick, but counts a page once for each process that shares it.
        if memory and all(self._gibibytes(measure) > memory for measure in (_resident, _proportional)):
            return f"used over {memory:g} GiB of memory"
        return None

    def _gibibytes(self, measure: Callable[[psutil.Process], int]) -> float:
        total = 0
        for each in self.processes:
            with suppress(psutil.Error):
                total += measure(each)
        return total / 2**30


def _resident(process: psutil.Process) -> int:
    return process.memory_info().rss


def _proportional(process: psutil.Process) -> int:
    sizes = process.memory_full_info()
    return getattr(sizes, "pss", sizes.uss)


def _work(load: Load, calls: Connection, printing: int, folder: str | None) -> NoReturn:
    try:
        os.setsid()
        for stream in (1, 2):
            os.dup2(printing, stream)
        if folder:
            os.environ["TMPDIR"] = tempfile.tempdir = folder
        # Where the machine runs out of memory, the kernel then ends this process first.
        with suppress(OSError):
            Path("/proc/self/oom_score_adj").write_text("1000")
        # Every fork would otherwise draw the same numbers, and a noisy function would look exact.
        for library in filter(None, map(sys.modules.get, ("numpy.random", "torch"))):
            library.seed()
        own = os.getpid()
        while (answer := _answer(load, calls.recv())) and os.getpid() == own:
            calls.send_bytes(answer.encode())
    finally:
        os._exit(0)


def _answer(load: Load, arguments: list[Any] | None) -> str:
    try:
        function, began = load(), time.perf_counter()
        answer = {"value": None if arguments is None else function(*arguments), "seconds": time.perf_counter() - began}
        return json.dumps(answer, default=_plain)
    except BaseException as error:
        details = "".join(traceback.format_exception(error, limit=-FRAMES, chain=False))
        return json.dumps({"error": f"failed with {type(error).__name__}: {str(error)[:300]}", "details": details})


def _plain(value: Any) -> Any:
    """What stands in JSON for an array, a tensor, a mapping that is no dict, or any other value."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else float(value) if hasattr(value, "__float__") else str(value)


def supervise(actor: Connection) -> None:
    """Answer the actor's calls until it hangs up. A worker is replaced after a failure, or else unless it is reused."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    sys.path[:], code, is_reused = actor.recv()
    load, worker = cache(lambda: pickle.loads(code)()), None
    # A worker that is reused loads the function itself, since CUDA and many thread pools do not survive a fork.
    if not is_reused:
        _answer(load, None)
    try:
        while request := actor.recv():
            if not worker:
                worker = Worker(load, actor, not is_reused)
                loaded = worker.call(None) if is_reused else {}
            answer = loaded if "error" in loaded else worker.call(*request)
            if "error" in answer or not is_reused:
                worker.end()
                worker = None
            actor.send_bytes(json.dumps(answer).encode())
    finally:
        if worker:
            worker.end()


if __name__ == "__main__":
    # Ray kills an actor's children with it, and this process has to outlive the actor to clean up.
    if not os.fork():
        with suppress(EOFError, OSError):
            supervise(Connection(int(sys.argv[1])))
    os._exit(0)
