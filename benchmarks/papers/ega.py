"""EGA's Tables 1 to 4: its six levels, Adam, and the gains from two corpora. Started again, it continues.

    python benchmarks/papers/ega.py DATA OUT

DATA has the folders wikitext and lm1b, and one for each data set. The small size runs all levels only on the first set.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

import yaml
from sweeping import cell, parser, print_table, sweep

import evoray
from evoray.data.corpus import read_lines

LEVELS = {int(path.stem[-1]): path for path in sorted(Path(__file__).parent.glob("ega/level?.yaml"))}
PAPER = {
    "sst2": (57.25, 57.71, 57.91, 59.15, 58.69, 57.98),
    "imdb": (60.09, 57.0, 57.41, 57.06, 57.87, 59.59),
    "yelp": (56.82, 58.0, 59.43, 59.04, 59.64, 57.33),
}
PAPER_ADAM = {"sst2": (75.12, 75.71, 76.81), "imdb": (85.03, 84.15, 84.51), "yelp": (87.62, 87.14, 87.72)}
CORPORA = {"wikitext": ["wikitext"], "lm1b": ["lm1b"], "mixed": ["wikitext", "lm1b"]}
SIZES = {
    "paper": {
        "search": {},
        "further sets": {},
        "pretraining": {},
        "adam": {},
        "founders": (10, 10, 5),
        "share": 1,
        "characters": None,
    },
    "small": {
        "search": {"population": 8, "generations": 20, "data.limit": {"train": 1024, "validation": 400}},
        "further sets": {"data.limit": {"train": 512, "validation": 200}},
        "pretraining": {"training.epochs": 1, "training.batch_size": 32},
        "adam": {"training.epochs": 5},
        "founders": (4, 4, 2),
        "share": 0.4,
        "characters": 500_000,
    },
}
ONE_LEVEL = 4


def founders_of(level: int, models: Path, share: float) -> list[dict]:
    groups = yaml.safe_load(LEVELS[level].read_text())["founders"]
    return [{"path": models / Path(each["path"]).name, "count": round(share * each["count"])} for each in groups]


def opening(corpus: Path, characters: int | None, folder: Path) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{corpus.name}.txt"
    path.write_text("\n".join(read_lines(str(corpus)))[:characters], encoding="utf-8")
    return path


def adam(model: Path, data: Path, size: dict, out: Path) -> float:
    if not out.exists():
        rows = {"data.path": data, "data.limit": size["search"].get("data.limit", {"train": 3072})}
        evoray.train(rows | {"model.name": model} | size["adam"], out=out)
    return 100 * json.loads((out / "training.json").read_text())["test"]["accuracy"]


def gains(by_level: list[float], by_corpus: list[float]) -> list[float]:
    """Section 4.1.1: two corpora over WikiText and over 1-Billion-Word, for Adam and then for EGA's best level."""
    mixed = max(by_level[2:])
    return [by_corpus[2] - by_corpus[0], by_corpus[2] - by_corpus[1], mixed - by_level[1], mixed - by_level[0]]


def main(arguments: argparse.Namespace) -> None:
    size, models = SIZES[arguments.size], arguments.out.absolute() / "models"
    files = {name: opening(arguments.data / name, size["characters"], models) for name in CORPORA["mixed"]}
    encoders = {
        name: evoray.pretrain([files[each] for each in texts], size["pretraining"], seeds=count, out=models / name)
        for (name, texts), count in zip(CORPORA.items(), size["founders"], strict=True)
    }
    searched, trained, gained = [], [], []
    for name in arguments.sets:
        fewer = {} if name == arguments.sets[0] else size["further sets"]
        levels = [ONE_LEVEL] if fewer else list(LEVELS)
        grid = {"founders": [founders_of(level, models, size["share"]) for level in levels]}
        rows = sweep("ega", {"data.path": arguments.data / name} | size["search"] | fewer, grid, name, arguments)
        for level, row in zip(levels, rows, strict=True):
            ours = (cell(row[who]["accuracy"]) for who in ("start", "best"))
            searched.append([name, level, *ours, PAPER[name][level - 1]])
        if len(levels) > 1:
            means = [
                fmean(
                    adam(each, arguments.data / name, size, models / f"{name}-{corpus}-{each.name}") for each in seeds
                )
                for corpus, seeds in encoders.items()
            ]
            trained.append([name, *map("{:.1f} ({})".format, means, PAPER_ADAM[name])])
            ours = gains([100 * row["best"]["accuracy"]["mean"] for row in rows], means)
            gained.append([name, *map("{:+.1f} ({:+.2f})".format, ours, gains(PAPER[name], PAPER_ADAM[name]))])
    print_table(["Set", "Level", "The best founder", "EGA", "The paper"], searched)
    print_table(["Set", *(f"Adam from {corpus} (paper)" for corpus in CORPORA)], trained)
    print_table(["Set", *(f"{way} over {c} (paper)" for way in ("Adam", "EGA") for c in ("wikitext", "lm1b"))], gained)


if __name__ == "__main__":
    main(parser(__doc__, list(PAPER), seeds=2).parse_args())
