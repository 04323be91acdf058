"""The best member of a front that is within the user's limits."""

from collections.abc import Mapping
from typing import Any

from evoray.errors import InputError, RunError
from evoray.formatting import listed
from evoray.report.terminal import console, plain_table
from evoray.report.view import View, table_of
from evoray.search.candidates import Limits
from evoray.storage.result import Member, Result


def show_within(view: View, least: Mapping[str, Any], most: Mapping[str, Any]) -> None:
    best, *others = within(view.result, least, most)
    screen, rows = console(), [(f"* {best.id}", best), *((member.id, member) for member in others)]
    screen.print(plain_table(table_of(view, rows)))
    words = f"Picked (*): {best.id}, the best of the {len(rows)} within the limits on validation."
    screen.print(f"{words} `evoray export DIR --member {best.id} --to PATH` writes it.", soft_wrap=True)


def within(result: Result, least: Mapping[str, Any], most: Mapping[str, Any]) -> list[Member]:
    """The members within the limits, best first. The limits apply to validation, since test decides nothing."""
    if not result.front:
        raise InputError(f"This run is {result.status}, and has no member yet.")
    values = {member.id: member.validation | member.objectives for member in result.front}
    for name in (*least, *most):
        if name not in values[result.best.id]:
            raise InputError(f"This run measured {listed(list(values[result.best.id]))}, but not {name!r}.")
    bounds = limits_of(least, most)
    kept = [m for m in result.front if all(low <= values[m.id][name] <= high for name, (low, high) in bounds.items())]
    if not kept:
        columns = {name: [each[name] for each in values.values()] for name in (*least, *most)}
        spans = (
            f"{name} from {min(column):.4g} to {max(column):.4g}" if len(column) > 1 else f"{name} {column[0]:.4g}"
            for name, column in columns.items()
        )
        raise InputError(f"No member is within those limits. The front has {', and '.join(spans)}.")
    return kept


def limits_of(least: Mapping[str, Any], most: Mapping[str, Any]) -> Limits:
    return {n: (_number(n, least.get(n, "-inf")), _number(n, most.get(n, "inf"))) for n in (*least, *most)}


def shortfalls(result: Result, limits: Limits) -> list[str]:
    """How the recommended member's test scores break the limits."""
    test, broken = result.best.test, []
    if limits and not test:
        raise RunError(f"The limits were not checked, since budget.{result.cap} ended the evaluation.")
    for name, (low, high) in limits.items():
        if not low <= test[name] <= high:
            broken.append(f"{name} {test[name]:.6g} is {f'below {low:g}' if test[name] < low else f'above {high:g}'}")
    return broken


def _number(name: str, limit: Any) -> float:
    try:
        return float(str(limit))
    except ValueError:
        raise InputError(f"{name}: expected a number, as in {name}=50 or {name}=1e-4.") from None
