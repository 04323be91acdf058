"""What a search for weights holds as it goes on: the table of docs/weights.md. Linux only.

    python benchmarks/memory.py DATA POPULATION

It runs `ega` for 100 generations on few rows, since the weights are what takes the room.
"""

import argparse
import re
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

import psutil
from ray._private.internal_api import memory_summary

import evoray
from evoray.runtime.cluster import connected

MIB = 2**20
SPAN = 20
"""Generations in a row of the table."""


def private(process: psutil.Process) -> int:
    """Without mapped files, and so without the object store."""
    memory = process.memory_info()
    return memory.rss - memory.shared


def sample(folder: Path) -> dict[str, float]:
    driver = psutil.Process()
    store = re.search(r"Plasma memory usage (\d+) MiB", memory_summary(stats_only=True))
    assert store
    return {
        "driver": private(driver) / MIB,
        "actors and Ray": sum(map(private, driver.children(recursive=True))) / MIB,
        "object store": int(store[1]),
        "disk": sum(path.stat().st_size for path in folder.rglob("*")) / MIB,
    }


def watch(folder: Path, peaks: dict[int, dict[str, float]]) -> None:
    while True:
        time.sleep(0.5)
        # The run has not begun, or a file or a process went while it was measured.
        with suppress(evoray.InputError, OSError, psutil.Error):
            if (result := evoray.load(folder)).generations == 100:
                return
            peak = peaks.setdefault(result.generations // SPAN, {})
            peak.update({name: max(value, peak.get(name, 0)) for name, value in sample(folder).items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("population", type=int)
    arguments = parser.parse_args()
    settings = {"data.path": arguments.data, "population": arguments.population}
    settings["data.limit"] = {"train": 128, "validation": 32, "test": 32}
    peaks: dict[int, dict[str, float]] = {}
    with TemporaryDirectory() as scratch, connected(None):
        Thread(target=watch, args=(Path(scratch, "run"), peaks), daemon=True).start()
        evoray.run("ega", settings, out=Path(scratch, "run"))
    for span, peak in peaks.items():
        values = ", ".join(f"{name} {value:.0f}" for name, value in peak.items())
        print(f"generations {span * SPAN + 1} to {(span + 1) * SPAN}, peak MiB: {values}")
