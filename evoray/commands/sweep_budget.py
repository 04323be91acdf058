"""Each trial's part of a sweep's budget and rates. What finished trials leave goes to those that a cap has stopped."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evoray.engine.specs import recorded_spec
from evoray.errors import InputError
from evoray.spec.common import Spec
from evoray.storage.result import Result

RATES = ("concurrency", "requests_per_minute", "tokens_per_minute")
PASSED_ON = ("calls", "tokens", "usd")
WORTH_RESUMING = 1.1
"""A stopped trial goes on only if what others have left makes its cap so many times as high."""


@dataclass(frozen=True)
class Begun:
    """A trial that has a folder, with the spec under which it last ran."""

    spec: Spec
    result: Result
    spent: Mapping[str, float | None]
    """From its journal, since the result of a trial that was killed lacks its last generation."""

    def is_settled(self, spec: Spec) -> bool:
        """Whether it has ended well under this `spec`, caps that are passed on aside."""
        caps = {"budget": set(PASSED_ON)}
        is_whole = self.result.has_ended and not (self.result.error or self.result.lacks_answers)
        return is_whole and self.spec.model_dump(exclude=caps) == spec.model_dump(exclude=caps)


def due_trials(whole: Mapping[str, Spec], begun: Mapping[str, Begun], parallel: int) -> dict[str, Spec]:
    """The trials that have something to do, each with its part of what the `whole` sweep may spend."""
    specs = {name: part_of(spec, len(whole), parallel) for name, spec in whole.items()}
    settled = {name for name, each in begun.items() if each.is_settled(specs[name])}
    due, finished = set(whole) - settled, {name for name in settled if not begun[name].result.cap}
    totals = {unit: cap for unit, cap in next(iter(whole.values())).budget.given().items() if unit in PASSED_ON}
    due |= {name for name in settled if begun[name].result.cap in set(PASSED_ON) - set(totals)}
    for unit, total in totals.items():
        spent = dict.fromkeys(whole, 0) | {name: each.spent[unit] or 0 for name, each in begun.items()}
        others = [name for name in whole if name not in finished]
        level = _level(total - sum(spent[name] for name in finished), [spent[name] for name in others])
        for name in others:
            equal = getattr(specs[name].budget, unit)
            had = getattr(begun[name].spec.budget, unit) if name in begun else 0
            is_short = had and (begun[name].result.cap in PASSED_ON or had > equal)
            cap = type(equal)(max(spent[name], level if is_short else min(level, equal)))
            if cap <= 0:
                raise InputError(
                    f"budget.{unit}={total:g} leaves nothing: the sweep has spent {sum(spent.values()):g}."
                )
            specs[name] = recorded_spec(specs[name].model_dump(), {f"budget.{unit}": cap})
            if had and begun[name].result.cap == unit and cap > had and (had < equal or cap >= WORTH_RESUMING * had):
                due.add(name)
    return {name: spec for name, spec in specs.items() if name in due}


def _level(total: float, spent: Sequence[float]) -> float:
    """The highest equal cap that keeps trials within `total`, where some may have spent more than that already."""
    rest = sorted(spent)
    while len(rest) > 1 and rest[-1] > total / len(rest):
        total -= rest.pop()
    return total / max(len(rest), 1)


def part_of(spec: Spec, trials: int, parallel: int) -> Spec:
    return recorded_spec(spec.model_dump(), parts_of(spec, trials, parallel))


def parts_of(spec: Spec, trials: int, parallel: int) -> dict[str, float]:
    """Equal parts keep the trials comparable, and each cap hard. Those that run at once share the rates."""
    parts = {}
    for key, value in shared_by(spec).items():
        ways = parallel if key.endswith(RATES) else math.ceil(trials / parallel) if key == "budget.minutes" else trials
        parts[key] = max(1, value // ways) if isinstance(value, int) else value / ways
    return parts


def shared_by(spec: Spec) -> dict[str, float]:
    remote = {role: model for role, model in spec.roles().items() if not model.embedded}
    rates = {f"{role}.{key}": getattr(model, key) for role, model in remote.items() for key in RATES}
    caps = {f"budget.{unit}": cap for unit, cap in spec.budget.given().items()}
    return {key: value for key, value in (rates | caps).items() if value}
