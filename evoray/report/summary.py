"""The front beside the starting instruction, as `run`, `resume` and `show` print it."""

from rich import box
from rich.table import Table

from evoray.report.text import console, duration, number, printable
from evoray.runs.result import Member, Result
from evoray.search.loop import tally

SCORING = {"labels": "the likeliest label", "generate": "generated answers"}
FINETUNED = {
    "none": "",
    "finalists": "; only the test scores come from fine-tuned models",
    "every": ", of a fine-tuned model for each instruction",
}


def main_metric(result: Result) -> str:
    """The first objective that is a metric, or else the first of those that `performance` combines."""
    metrics = [name for name in result.best.validation if name != "performance"]
    return next((objective.name for objective in result.objectives if objective.name in metrics), metrics[0])


def show(result: Result) -> None:
    screen = console()
    lines = [f"Status: {result.status} after {result.generations} generations."]
    if result.status != "finished":
        lines.append(f"{result.error or ''} Unless it is still going, `evoray resume` continues it.".lstrip())
    if result.baseline:
        rows = [("* " + m.id if m.id == result.recommended else m.id, m) for m in result.front]
        rows = [("start", result.baseline), *rows, *result.baselines.items()]
        screen.print(_table(rows, result))
        lines += _verdict(result, result.baseline)
        caveats = ((name, split, counts) for name, member in rows for split, counts in member.caveats.items())
        lines += [f"{name.removeprefix('* ')}, {split} rows: {tally(counts)}." for name, split, counts in caveats]
    if result.rejected:
        lines.append(f"Rejected: {tally(result.rejected)}.")
    usage = result.usage
    lines.append(
        f"Used: {usage.candidates} candidates, {usage.rows_scored:,} rows scored, "
        f"{usage.calls:,} calls with {usage.tokens:,} tokens, {duration(usage.seconds)}."
    )
    screen.print(printable("\n".join(lines)), soft_wrap=True)


def _table(rows: list[tuple[str, Member]], result: Result) -> Table:
    metric = main_metric(result)
    others = [objective.name for objective in result.objectives if objective.name != metric]
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    table.add_column("", no_wrap=True)
    for heading in (f"{metric}\nvalid.", f"{metric}\ntest", *others):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("instruction", overflow="fold")
    for name, member in rows:
        cells = [number(metric, scores.get(metric)) for scores in (member.validation, member.test)]
        cells += [number(other, member.objectives.get(other)) for other in others]
        table.add_row(name, *cells, printable(member.text.replace("\n\n", "\n")))
    return table


def _verdict(result: Result, start: Member) -> list[str]:
    metric, best = main_metric(result), result.best
    lines = [f"Recommended (*): {best.id}, the best on {result.rows['validation']} validation rows."]
    if best.id == start.id:
        lines[0] += " It is the starting instruction: nothing found was better."
    elif best.test and start.test:
        after, before = (number(metric, member.test[metric]) for member in (best, start))
        lines[0] += f" On {result.rows['test']} test rows its {metric} is {after}, and the start's is {before}."
    lines.append(f"Scores are of {SCORING[result.scoring]}{FINETUNED[result.finetune]}.")
    if best.model:
        lines.append(f"Its fine-tuned model is in {best.model}, in the run folder.")
    return lines
