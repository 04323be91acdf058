"""A sweep's table: for each setting, the mean and spread over its seeds."""

import json
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from evoray.formatting import counted, dollars, number
from evoray.report.terminal import console, plain_table, printable
from evoray.storage.result import Member, Result
from evoray.storage.sweep import Sweep


def is_tested(result: Result) -> bool:
    """A run that has ended with no rows to test on counts with its search's scores."""
    return bool(result.front and (result.best.test or (result.has_ended and not result.rows["test"])))


def summary_of(sweep: Sweep, path: Path) -> list[dict[str, Any]]:
    results, groups = sweep.results(path), dict[str, list[str]]()
    for name, trial in sweep.trials.items():
        settings = {key: value for key, value in trial.settings.items() if key != "seed"}
        groups.setdefault(json.dumps(settings), []).append(name)
    rows = []
    for key, names in groups.items():
        tested = {name: results[name] for name in names if name in results and is_tested(results[name])}
        members: dict[str, list[Member]] = {}
        for result in tested.values():
            start = {"start": result.baseline} if result.baseline else {}
            found = {"best": result.front[0], "recommended": result.best}
            for title, member in (start | result.baselines | found).items():
                members.setdefault(title, []).append(member)
        is_searched = not any(each.best.test for each in tested.values())
        spreads = {title: _spreads(each, is_searched) for title, each in members.items()}
        rows.append({"settings": json.loads(key), "trials": list(tested), "members": spreads})
    return rows


def show_sweep(sweep: Sweep, path: Path) -> None:
    screen, results = console(), sweep.results(path)
    tested = [each for each in results.values() if is_tested(each)]
    names = [objective.name for each in tested for objective in each.objectives]
    names = list(dict.fromkeys([*names, *("accuracy" for each in tested if "accuracy" in each.best.test)]))
    table = [["", "runs", *names, "setting"]]
    for row in summary_of(sweep, path):
        setting = " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in row["settings"].items())
        for title, spreads in row["members"].items():
            table.append([title, str(len(row["trials"])), *(_cell(name, spreads.get(name)) for name in names), setting])
            setting = ""
    screen.print(plain_table(table))
    lines = ["Mean ± standard deviation over the seeds, on the test split. `best` leads on validation."]
    if any(not each.best.test for each in tested):
        lines.append("Runs without a test have the scores of their search.")
    for name in sweep.trials:
        if not (result := results.get(name)):
            lines.append(f"{name}: not started.")
        elif result.status != "finished":
            why = f"by its share of budget.{result.cap}" if result.cap else result.error or "unless it is still running"
            lines.append(f"{name}: {result.status} after {counted(result.generations, 'generation')} ({why}).")
    usages = [each.usage for each in results.values()]
    calls, tokens, usd = (sum(getattr(each, unit) or 0 for each in usages) for unit in ("calls", "tokens", "usd"))
    if calls:
        lines.append(f"Used: {calls:,} calls with {tokens:,} tokens{f', {dollars(usd)}' if usd else ''}.")
    screen.print(printable("\n".join(lines)), soft_wrap=True)


def _spreads(members: list[Member], is_searched: bool) -> dict[str, dict[str, float | None]]:
    """An objective that needs no rows, such as length, has no test value of its own."""
    values = [each.objectives | each.test for each in members if each.test or is_searched]
    columns = {name: [each[name] for each in values if name in each] for one in values for name in one}
    return {name: {"mean": fmean(v), "deviation": stdev(v) if len(v) > 1 else None} for name, v in columns.items()}


def _cell(name: str, spread: dict[str, float] | None) -> str:
    if not spread:
        return "-"
    form = dollars if name == "cost" and spread["mean"] < 1 else lambda value: number(name, value)
    return " ± ".join(form(value) for value in spread.values() if value is not None)
