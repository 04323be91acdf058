"""A front of prompts that generate text, in a terminal."""

import textwrap

from rich.table import Table

from evoray.report.text import number, plain_table, printable
from evoray.report.verdict import decision
from evoray.runs.result import Member, Result

SAMPLE_CHARACTERS = 110


def table(rows: list[tuple[str, Member]], result: Result) -> Table:
    """The test sample's figures, or the fitness while there is none. Each row shows a text of another condition."""
    names = [objective.name for objective in result.objectives]
    shown = list(dict.fromkeys((*names, "mean", *_latest(result.best))))
    grid = plain_table([printable(name.rpartition(":")[2]) for name in shown], "prompt, and a text of it")
    for place, (label, member) in enumerate(rows):
        samples = [(condition, texts[0]) for condition, texts in (member.texts or {}).items() if texts]
        sample = _sample(*samples[place % len(samples)]) if samples else "(every text was filtered)"
        figures = (number("", _latest(member).get(name)) for name in shown)
        grid.add_row(label, *figures, printable(f"{member.text}\n> {sample}"), end_section=True)
    return grid


def verdict(result: Result, start: Member) -> list[str]:
    best, rows, lines = result.best, result.rows, decision(result, start, "texts")
    if not best.test:
        return [*lines, f"Scores are the fitness, on the {rows['train']} texts that the search judged."]
    hidden = " `masked` is the classifiers' mean once the conditions' words are hidden." * ("masked" in best.test)
    lines.append(f"Scores are of {rows['test']} further texts each.{hidden}")
    lines += [f"  {_sample(condition, texts[0])}" for condition, texts in (best.texts or {}).items() if texts]
    for name, member in {"start": start, best.id: best}.items():
        if member.quality is not None:
            ratings = ", ".join(f"{criterion} {value:.1f}" for criterion, value in member.quality.items())
            lines.append(f"Quality of {name}, model-rated from 1 to 5: {ratings or 'the judge gave no rating'}.")
    return lines


def best_values(result: Result) -> str:
    names = [objective.name for objective in result.objectives]
    return ", ".join(
        f"{name.rpartition(':')[2]} {max(_latest(m)[name] for m in result.front):.3f}" for name in (*names, "mean")
    )


def _latest(member: Member) -> dict[str, float]:
    return member.test or member.train or {}


def _sample(condition: str, text: str) -> str:
    return f"{condition}: {textwrap.shorten(text, SAMPLE_CHARACTERS, placeholder=' ...')}"
