"""Starting real runs as processes, and stopping them at a chosen moment."""

import os
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import psutil

from tests.support import EVORAY, SMALL_SEARCH, arguments


def start(folder, spec, recipe=SMALL_SEARCH):
    """Run or resume, as a user would, in a process group of its own as in a terminal."""
    words = (
        ["resume", folder] if (folder / "spec.yaml").exists() else ["run", recipe, *arguments(spec), "--out", folder]
    )
    return subprocess.Popen(
        [*EVORAY, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, process_group=0
    )


def stop_when(process, ready, how):
    """Returns what the process printed, once nothing that it started is left."""
    deadline = time.monotonic() + 300
    while not ready():
        assert process.poll() is None and time.monotonic() < deadline, "the moment never came"
        time.sleep(0.02)
    family = psutil.Process(process.pid).children(recursive=True)
    (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
    printed = process.communicate(timeout=60)[1]
    while any(map(alive, family)):
        assert time.monotonic() < deadline, [each.cmdline() for each in family if alive(each)]
        time.sleep(0.2)
    return printed


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def recorded(folder, table):
    with (
        suppress(sqlite3.OperationalError),
        closing(sqlite3.connect(f"file:{folder}/journal.sqlite?mode=ro", uri=True)) as db,
    ):
        return db.execute(f"SELECT count(*) FROM {table}").fetchone()[0]
    return 0
