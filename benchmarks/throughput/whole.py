"""Whole searches, start-up included, to a stated accuracy, beside plain scripts of the papers.

    python benchmarks/throughput/whole.py DATA OUT

DATA has the folders isear and sst2. A search ends when it has the goal on validation, and is then scored on test.
evoray begins with its shortest run, and is resumed for twice the generations each time, each with another start-up.
Its precision is `auto`, and a plain script's fp32. A search that has not reached the goal stops after `--minutes`.
Started again, the benchmark continues.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from itertools import count, product
from pathlib import Path
from tempfile import TemporaryDirectory

import evoray


@dataclass(frozen=True)
class Race:
    data: str
    limit: dict[str, int]
    goal: float
    paper: str
    ours: dict[str, list[str]]
    shortest: int
    """The fewest generations in which evoray learns anything. Calibration needs none."""


PROMPT = {"evoray": ["prompt"], "evoray without calibration": ["prompt", "calibrate=false"]}
RACES = {
    "instructions": Race("isear", {"train": 1000, "validation": 200, "test": 200}, 0.55, "instoptima", PROMPT, 0),
    "weights": Race("sst2", {"train": 3072}, 0.592, "ega", {"evoray": ["weights", "strategy=es"]}, 1),
}


def plain(race: Race, data: Path, seed: int, deadline: float) -> dict[str, float]:
    import sequential

    from evoray.data.splits import read_dataset
    from evoray.spec.common import Data

    rows = read_dataset(Data(path=str(data / race.data), limit=race.limit), seed)
    for leader in getattr(sequential, race.paper)(rows, seed):
        if leader("validation") >= race.goal or time.time() > deadline:
            break
    return {split: leader(split) for split in ("validation", "test")}


def time_plain(name: str, data: Path, seed: int, minutes: float) -> dict[str, float]:
    began = time.time()
    words = [data, "-", "--races", name, "--seeds", seed, "--plain-until", began + 60 * minutes]
    printed = subprocess.check_output([sys.executable, __file__, *map(str, words)])
    return json.loads(printed) | {"seconds": time.time() - began}


def time_ours(words: list[str], name: str, data: Path, seed: int, minutes: float) -> dict[str, float]:
    race, began = RACES[name], time.time()
    settings = [*words, f"data.path={data / race.data}", f"data.limit={json.dumps(race.limit)}", f"seed={seed}"]
    with TemporaryDirectory() as folder, TemporaryDirectory() as replies:
        # Replies that an earlier run has cached would make this one look faster.
        variables = os.environ | {"EVORAY_CACHE": replies}
        for size in (2**power // 2 for power in count(race.shortest)):
            command = ["resume", folder] if size > race.shortest else ["run", *settings, "--out", folder]
            subprocess.check_output([sys.executable, "-m", "evoray", *command, f"generations={size}"], env=variables)
            seconds, best = time.time() - began, evoray.load(folder).best
            if best.validation["accuracy"] >= race.goal or seconds > 60 * minutes:
                break
    scores = {"validation": best.validation["accuracy"], "test": best.test["accuracy"]}
    return scores | {"seconds": seconds, "generations": size}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--races", nargs="+", choices=RACES, default=list(RACES))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--plain-until", type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.plain_until:
        print(json.dumps(plain(RACES[arguments.races[0]], arguments.data, arguments.seeds[0], arguments.plain_until)))
        sys.exit()
    arguments.out.mkdir(parents=True, exist_ok=True)
    path = arguments.out / "whole.json"
    rows = json.loads(path.read_text()) if path.exists() else {}
    print("| Search | Seed | Way | On validation | On test | Seconds |", "|---" * 6 + "|", sep="\n")
    for name, seed in product(arguments.races, arguments.seeds):
        race = RACES[name]
        ways = {way: partial(time_ours, words) for way, words in race.ours.items()} | {"plain": time_plain}
        for way, timed in ways.items():
            row = rows.get(key := f"{name}, {seed}, {way}")
            if not row or (row["validation"] < race.goal and row["seconds"] < 60 * arguments.minutes):
                row = rows[key] = timed(name, arguments.data, seed, arguments.minutes)
                path.write_text(json.dumps(rows, indent=1))
            seconds = f"{'Not there after ' * (row['validation'] < race.goal)}{row['seconds']:.0f}"
            print(
                f"| {name} to {race.goal} | {seed} | {way} | {row['validation']:.3f} | {row['test']:.3f} | {seconds} |"
            )
