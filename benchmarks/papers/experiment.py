"""What the papers' experiments share: their arguments, their record of finished jobs, and their tables."""

import argparse
import json
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock, Timeout
from scipy.stats import sem, t

import evoray
from evoray.api import dry_run
from evoray.search.candidates import digest
from evoray.spec.reading import parse_overrides

Figures = dict[str, Any]


@dataclass(frozen=True)
class Job:
    name: str
    """Its kind and its settings, as in `search sst2 level-4`."""
    seed: int
    work: float
    """Its size, in a unit in which jobs of its kind take the same time."""
    measure: Callable[[Path], Figures]
    """It does the job in a folder, or continues it there."""

    @property
    def kind(self) -> str:
        return self.name.split()[0]


def parser(description: str, sets: list[str]) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    made.add_argument("data", type=lambda text: Path(text).absolute())
    made.add_argument("out", type=lambda text: Path(text).absolute(), help="several processes may share it")
    made.add_argument("--size", choices=["cpu", "paper"], default="cpu")
    made.add_argument("--sets", nargs="+", default=sets)
    made.add_argument("--seeds", type=int, default=3)
    made.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE", help="further keys of each search")
    made.add_argument("--dry-run", action="store_true", help="only print the jobs' time and cost")
    return made


def search(recipe: str, settings: dict[str, Any], arguments: argparse.Namespace, folder: Path) -> evoray.Result:
    if folder.exists():
        return evoray.resume(folder)
    return evoray.run(recipe, settings | parse_overrides(arguments.set), out=folder)


def finish(jobs: Sequence[Job], arguments: argparse.Namespace) -> dict[str, list[Figures]]:
    """Do the jobs that OUT/figures.jsonl lacks and no other process is doing. Return the figures by name and seed."""
    arguments.out.mkdir(parents=True, exist_ok=True)
    (path := arguments.out / "figures.jsonl").touch()

    def recorded(job: Job) -> list[Figures]:
        key = job.name, job.seed, arguments.size, arguments.set
        return [each for each in _read(path) if (each["name"], each["seed"], each["size"], each["set"]) == key]

    for job in jobs:
        variant = [digest(arguments.set)[:8]] if arguments.set else []
        folder = arguments.out / arguments.size / "-".join([*job.name.split(), *variant, str(job.seed)])
        try:
            with FileLock(f"{folder}.lock", blocking=False):
                if not recorded(job):
                    began, figures = time.time(), job.measure(folder)
                    line = {"name": job.name, "seed": job.seed, "size": arguments.size, "set": arguments.set}
                    line |= {"work": job.work, "minutes": round((time.time() - began) / 60, 1)} | figures
                    with path.open("a") as file:
                        print(json.dumps(line), file=file)
        except Timeout:
            continue
    return {job.name: [each for same in jobs if same.name == job.name for each in recorded(same)] for job in jobs}


def print_plan(recipe: str, settings: dict[str, Any], jobs: Sequence[Job], arguments: argparse.Namespace) -> None:
    """One search's calls and cost, and the time of all jobs."""
    print(f"The first of {len(jobs)} searches:", flush=True)
    dry_run(recipe, settings | parse_overrides(arguments.set))
    print_time(recipe, jobs)


def print_time(paper: str, jobs: Sequence[Job]) -> None:
    """At the slowest pace in the paper's record, since a job that was resumed records only its last part."""
    record = _read(Path(__file__).with_name(paper) / "figures.jsonl")
    for kind in dict.fromkeys(job.kind for job in jobs):
        work = [job.work for job in jobs if job.kind == kind]
        paces = [each["minutes"] / each["work"] for each in record if each["name"].split()[0] == kind]
        hours = f"about {sum(work) * max(paces) / 60:,.1f} hours of one CPU core" if paces else "no recorded time"
        print(f"{kind}: {len(work)} jobs, {hours}.")


def cell(values: Iterable[float], form: str = ".1f", factor: float = 100) -> str:
    """The mean over the seeds, with its 95% t interval."""
    if len(values := [factor * each for each in values]) < 2:
        return "".join(format(each, form) for each in values)
    mean, half = fmean(values), t.ppf(0.975, len(values) - 1) * sem(values)
    return f"{mean:{form}} ({mean - half:{form}} to {mean + half:{form}})"


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print(f"| {' | '.join(map(str, row))} |")
    print()


def _read(path: Path) -> list[Figures]:
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []
