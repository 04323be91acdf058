"""What the papers' experiments share: their arguments, and sweeps that continue where they stopped."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from evoray.spec.reading import parse_overrides

Spreads = dict[str, dict[str, float | None]]
"""For each metric, its `mean` and `deviation` over the seeds."""


def parser(description: str, sets: list[str], seeds: int) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("data", type=Path)
    made.add_argument("out", type=Path)
    made.add_argument("--size", choices=["small", "paper"], default="small")
    made.add_argument("--sets", nargs="+", default=sets)
    made.add_argument("--seeds", type=int, default=seeds)
    made.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="further keys of the spec")
    return made


def sweep(
    recipe: str, settings: dict[str, Any], grid: dict[str, list], name: str, arguments: argparse.Namespace
) -> list[dict[str, Spreads]]:
    """For each point of the grid, in order: its start, its baselines, its best member and the recommended one."""
    out, settings = arguments.out / name, settings | parse_overrides(arguments.set)
    words = ["sweep", recipe, *_assignments(settings), *(f"--grid={each}" for each in _assignments(grid))]
    words += ["--seeds", str(arguments.seeds), "--out"]
    subprocess.run(
        [sys.executable, "-m", "evoray", *(["resume"] if (out / "sweep.json").exists() else words), out], check=True
    )
    return [row["members"] for row in json.loads((out / "summary.json").read_text())]


def cell(spread: dict[str, float | None], factor: float = 100, digits: int = 1) -> str:
    return " ± ".join(f"{factor * value:.{digits}f}" for value in spread.values() if value is not None)


def print_table(headings: list[str], rows: list[list[object]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def _assignments(values: dict[str, Any]) -> list[str]:
    return [f"{key}={json.dumps(value, default=str)}" for key, value in values.items()]
