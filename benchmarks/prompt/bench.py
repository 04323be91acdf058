"""What the benchmarks of the `prompt` recipe share: the models, the sizes, and how a front is measured."""

import argparse
from pathlib import Path

import moocore

import evoray

MODEL, OPERATOR = "google/flan-t5-small", "HuggingFaceTB/SmolLM2-360M-Instruct"
REFERENCE = (0.0, 512.0)
"""No row right, and a prompt that fills the model's context."""


def parser(description: str, sets: list[str]) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("data", type=Path)
    made.add_argument("out", type=Path)
    made.add_argument("--sets", nargs="+", default=sets)
    made.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    return made


def run(recipe: str, settings: dict, folder: Path) -> evoray.Result:
    """A run that has ended is only read."""
    if not (folder / "spec.yaml").exists():
        return evoray.run(recipe, {"model.name": MODEL, "operator.name": OPERATOR} | settings, out=folder)
    return evoray.load(folder) if evoray.load(folder).cap else evoray.resume(folder)


def hypervolume(points: list[tuple[float, float]]) -> float:
    """Of pairs of accuracy and tokens a row, as a share of the whole box."""
    return moocore.hypervolume(points, ref=REFERENCE, maximise=[True, False]) / REFERENCE[1]
