"""What a search for weights holds as it goes on: the table of docs/results/scaling.md. Linux only.

    python benchmarks/memory.py SPEC [KEY=VALUE ...] --out DIR

It makes the run that `evoray run` would, and prints the peaks.
"""

import argparse
import re
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

import psutil
import ray
from ray._private.internal_api import memory_summary

import evoray
from evoray.runtime.cluster import connected
from evoray.spec.reading import parse_overrides

MIB = 2**20
SPAN = 20
"""Generations in a row of the table."""


def private(process: psutil.Process) -> int:
    """Without mapped files, and so without the object store."""
    memory = process.memory_info()
    return memory.rss - memory.shared


def sample(folder: Path) -> dict[str, float]:
    driver = psutil.Process()
    summary = memory_summary(ray.get_runtime_context().gcs_address, stats_only=True)
    store = re.search(r"Plasma memory usage (\d+) MiB", summary)
    assert store
    return {
        "driver": private(driver) / MIB,
        "actors and Ray": sum(map(private, driver.children(recursive=True))) / MIB,
        "object store": int(store[1]),
        "disk": sum(path.stat().st_size for path in folder.rglob("*")) / MIB,
    }


def watch(folder: Path, peaks: dict[int, dict[str, float]], seconds: float, ended: Event) -> None:
    while not ended.wait(seconds):
        # The run has not begun, or a file or a process went while it was measured.
        with suppress(evoray.InputError, OSError, psutil.Error):
            peak = peaks.setdefault(evoray.load(folder).generations // SPAN, {})
            peak.update({name: max(value, peak.get(name, 0)) for name, value in sample(folder).items()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("spec")
    parser.add_argument("settings", nargs="*")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--every", type=float, default=2, help="seconds between samples")
    arguments = parser.parse_args()
    peaks: dict[int, dict[str, float]] = {}
    ended = Event()
    watcher = Thread(target=watch, args=(arguments.out, peaks, arguments.every, ended))
    with connected(None):
        watcher.start()
        try:
            evoray.run(arguments.spec, parse_overrides(arguments.settings), out=arguments.out)
        finally:
            # A sample taken after Ray has ended would start another, with Ray's own network defaults.
            ended.set()
            watcher.join()
    for span, peak in peaks.items():
        values = ", ".join(f"{name} {value:.0f}" for name, value in peak.items())
        print(f"after {span * SPAN} to {(span + 1) * SPAN - 1} generations, peak MiB: {values}")
