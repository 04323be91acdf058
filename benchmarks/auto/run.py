"""The figures of docs/results/auto.md. Started again, it continues.

    python benchmarks/auto/run.py DATA OUT cascade reviews agreement router auto embeddings setfit train parts

DATA has a folder for each data set, and the recorded answers of large models in DATA/recorded.
OUT/figures.jsonl gets a line for each experiment, data set and seed, and those that it has are not run again.
`auto` needs idle cores.
"""

import argparse
import json
import os
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev
from tempfile import TemporaryDirectory

import parts
import real
import replay

SETS = ("isear", "trec", "agnews", "restaurant14", "clinc150")
EXPERIMENTS = {
    "cascade": (replay.cascade, ["agnews"], 10),
    "reviews": (replay.reviews, ["rotten_tomatoes"], 10),
    "agreement": (replay.agreement, ["agnews"], 100),
    "router": (replay.router, ["gsm8k"], 10),
    **{each.__name__: (each, SETS, 3) for each in (real.auto, real.embeddings, real.setfit, real.train)},
    "parts": (parts.parts, ["isear", "trec", "clinc150"], 3),
}
"""Each experiment's function, its data sets and its number of seeds."""


def recorded(path: Path) -> list[dict]:
    path.touch()
    return list(map(json.loads, path.read_text().splitlines()))


def record(path: Path, data: Path, experiment: str, name: str, seed: int) -> None:
    """Each run has an empty reply cache, so that none is quicker for those before it."""
    key = {"experiment": experiment, "set": name, "seed": seed}
    if not any(key.items() <= each.items() for each in recorded(path)):
        with TemporaryDirectory() as scratch:
            os.environ["EVORAY_CACHE"] = f"{scratch}/cache"
            figures = EXPERIMENTS[experiment][0](data, name, seed, Path(scratch))
        with path.open("a") as file:
            print(json.dumps(key | {"figures": {what: round(value, 4) for what, value in figures.items()}}), file=file)


def print_table(lines: list[dict]) -> None:
    values = defaultdict(list)
    for line in lines:
        for what, value in line["figures"].items():
            values[line["experiment"], line["set"], what].append(value)
    print("| Experiment | Data | Figure | Mean | Deviation | Seeds |")
    for key, own in values.items():
        print(f"| {' | '.join(key)} | {fmean(own):.3f} | {stdev(own) if len(own) > 1 else 0:.3f} | {len(own)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("--sets", nargs="+", help="by default all of each experiment")
    parser.add_argument("--seeds", nargs="+", type=int, help="by default all of each experiment")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for experiment in arguments.experiments:
        _, sets, seeds = EXPERIMENTS[experiment]
        for seed in arguments.seeds or range(seeds):
            for name in arguments.sets or sets:
                record(arguments.out / "figures.jsonl", arguments.data.resolve(), experiment, name, seed)
    print_table(
        [each for each in recorded(arguments.out / "figures.jsonl") if each["experiment"] in arguments.experiments]
    )
