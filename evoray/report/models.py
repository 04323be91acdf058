"""A front of weights, in a terminal."""

from rich.table import Table

from evoray.data.dataset import SPLITS
from evoray.report.text import number, plain_table, printable
from evoray.report.verdict import decision
from evoray.runs.result import Member, Result


def table(rows: list[tuple[str, Member]], result: Result) -> Table:
    """With several objectives, their mean takes the room of the train scores."""
    names = [objective.name for objective in result.objectives]
    splits = SPLITS if len(names) == 1 else SPLITS[1:]
    headings = [f"{name.rpartition(':')[2]}\n{split.replace('ation', '.')}" for name in names for split in splits]
    grid = plain_table(list(map(printable, headings)), "ancestry")
    for label, member in rows:
        cells = [number(name, getattr(member, split).get(name)) for name in names for split in splits]
        shares = ", ".join(f"{share:.0%} {group}" for group, share in (member.ancestry or {}).items() if share >= 0.005)
        grid.add_row(printable(label), *cells, printable(shares))
    return grid


def verdict(result: Result, start: Member) -> list[str]:
    lines = decision(result, start)
    if result.method == "ega" and len(result.front) > 1:
        lines.append(f"{result.front[0].id} is the best on validation among each generation's fittest.")
    return [*lines, "`evoray export` writes a member as an ordinary transformers model."]


def best_values(result: Result) -> str:
    """The population's fitness, and what the validation split makes of the front."""
    parts = []
    for objective in result.objectives:
        spread = (result.history or [])[-1]["train"][objective.name]
        seen = (max if objective.maximize else min)(member.objectives[objective.name] for member in result.front)
        values = f"{spread['best']:.3f} (mean {spread['mean']:.3f} ± {spread['deviation']:.3f})"
        parts.append(f"{objective.name} {values}, on validation {seen:.3f}")
    return "; ".join(parts)
