"""evoray, GEPA and OpenEvolve to a target score, with evaluations that only sleep. Started again, it continues.

    python benchmarks/text/race.py OUT evoray:64 gepa:16 openevolve:64-greedy --peers PEERS/bin/python

PEERS is an environment with requirements.txt. OUT/figures.jsonl gets a line for each run. The task `endless` has no
target, and measures how busy the workers are.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import simulated

HERE = Path(__file__).parent.resolve()
MOST_SECONDS, ENDLESS_SECONDS = 600, 240
WARM_UP_SECONDS = 30
"""Utilisation counts from this long after the start's evaluation has ended."""


def lines_of(path: Path) -> list:
    return [json.loads(line) for line in path.read_text().splitlines(keepends=True) if line.endswith("\n")]


def race(entry: str, task: str, seed: int, peers: str, scale: float) -> dict:
    """The `seconds` count from the process's start, and `evaluations` are all that have begun by then."""
    (tool, setting), answer = entry.split(":"), simulated.operator(task, random.Random(seed))
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        (log := Path(folder, "log")).touch()
        run = {"SIMULATED_RUN": json.dumps({"task": task, "seed": seed, "scale": scale, "log": str(log)})}
        place = {"cwd": folder, "env": os.environ | run | {"PYTHONPATH": str(HERE)}, "process_group": 0}
        with simulated.served(answer, simulated.OPERATOR_SECONDS * scale) as url:
            command = [sys.executable if tool == "evoray" else peers, HERE / "tools.py", tool, setting, url]
            began, process = time.time(), subprocess.Popen(command, stdout=subprocess.DEVNULL, **place)
            ended = began + (ENDLESS_SECONDS if task == "endless" else MOST_SECONDS)
            while time.time() < ended:
                time.sleep(0.5)
                assert process.poll() is None, f"{entry} has ended by itself"
                ended = min([ended, *(end for _, end, score in lines_of(log) if score >= simulated.TARGETS[task])])
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGINT if tool == "evoray" else signal.SIGKILL)
                process.wait(60)
        begun = [each for each in lines_of(log) if each[0] <= ended]
    figures = {"seconds": ended - began, "start-up": begun[0][0] - began, "evaluations": len(begun)}
    figures["score"] = max(score for _, end, score in begun if end <= ended)
    if task == "endless":
        since = begun[0][1] + WARM_UP_SECONDS * scale
        busy = sum(max(0, min(end, ended) - max(start, since)) for start, end, _ in begun)
        figures["busy"] = busy / (ended - since) / int(setting.partition("-")[0])
    return {name: round(value, 3) for name, value in figures.items()}


def print_table(lines: list[dict]) -> None:
    runs = defaultdict(list)
    for line in lines:
        runs[line["task"], line["entry"]].append(line["figures"])
    for key, own in sorted(runs.items()):
        medians = ", ".join(f"{name} {median(each[name] for each in own):.4g}" for name in own[0])
        print(*key, f"({len(own)} seeds): {medians}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("entries", nargs="+", metavar="TOOL:SETTING")
    parser.add_argument("--peers", default=sys.executable)
    parser.add_argument("--tasks", nargs="+", choices=simulated.TARGETS, default=["independent", "chain"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--at-once", type=int, default=1, help="for runs that leave the cores nearly idle")
    parser.add_argument("--scale", type=float, default=1, help="a factor on all sleeps")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    (figures := arguments.out / "figures.jsonl").touch()

    def record(key: dict) -> None:
        if not any(key.items() <= each.items() for each in lines_of(figures)):
            found = race(**key, peers=arguments.peers, scale=arguments.scale)
            with figures.open("a") as file:
                print(json.dumps(key | {"figures": found}), file=file)

    keys = product(arguments.seeds, arguments.tasks, arguments.entries)
    with ThreadPoolExecutor(arguments.at_once) as threads:
        list(threads.map(record, ({"entry": entry, "task": task, "seed": seed} for seed, task, entry in keys)))
    print_table(lines_of(figures))
