"""The experiments of docs/results/comparisons.md, each beside Adam. Started again, they continue.

    python benchmarks/weights.py DATA OUT head hybrid merge ega

DATA has a folder for each data set: sst2, agnews, trec, yelp, wikitext and lm1b.
"""

import argparse
import json
import os
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from statistics import fmean
from typing import Any

import yaml

import evoray

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
LEVELS = Path(__file__).resolve().parent / "ega"


def search(name: str, spec: str | Path, settings: dict[str, Any]) -> evoray.Result:
    return evoray.resume(name) if Path(name, "spec.yaml").exists() else evoray.run(spec, settings, out=name)


def adam(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    record = Path(name, "training.json")
    return json.loads(record.read_text()) if record.exists() else evoray.train(settings, out=name)


def best_adam(name: str, settings: dict[str, Any], rates: list[float]) -> str:
    """Adam gets its learning rate tuned, on validation."""
    records = [adam(f"{name}-{rate}", settings | {"training.learning_rate": rate}) for rate in rates]
    best = max(records, key=lambda record: record["validation"]["accuracy"])
    return f"{best['test']['accuracy']:.3f} in {best['seconds']:.0f} s at a rate of {best['learning_rate']}"


def outcome(result: evoray.Result) -> str:
    assert result.baseline
    start, best = (member.test["accuracy"] for member in (result.baseline, result.front[0]))
    return f"from {start:.3f} to {best:.3f} in {result.usage.seconds:.0f} s"


def head(data: Path) -> Iterator[str]:
    for name in ("sst2", "agnews", "trec"):
        settings = {"data.path": data / name, "model.name": MINILM, "evolve": "head"}
        yield f"{name}, fitted heads: {outcome(search(f'head-{name}', 'weights', settings))}"
        yield f"{name}, random heads: {outcome(search(f'random-{name}', 'weights', settings | {'head': 'random'}))}"
        yield f"{name}, Adam: {best_adam(f'adam-head-{name}', settings, [0.01, 0.003])}"


def hybrid(data: Path) -> Iterator[str]:
    settings = {"data.path": data / "sst2", "model.name": MINILM, "evolve": "all", "training.learning_rate": 1e-4}
    size = {"population": 8, "generations": 10, "adam_steps": 10, "fitness_rows": 512}
    yield f"hybrid: {outcome(search('hybrid', 'weights', settings | size))}"
    yield f"Adam, 800 steps: {best_adam('adam-800', settings | {'training.steps': 800}, [5e-5, 1e-4])}"


def merge(data: Path) -> Iterator[str]:
    sets, model = {name: data / name for name in ("sst2", "yelp")}, {"model.name": MINILM, "model.max_length": 64}
    for name, path in sets.items():
        adam(f"models/{name}", model | {"data.path": path, "training.epochs": 2})
    settings = {"data.sets": sets, "founders": [f"models/{name}" for name in sets], "model.max_length": 64}
    size = {"population": 6, "generations": 4, "fitness_rows": 256}
    result = search("merge", "weights", settings | size)
    for name, member in {"best": result.front[0], **result.baselines}.items():
        yield f"{name}: " + ", ".join(f"{key} {member.test[key]:.4f}" for key in (*sets, "accuracy"))


def ega(data: Path) -> Iterator[str]:
    """Level 3, which needs the fewest founders."""
    level, settings = LEVELS / "level3.yaml", {"data.path": data / "sst2"}
    groups = {
        Path(entry["path"]).name: evoray.pretrain(
            data / Path(entry["path"]).name,
            {"training.epochs": 1, "training.batch_size": 32},
            seeds=entry["count"],
            out=entry["path"],
        )
        for entry in yaml.safe_load(level.read_text())["founders"]
    }
    result = search("ega", level, settings)
    yield f"ega: {outcome(result)}, ancestry {result.front[0].ancestry}"
    for group, folders in groups.items():
        records = [adam(f"adam-{group}-{each.name}", settings | {"model.name": each}) for each in folders]
        accuracies = [record["test"]["accuracy"] for record in records]
        yield f"Adam on {group}: {accuracies}, in {fmean(record['seconds'] for record in records):.0f} s each"


EXPERIMENTS = {experiment.__name__: experiment for experiment in (head, hybrid, merge, ega)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("experiments", nargs="+", choices=EXPERIMENTS)
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    # Adam gets the huge pages that it has under `evoray train`.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    arguments.out.mkdir(parents=True, exist_ok=True)
    with chdir(arguments.out):
        for experiment in arguments.experiments:
            for line in EXPERIMENTS[experiment](data):
                print(line, flush=True)
