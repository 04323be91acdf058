"""The searches for weights, each beside Adam or its usual recipes. Started again, they continue.

    THP_MEM_ALLOC_ENABLE=1 python benchmarks/weights/run.py DATA OUT \\
        sst2 trec agnews reach pretrained labels headlines merge hybrid

That variable gives Adam the huge pages that actors have.
DATA has a folder for each data set: sst2, agnews, trec, isear, gigaword and snli. The times count only on idle cores.
OUT/figures.jsonl gets a line for each experiment and seed, and those that it has are not run again.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import chdir
from functools import partial
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import lora

import evoray
from evoray.matching.metrics import text_metrics

MINILM, T5 = "sentence-transformers/all-MiniLM-L6-v2", "google/flan-t5-small"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRIAL_SECONDS, RACE_SECONDS = 20, 200
SCRATCH_RATE, MINILM_RATE, T5_RATE = 1e-3, 3e-4, 0.04
"""Adam's rates that were best on validation in trials, which docs/results/weights.md lists."""
Lines = Iterator[tuple[str, float, float]]
"""What was run, its score on test, and its seconds."""


def search(name: str, settings: dict[str, Any], recipe: str = "weights") -> evoray.Result:
    folder = Path(f"{name}-{settings['seed']}")
    return evoray.resume(folder) if folder.exists() else evoray.run(recipe, settings, out=folder)


def start_of(name: str, seed: int) -> Path:
    """The start of a search as a model, so that Adam begins with the same fitted head."""
    out = Path(f"{name}-{seed}-start")
    return out if out.exists() else evoray.export(f"{name}-{seed}", to=out, member="start")


def adam(name: str, settings: dict[str, Any], rates: list[float]) -> tuple[float, float]:
    """The test accuracy at the learning rate that is best on validation, and the seconds of that one training."""
    records = []
    for rate in rates:
        path = Path(f"adam-{name}-{rate}-{settings['seed']}", "training.json")
        if not path.exists():
            evoray.train(settings | {"training.learning_rate": rate}, out=path.parent)
        records.append(json.loads(path.read_text()))
    best = max(records, key=lambda record: record["validation"]["accuracy"])
    return best["test"]["accuracy"], best["seconds"]


def scores(name: str, result: evoray.Result, metric: str = "accuracy") -> Lines:
    yield f"{name}, the start", result.baseline.test[metric], 0
    yield f"{name}, recommended", result.best.test[metric], result.usage.seconds


def scratch(name: str, data: Path, seed: int) -> Lines:
    """The EGA paper's encoder, from random weights."""
    settings = {"data.path": data / name, "seed": seed}
    yield from scores(name, search(f"scratch-{name}", settings | {"strategy": "es"}))
    same = settings | {"evolve": ["*.word_embeddings", "head"], "training.epochs": 6}
    yield f"{name}, Adam on the same tensors", *adam(f"same-{name}", same, [SCRATCH_RATE])
    yield f"{name}, evoray train", *adam(f"all-{name}", settings, [5e-5])


def reach(data: Path, seed: int) -> Lines:
    """The paper's 59.2% on SST-2. Each of EvoTorch's set-ups takes the searcher and sigma that did best in a trial."""
    import rivals

    settings = {"data.path": data / "sst2", "strategy": "es", "seed": seed}
    whole = search("reach", settings | {"generations": 1})
    yield "es, a whole run of one generation", whole.best.test["accuracy"], whole.usage.seconds
    validation, test, seconds = rivals.race_of_es(data / "sst2", Path(f"reach-{seed}"), seed, RACE_SECONDS)
    yield "es, on validation", validation, seconds
    yield "es", test, seconds
    for tensors in rivals.TENSORS:
        if not (path := Path(f"rival {tensors}.json")).exists():
            choices = product(rivals.SEARCHERS, (0.003, 0.03) if "same" in tensors else (0.03, 0.3))
            trials = [(rivals.race(data / "sst2", tensors, *each, 100, TRIAL_SECONDS), each) for each in choices]
            path.write_text(json.dumps(sorted(trials, key=lambda e: (-min(e[0][0], rivals.GOAL), e[0][2]))))
        name, sigma = json.loads(path.read_text())[0][1]
        validation, test, seconds = rivals.race(data / "sst2", tensors, name, sigma, seed, RACE_SECONDS)
        yield f"EvoTorch, {tensors}, {name} with sigma {sigma}, on validation", validation, seconds
        yield f"EvoTorch, {tensors}, {name} with sigma {sigma}", test, seconds


def pretrained(data: Path, seed: int) -> Lines:
    settings = {"data.path": data / "sst2", "model.name": MINILM, "seed": seed}
    yield from scores("MiniLM", search("pretrained", settings | {"strategy": "es", "generations": 10}))
    same = settings | {"model.name": start_of("pretrained", seed)}
    same |= {"evolve": ["*.word_embeddings", "*[0-9].output.dense.weight", "head"]}
    yield "MiniLM, Adam on the same tensors", *adam("minilm", same, [MINILM_RATE])


def labels(data: Path, seed: int) -> Lines:
    settings = {"data.path": data / "isear", "model.name": T5, "seed": seed}
    yield from scores("Flan-T5-small", search("labels", settings | {"strategy": "es"}))
    calibrated = search("calibrated", settings | {"generations": 0, "data.limit.test": None}, "prompt")
    yield "Flan-T5-small, the calibrated start", calibrated.baselines["calibrated"].test["accuracy"], 0
    seconds = lora.train(settings, folder := Path(f"lora-isear-{seed}"), r".*decoder.*\.wo", epochs=2, rate=T5_RATE)
    tuned = search("tuned", settings | {"model.name": lora.merged(folder), "generations": 0})
    yield "Flan-T5-small, Adam on the same tensors", tuned.baseline.test["accuracy"], seconds


def brief(answer: str, row: dict[str, str]) -> float:
    """A headline's ROUGE-L, times the square of the share of it that fits into 50 characters."""
    return text_metrics([row["summary"]], answer)["rougeL"] * min(1, 50 / max(1, len(answer))) ** 2


def headlines(data: Path, seed: int) -> Lines:
    """The reward has no gradient, so Adam learns the reference headlines in its place."""
    settings = {"data.path": data / "gigaword", "model": {"name": CHAT, "max_tokens": 20}, "seed": seed}
    settings |= {"instructions": "Write a short headline for this news.", "objectives": [metric := "run:brief"]}
    settings |= {"generations": 2, "data.limit": {"validation": 200, "test": 400}}
    yield from scores("SmolLM2-135M", search("headlines", settings | {"strategy": "es"}), metric)
    folder, fewer = Path(f"lora-gigaword-{seed}"), {"data.limit": settings["data.limit"] | {"train": 512}}
    seconds = lora.train(settings | fewer, folder, r".*\.down_proj", epochs=1, rate=2e-3)
    tuned = search("taught", settings | {"model.name": lora.merged(folder), "generations": 0})
    yield "SmolLM2-135M, Adam on the same tensors", tuned.baseline.test[metric], seconds


def merge(data: Path, seed: int) -> Lines:
    """The experts are the same for all seeds. Each is a LoRA adapter of the decoder, trained on one task."""
    sets = {name: data / name for name in ("isear", "trec", "agnews", "snli")}
    for name, path in sets.items():
        own = {"data.path": path, "model.name": T5, "data.limit.train": 1500}
        lora.train(own, Path("experts", name), r".*decoder.*\.(q|o|wi_0|wi_1|wo)", epochs=2, rate=2e-3)
    settings = {"data.sets": sets, "data.limit.validation": 200, "founders": "experts", "fitness_rows": 128}
    result = search("merge", settings | {"seed": seed})
    for name in ("average", "task arithmetic", "ties"):
        yield f"merge, {name}", result.baselines[name].test["accuracy"], 0
    yield from scores("merge", result)


def hybrid(data: Path, seed: int) -> Lines:
    """Four lines of 150 steps, beside four trainings of 150 steps at the rates that the lines begin with."""
    settings = {"data.path": data / "sst2", "model.name": MINILM, "evolve": "all", "seed": seed}
    size = {"population": 4, "generations": 6, "adam_steps": 25, "fitness_rows": 512}
    yield from scores("hybrid", search("hybrid", settings | size))
    same = settings | {"model.name": start_of("hybrid", seed), "training.steps": 150}
    accuracy, seconds = adam("sweep", same, rates := [5e-5, 1e-4, 2e-4, 4e-4])
    yield "hybrid, the best of a sweep", accuracy, len(rates) * seconds


EXPERIMENTS = {name: partial(scratch, name) for name in ("sst2", "trec", "agnews")}
EXPERIMENTS |= {each.__name__: each for each in (reach, pretrained, labels, headlines, merge, hybrid)}


def recorded() -> list[dict]:
    (path := Path("figures.jsonl")).touch()
    return list(map(json.loads, path.read_text().splitlines()))


def record(experiment: str, data: Path, seed: int) -> None:
    if not any((each["experiment"], each["seed"]) == (experiment, seed) for each in recorded()):
        lines = {name: (round(score, 4), round(time, 1)) for name, score, time in EXPERIMENTS[experiment](data, seed)}
        with Path("figures.jsonl").open("a") as file:
            print(json.dumps({"experiment": experiment, "seed": seed, "lines": lines}), file=file)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments, figures = parser.parse_args(), defaultdict(list)
    data = arguments.data.resolve()
    if "reach" in arguments.experiments and not find_spec("evotorch"):
        parser.error("reach needs `pip install evotorch==0.6.1`.")
    arguments.out.mkdir(parents=True, exist_ok=True)
    with chdir(arguments.out):
        for seed, experiment in product(arguments.seeds, arguments.experiments):
            record(experiment, data, seed)
        for each in recorded():
            for name, own in each["lines"].items():
                figures[name].append(own)
    print("| Run | Mean on test | By seed | Seconds |")
    for name, rows in figures.items():
        by_seed, seconds = zip(*rows, strict=True)
        print(f"| {name} | {fmean(by_seed):.3f} | {', '.join(f'{e:.3f}' for e in by_seed)} | {fmean(seconds):.0f} |")
