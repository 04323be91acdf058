"""MOPO's Tables 4 and 6: all three classifiers, each alone, and each operator left out. Started again, it continues.

    python benchmarks/papers/mopo.py DATA OUT

DATA has the folders isear, tec and affective_text. The arms without a figure of the paper are our own.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import fmean

from experiment import Figures, Job, cell, finish, parser, print_plan, print_table, search

import evoray

SETS = ["isear", "tec", "affective_text"]
WHOLE_ENCODER = {"evolve": "all", "training": {"epochs": 8, "learning_rate": 2e-4}}
"""For affective_text, where it has a better F1 on validation than the head that so few rows get by default."""
SIZES = {
    "cpu": ({"model.max_tokens": 32, "population": 6, "offspring": 18, "generations": 6, "final_texts": 20}, 3_200),
    "paper": ({"offspring": 200, "texts": 5, "racing": False}, 52_000),
}
"""The settings, and about how many texts a run writes."""
ARMS = {
    "all": ({}, "0.97"),
    "only-isear": ({"objectives": ["isear"]}, "0.88"),
    "only-tec": ({"objectives": ["tec"]}, "0.90"),
    "only-affective_text": ({"objectives": ["affective_text"]}, "0.97"),
    "masked": ({"objectives": ["masked"], "variation": ["rule"]}, ""),
    "masked-paraphrased": ({"objectives": ["masked"]}, ""),
    "implicit": ({"objectives": ["masked", "unnamed"], "variation": ["rule"]}, ""),
    "no-combine": ({"variation": ["sentence", "word"]}, "0.92"),
    "no-paraphrase": ({"variation": ["combine"]}, "0.95"),
}
"""The settings of each, and the paper's mean over the three classifiers."""
MORE_SEEDS = {"masked": 3}
"""An arm whose gain is small beside the noise of its test gets so many times the seeds."""


def settings_of(arm: str, seed: int, arguments: argparse.Namespace) -> dict:
    sets = {name: {"data": arguments.data / name} for name in arguments.sets}
    classifiers = {name: each | (WHOLE_ENCODER if name == "affective_text" else {}) for name, each in sets.items()}
    return {"classifiers": classifiers, "seed": seed} | SIZES[arguments.size][0] | ARMS[arm][0]


def searched(arm: str, seed: int, arguments: argparse.Namespace, folder: Path) -> Figures:
    """The test scores of the best start and of the best prompt on validation."""
    result, figures = search("mopo", settings_of(arm, seed, arguments), arguments, folder), {}
    for who, member in {"start": result.baseline, "best": result.front[0]}.items():
        figures[who] = {name: round(member.test[name], 4) for name in (*arguments.sets, "masked", "unnamed")}
        figures[who] |= {"mean": round(fmean(member.test[name] for name in arguments.sets), 4), "prompt": member.text}
    figures["texts"] = {condition: texts[:2] for condition, texts in result.front[0].texts.items()}
    return figures | {"gain": round(held_out_gain(result), 4)}


def held_out_gain(result: evoray.Result) -> float:
    """The best prompt's lead in the mean of its objectives, on all texts that had no part in choosing it."""
    best, start = result.front[0], result.baseline
    confirmed = [(each.mean, each.rows) for each in result.confirmation if each.member == best.id]
    return fmean(*zip(*confirmed, (best.test["mean"] - start.test["mean"], result.rows["test"]), strict=True))


def row_of(arm: str, runs: list[Figures], sets: list[str]) -> list[str]:
    mean = cell((each["best"]["mean"] for each in runs), ".2f", 1)
    scores = (f"{fmean(each['best'][name] for each in runs):.2f}" for name in (*sets, "masked", "unnamed"))
    gains = [each["gain"] for each in runs], [each["best"]["masked"] - each["start"]["masked"] for each in runs]
    return [arm, str(len(runs)), ARMS[arm][1], mean, *scores, *(cell(each, "+.3f", 1) for each in gains)]


if __name__ == "__main__":
    reader = parser(__doc__, SETS)
    reader.add_argument("--arms", nargs="+", choices=ARMS, default=list(ARMS)[:7])
    arguments = reader.parse_args()
    jobs = [
        Job(f"search {arm}", seed, SIZES[arguments.size][1], partial(searched, arm, seed, arguments))
        for arm in arguments.arms
        for seed in range(arguments.seeds * MORE_SEEDS.get(arm, 1))
    ]
    if arguments.dry_run:
        print_plan("mopo", settings_of("all", 0, arguments), jobs, arguments)
    else:
        figures = finish(jobs, arguments)
        headings = ["Arm", "Seeds", "Paper's mean", "Mean", *arguments.sets, "Masked", "Unnamed"]
        rows = [row_of(arm, runs, arguments.sets) for arm in arguments.arms if (runs := figures[f"search {arm}"])]
        print_table([*headings, "Gain in its objectives", "Masked gain on test"], rows)
