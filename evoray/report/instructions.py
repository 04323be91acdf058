"""A front of instructions, in a terminal."""

from rich.table import Table

from evoray.report.text import SCORING, number, plain_table, printable
from evoray.report.verdict import decision
from evoray.runs.result import Member, Result

FINETUNED = {
    "none": "",
    "recommended": " Only the test scores come from fine-tuned models.",
    "finalists": " Only the test scores come from fine-tuned models.",
    "every": " It is fine-tuned for each instruction.",
}


def main_metric(result: Result) -> str:
    """The first objective that is a metric, or else the first of those that `performance` combines."""
    metrics = [name for name in result.best.validation if name != "performance"]
    return next((objective.name for objective in result.objectives if objective.name in metrics), metrics[0])


def table(rows: list[tuple[str, Member]], result: Result) -> Table:
    metric = main_metric(result)
    others = [objective.name for objective in result.objectives if objective.name != metric]
    grid = plain_table([f"{metric}\nvalid.", f"{metric}\ntest", *others], "instruction")
    for name, member in rows:
        cells = [number(metric, scores.get(metric)) for scores in (member.validation, member.test)]
        cells += [number(other, member.objectives.get(other)) for other in others]
        grid.add_row(name, *cells, printable(str(member.text).replace("\n\n", "\n")))
    return grid


def verdict(result: Result, start: Member) -> list[str]:
    best, lines = result.best, decision(result, start)
    lines.append(SCORING[result.scoring] + FINETUNED[str(result.finetune)])
    if best.model:
        lines.append(f"Its fine-tuned model is in {best.model}, in the run folder.")
    return lines


def best_values(result: Result) -> str:
    """`performance` says little at a glance, so the first of its metrics stands in for it."""
    values = {}
    for objective in result.objectives:
        name, maximize = objective.name, objective.maximize
        if name == "performance":
            name, maximize = main_metric(result), True
        values[name] = (max if maximize else min)((m.validation | m.objectives)[name] for m in result.front)
    return ", ".join(f"{name} {number(name, value)}" for name, value in values.items())
