"""Kills actors and the driver at random moments of a run, and compares its end with that of an undisturbed one.

    python benchmarks/soak.py OUT SPEC [KEY=VALUE ...] [--kills 30] [--seed 0]

The runs attach to a private Ray, which has to be left without an actor each time that a driver is gone.
"""

import argparse
import random
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import psutil
import ray

import evoray
from evoray.runtime.cluster import connected


def rows(folder: Path, query: str) -> list[tuple]:
    address = f"file:{folder}/journal.sqlite?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(address, uri=True)) as journal:
        return journal.execute(query).fetchall()
    return []


def scored(folder: Path) -> int:
    return len(rows(folder, "SELECT 1 FROM scores"))


def actors() -> list[psutil.Process]:
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            found += [process] * "".join(process.cmdline()).startswith("ray::Individual")
    return found


def until(ready: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + 600
    while not ready():
        assert time.monotonic() < deadline, f"Waited in vain for {what}."
        time.sleep(0.005)


def start(folder: Path, spec: list[str]) -> subprocess.Popen:
    words = ["resume", folder] if (folder / "spec.yaml").exists() else ["run", *spec, "--out", folder]
    address = f"ray.address={ray.get_runtime_context().gcs_address}"
    with folder.with_suffix(".log").open("a") as log:
        return subprocess.Popen([sys.executable, "-m", "evoray", *words, address], stdout=log, stderr=log)


def soak(out: Path, spec: list[str], kills: int, rng: random.Random) -> Counter[str]:
    calm, rough, victims = out / "undisturbed", out / "disturbed", Counter[str]()
    assert start(calm, spec).wait() == 0
    driver = start(rough, spec)
    for moment in sorted(rng.sample(range(1, int(0.8 * scored(calm))), kills)):
        # A call that three kills meet in a row would rightly count as their cause.
        due = max(moment, scored(rough) + 1)
        until(lambda due=due, driver=driver: scored(rough) >= due or driver.poll() is not None, f"score {due}")
        time.sleep(rng.random() / 20)
        assert driver.poll() is None, f"The run ended after {victims.total()} kills."
        finished = rows(rough, "SELECT * FROM generations")
        victims[victim := rng.choice(["actor", "driver"])] += 1
        if victim == "actor":
            until(actors, "an actor")
            rng.choice(actors()).kill()
        else:
            driver.kill()
            driver.wait()
            until(lambda: not actors(), "the end of a killed driver's actors")
            driver = start(rough, spec)
        assert rows(rough, "SELECT * FROM generations")[: len(finished)] == finished, "A generation was lost."
    assert driver.wait() == 0
    until(lambda: not actors(), "the end of the actors")
    for table in ("generations", "candidates"):
        assert rows(calm, f"SELECT * FROM {table}") == rows(rough, f"SELECT * FROM {table}"), f"The {table} differ."
    first, second = (evoray.load(folder).model_dump(exclude={"usage"}) for folder in (calm, rough))
    assert first == second, "The results differ."
    return victims


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("spec", nargs="+")
    parser.add_argument("--kills", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)
    with connected(None):
        victims = soak(arguments.out, arguments.spec, arguments.kills, random.Random(arguments.seed))
    print(f"{victims['actor']} actors and {victims['driver']} drivers were killed, and the result is the same.")
