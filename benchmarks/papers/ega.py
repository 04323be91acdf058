"""EGA's Tables 1 and 4: its six levels of founders, and Adam. Started again, it continues.

    python benchmarks/papers/ega.py DATA OUT

DATA has the folders wikitext and lm1b, and one for each data set. The sizes differ only in the founders' pretraining.
"""

import argparse
import json
from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path

import yaml
from experiment import Figures, Job, cell, finish, parser, print_table, print_time, search
from filelock import FileLock

import evoray
from evoray.data.corpus import read_lines

HERE = Path(__file__).with_suffix("")
PAPER = {
    "sst2": (57.25, 57.71, 57.91, 59.15, 58.69, 57.98),
    "imdb": (60.09, 57.0, 57.41, 57.06, 57.87, 59.59),
    "yelp": (56.82, 58.0, 59.43, 59.04, 59.64, 57.33),
}
PAPER_ADAM = {"sst2": (75.12, 75.71, 76.81), "imdb": (85.03, 84.15, 84.51), "yelp": (87.62, 87.14, 87.72)}
CORPORA = {"wikitext": ["wikitext"], "lm1b": ["lm1b"], "mixed": ["wikitext", "lm1b"]}
SIZES = {"cpu": (1_000_000, {"epochs": 1, "batch_size": 32}), "paper": (None, {"epochs": 8})}
"""How many characters of each corpus a founder reads, and how."""
ROWS, FOUNDERS = 3072, 10


def text_of(corpus: str, arguments: argparse.Namespace) -> str:
    characters, _ = SIZES[arguments.size]
    return "\n".join("\n".join(read_lines(str(arguments.data / name)))[:characters] for name in CORPORA[corpus])


def founders(corpus: str, count: int, arguments: argparse.Namespace) -> list[Path]:
    """Missing ones are pretrained, so a search can follow a record whose models are gone."""
    folder, (_, training) = arguments.out / arguments.size / corpus, SIZES[arguments.size]
    with FileLock(f"{folder}.lock"):
        (text := folder.with_suffix(".txt")).write_text(text_of(corpus, arguments), encoding="utf-8")
        return evoray.pretrain(text, {"training": training}, seeds=count, out=folder)


def pretrained(corpus: str, count: int, arguments: argparse.Namespace, folder: Path) -> Figures:
    founders(corpus, count, arguments)
    return {}


def searched(name: str, level: int, seed: int, arguments: argparse.Namespace, folder: Path) -> Figures:
    """`validation` is the paper's measure, the highest of any survivor. `test` is that of evoray's best member."""
    groups = yaml.safe_load((HERE / f"level{level}.yaml").read_text())["founders"]
    groups = [each | {"path": founders(Path(each["path"]).name, each["count"], arguments)[0].parent} for each in groups]
    result = search("ega", {"data.path": arguments.data / name, "founders": groups, "seed": seed}, arguments, folder)
    fitness = [each["train"]["accuracy"] for each in result.history]
    return {
        "validation": max(each["validation"]["accuracy"]["best"] for each in result.history),
        "test": result.front[0].test["accuracy"],
        "train": fitness[-1]["best"],
        "founder's validation": result.baseline.validation["accuracy"],
        "founder's test": result.baseline.test["accuracy"],
        "last gain": min(number for number, each in enumerate(fitness) if each["best"] == fitness[-1]["best"]),
    }


def trained(name: str, corpus: str, seed: int, arguments: argparse.Namespace, folder: Path) -> Figures:
    if not folder.exists():
        settings = {"data.path": arguments.data / name, "data.limit.train": ROWS, "seed": seed}
        evoray.train(settings | {"model.name": founders(corpus, seed + 1, arguments)[seed]}, out=folder)
    record = json.loads((folder / "training.json").read_text())
    return {split: record[split]["accuracy"] for split in ("validation", "test")}


def jobs_of(arguments: argparse.Namespace) -> Iterator[Job]:
    seeds, (_, training) = range(arguments.seeds), SIZES[arguments.size]
    for corpus in CORPORA:
        count = arguments.seeds if corpus == "mixed" else FOUNDERS
        characters = count * training["epochs"] * len(text_of(corpus, arguments))
        yield Job(f"pretraining {corpus}", 0, characters, partial(pretrained, corpus, count, arguments))
    for name in arguments.sets:
        rows = (arguments.data / name / "train.jsonl").read_text().splitlines()[:ROWS]
        words = sum(min(128, len(row.split())) for row in rows)
        for level, seed in product(arguments.levels, seeds):
            yield Job(f"search {name} level{level}", seed, words, partial(searched, name, level, seed, arguments))
        for corpus, seed in product(CORPORA, seeds):
            yield Job(f"adam {name} {corpus}", seed, words, partial(trained, name, corpus, seed, arguments))


def print_tables(name: str, figures: dict[str, list[Figures]]) -> None:
    rows = []
    for level, theirs in enumerate(PAPER[name], start=1):
        if runs := figures.get(f"search {name} level{level}"):
            cells = [cell(each[key] for each in runs) for key in ("validation", "test", "founder's test")]
            rows.append([f"EGA, level {level}", len(runs), theirs, *cells])
    for corpus, theirs in zip(CORPORA, PAPER_ADAM[name], strict=True):
        if runs := figures[f"adam {name} {corpus}"]:
            cells = [cell(each[key] for each in runs) for key in ("validation", "test")]
            rows.append([f"Adam, from {corpus}", len(runs), theirs, *cells, ""])
    print_table([name, "Seeds", "Paper", "Validation", "Test", "Best founder, test"], rows)


if __name__ == "__main__":
    reader = parser(__doc__, ["sst2"])
    reader.add_argument("--levels", nargs="*", type=int, choices=range(1, 7), default=range(1, 7))
    arguments = reader.parse_args()
    if arguments.dry_run:
        print_time("ega", list(jobs_of(arguments)))
        print("No job calls an API.")
    else:
        figures = finish(list(jobs_of(arguments)), arguments)
        for name in arguments.sets:
            print_tables(name, figures)
