"""A front of the user's own genomes, in a terminal."""

import json
import textwrap

from rich.table import Table

from evoray.report.text import plain_table, printable
from evoray.runs.result import Member, Result


def table(rows: list[tuple[str, Member]], result: Result) -> Table:
    names, tested = [objective.name for objective in result.objectives], list(result.best.test)
    grid = plain_table([*map(printable, names), *(printable(f"{name}\ntest") for name in tested)], "genome")
    for label, member in rows:
        figures = [*(member.objectives[name] for name in names), *(member.test.get(name) for name in tested)]
        genome = textwrap.shorten(json.dumps(member.genome, ensure_ascii=False), 200, placeholder=" ...")
        grid.add_row(label, *("-" if each is None else f"{each:.6g}" for each in figures), printable(genome))
    return grid


def verdict(result: Result, start: Member) -> list[str]:
    return [f"Recommended (*): {result.best.id}, the best in {result.objectives[0].name}."]


def best_values(result: Result) -> str:
    best = (
        (o.name, (max if o.maximize else min)(m.objectives[o.name] for m in result.front)) for o in result.objectives
    )
    return ", ".join(f"{name} {value:.6g}" for name, value in best)
