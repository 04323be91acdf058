"""Each trial's equal share of a sweep's budget and rate limits."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evoray.engine.specs import recorded_spec
from evoray.errors import InputError
from evoray.spec.common import Spec
from evoray.storage.result import Result

RATES = ("concurrency", "requests_per_minute", "tokens_per_minute")
SUMMED = ("calls", "tokens", "usd")
"""The caps on what all trials spend together."""


@dataclass(frozen=True)
class Begun:
    """A trial that has a folder, with the spec under which it last ran."""

    spec: Spec
    result: Result
    spent: Mapping[str, float | None]
    """From its journal, since the result of a trial that was killed lacks its last generation."""

    def is_settled(self, spec: Spec) -> bool:
        """Whether resuming it under `spec` would change nothing."""
        result, caps = self.result, {"budget": set(SUMMED)}
        if not result.has_ended or result.error or result.lacks_answers:
            return False
        if result.cap in SUMMED and (getattr(spec.budget, result.cap) or math.inf) > getattr(
            self.spec.budget, result.cap
        ):
            return False
        return self.spec.model_dump(exclude=caps) == spec.model_dump(exclude=caps)


def due_trials(whole: Mapping[str, Spec], begun: Mapping[str, Begun], parallel: int) -> dict[str, Spec]:
    """The trials that have something to do, each with its share of what the `whole` sweep may spend."""
    specs = {name: part_of(spec, len(whole), parallel) for name, spec in whole.items()}
    budget = next(iter(whole.values())).budget.given()
    for unit in budget.keys() & SUMMED:
        spent = dict.fromkeys(whole, 0) | {name: each.spent[unit] or 0 for name, each in begun.items()}
        level = _level(total := budget[unit], list(spent.values()))
        for name, spec in specs.items():
            if (cap := type(total)(max(spent[name], level))) <= 0:
                raise InputError(
                    f"budget.{unit}={total:g} leaves nothing: the sweep has spent {sum(spent.values()):g}."
                )
            specs[name] = recorded_spec(spec.model_dump(), {f"budget.{unit}": cap})
    return {name: spec for name, spec in specs.items() if not (name in begun and begun[name].is_settled(spec))}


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
