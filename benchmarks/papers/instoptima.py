"""InstOptima's Tables 1 and 2 for Flan-T5-small. Started again, it continues.

    python benchmarks/papers/instoptima.py DATA OUT

DATA has a folder for each data set. The CPU size searches zero-shot, and fine-tunes only what it reports.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path

from experiment import Figures, Job, cell, finish, parser, print_plan, print_table, search

PAPER = {
    "laptop14": (84.9, 82.5, 53.8, 84.4),
    "restaurant14": (84.9, 82.3, 19.2, 83.7),
    "sst2": (89.7, 88.7, 86.9, 89.6),
    "agnews": (90.2, 82.9, 74.3, 86.7),
    "snli": (69.1, 50.8, 37.9, 69.8),
    "mnli": (57.4, 40.6, 37.3, 57.3),
    "gigaword": (33.7, 32.9, 30.8, None),
}
"""InstOptima, RanInstruct, NoInstruct and InstOptima-N: accuracy, and for gigaword ROUGE-1."""
ARMS = {"guided": {"baselines": ["RanInstruct", "NoInstruct"]}, "unguided": {"guidance": False}}
CPU = {"population": 6, "generations": 3, "finetune": "recommended"}
CPU |= {"data.limit": {"train": 256, "validation": 96, "test": 300}, "training.epochs": 2}
CPU |= {"training.learning_rate": 3e-4}
"""The rate is 6 times the paper's, since there is a sixth of its steps."""
SIZES = {"cpu": (CPU, 5 * 256 * 2), "paper": ({}, 1100 * 1000 * 3)}
"""The settings, and about how many rows a run's fine-tunings read."""


def settings_of(name: str, arm: str, seed: int, arguments: argparse.Namespace) -> dict:
    return {"data.path": arguments.data / name, "seed": seed} | SIZES[arguments.size][0] | ARMS[arm]


def searched(name: str, arm: str, seed: int, arguments: argparse.Namespace, folder: Path) -> Figures:
    result = search("instoptima", settings_of(name, arm, seed, arguments), arguments, folder)
    members = {"best": result.front[0], "start": result.baseline, **result.baselines}
    scores = {who: each.test["rouge1" if name == "gigaword" else "accuracy"] for who, each in members.items()}
    return scores | {"length": result.front[0].objectives["length"]}


def row_of(name: str, guided: list[Figures], unguided: list[Figures]) -> list[str]:
    columns = [[each[who] for each in guided] for who in ("best", "RanInstruct", "NoInstruct")]
    columns.append([each["best"] for each in unguided])
    lead = cell((each["best"] - each["RanInstruct"] for each in guided), "+.1f")
    return [name, *(f"{theirs}; {cell(ours)}" for ours, theirs in zip(columns, PAPER[name], strict=True)), lead]


if __name__ == "__main__":
    arguments = parser(__doc__, ["laptop14", "sst2", "snli"]).parse_args()
    jobs = [
        Job(f"search {name} {arm}", seed, SIZES[arguments.size][1], partial(searched, name, arm, seed, arguments))
        for name, arm, seed in product(arguments.sets, ARMS, range(arguments.seeds))
    ]
    if arguments.dry_run:
        print_plan("instoptima", settings_of(arguments.sets[0], "guided", 0, arguments), jobs, arguments)
    else:
        figures = finish(jobs, arguments)
        rows = [row_of(name, *(figures[f"search {name} {arm}"] for arm in ARMS)) for name in arguments.sets]
        print_table(["Paper; ours", "InstOptima", "RanInstruct", "NoInstruct", "Unguided", "Over RanInstruct"], rows)
