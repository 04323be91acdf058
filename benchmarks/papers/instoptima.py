"""InstOptima's Tables 1 and 2 for Flan-T5-small. Started again, it continues.

    python benchmarks/papers/instoptima.py DATA OUT

DATA has a folder for each data set. Both sizes fine-tune a copy of the model for every instruction.
"""

import argparse
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import product
from pathlib import Path

from experiment import Figures, Job, cell, finish, parser, print_plan, print_table, search

from evoray.storage.folder import JOURNAL
from evoray.storage.journal import Journal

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
SPLITS = ("validation", "test")
ARMS = {"guided": {"baselines": ["RanInstruct", "NoInstruct"]}, "unguided": {"guidance": False}}
CPU = {"population": 8, "generations": 4, "data.limit": {"train": 128, "validation": 200, "test": 400}}
CPU |= {"training.epochs": 1, "training.learning_rate": 2e-4}
"""The rate is 4 times the paper's, since a fine-tuning has 8 steps and not 188."""
SIZES = {"cpu": (CPU, 55 * 128), "paper": ({}, 1100 * 1000 * 3)}
"""The settings, and about how many rows a run's fine-tunings read."""


def settings_of(name: str, arm: str, seed: int, arguments: argparse.Namespace) -> dict:
    return {"data.path": arguments.data / name, "seed": seed} | SIZES[arguments.size][0] | ARMS[arm]


def searched(name: str, arm: str, seed: int, arguments: argparse.Namespace, folder: Path) -> Figures:
    """The paper reports the best score on the front, on the rows that selected it. Here those are `validation`."""
    result = search("instoptima", settings_of(name, arm, seed, arguments), arguments, folder)
    metric = "rouge1" if name == "gigaword" else "accuracy"
    members = {"best": max(result.front, key=lambda each: each.validation[metric]), "start": result.baseline}
    members |= result.baselines
    figures = {split: {who: getattr(each, split)[metric] for who, each in members.items()} for split in SPLITS}
    with closing(Journal(folder / JOURNAL)) as journal:
        founders = journal.generations()[0].children
    return figures | {"best founder": max(each.score.values.get(metric, 0) for each in founders)}


def rows_of(name: str, guided: list[Figures], unguided: list[Figures]) -> Iterator[list[object]]:
    yield [f"{name}, paper", *PAPER[name], f"{PAPER[name][0] - PAPER[name][1]:+.1f}"]
    for split in SPLITS:
        columns = [[each[split][who] for each in guided] for who in ("best", "RanInstruct", "NoInstruct")]
        columns.append([each[split]["best"] for each in unguided])
        yield [f"{name}, {split}", *map(cell, columns), cell(leads(guided, split), "+.1f")]


def leads(guided: list[Figures], split: str) -> list[float]:
    return [each[split]["best"] - each[split]["RanInstruct"] for each in guided]


if __name__ == "__main__":
    reader = parser(__doc__, ["laptop14", "sst2", "snli"])
    reader.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS))
    arguments = reader.parse_args()
    jobs = [
        Job(f"search {name} {arm}", seed, SIZES[arguments.size][1], partial(searched, name, arm, seed, arguments))
        for arm, seed, name in product(arguments.arms, range(arguments.seeds), arguments.sets)
    ]
    if arguments.dry_run:
        print_plan("instoptima", settings_of(arguments.sets[0], "guided", 0, arguments), jobs, arguments)
    else:
        figures = finish(jobs, arguments)
        runs = {name: [figures.get(f"search {name} {arm}", []) for arm in ARMS] for name in arguments.sets}
        rows = [row for name, (guided, unguided) in runs.items() for row in rows_of(name, guided, unguided)]
        print_table(["Data", "InstOptima", "RanInstruct", "NoInstruct", "Unguided", "Over RanInstruct"], rows)
        for split in SPLITS:
            lead = cell((each for guided, _ in runs.values() for each in leads(guided, split)), "+.1f")
            print(f"Over RanInstruct in all runs, on {split}: {lead}")
        for arm in arguments.arms:
            own = [each for name in arguments.sets for each in figures[f"search {name} {arm}"]]
            gain = cell((each["validation"]["best"] - each["best founder"] for each in own), "+.1f")
            print(f"Over the best founder in all {arm} runs, on validation: {gain}")
