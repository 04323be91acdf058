"""What the result says beyond the scores: their intervals, the gain over the start, and rows that went wrong."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import numpy as np

from evoray.data.dataset import Dataset
from evoray.search.evidence import interval, lead
from evoray.search.interfaces import Score
from evoray.search.recommendation import Recommendation
from evoray.storage.result import Confirmation, Gain, Mistake

SHOWN_CHARACTERS = 1000


def intervals_of(test: Score) -> dict[str, tuple[float, float]]:
    answered = {name: np.delete(each, list(test.unanswered)) for name, each in test.details.get("columns", {}).items()}
    return {name: interval(column) for name, column in answered.items() if len(column) > 1}


def gain_of(metrics: Sequence[str | None], best: Score | None, start: Score | None) -> Gain | None:
    """The paired gain on test, in the first of `metrics` that has a value for each row, or else in any that has."""
    if not (best and start and intervals_of(best) and intervals_of(start)):
        return None
    columns = best.details["columns"]
    metric = next(name for name in (*metrics, *columns) if name and name in columns)
    if not (gap := lead(best, start, metric)):
        return None
    bounds = {"mean": gap.mean, "low": gap.low, "high": gap.high}
    return Gain(metric=metric, within_noise=gap.low <= 0 <= gap.high, unanswered=gap.unanswered or None, **bounds)


def confirmation_of(recommendation: Recommendation | None, metric: str) -> list[Confirmation] | None:
    if recommendation is None:
        return None
    checks = []
    for each in recommendation.challenges:
        rest: Any = {"metric": metric, "tolerance": each.margin}
        rest |= asdict(each.lead) if each.lead else {}
        checks.append(Confirmation(member=each.member, rival=each.rival, passed=each.passed, **rest))
    return checks


def commonest_label(sets: Mapping[str, Dataset]) -> tuple[str, float] | None:
    """The label that does best on test if it is always given, and its accuracy. Several sets weigh the same."""
    if not sets or not all(data.labels for data in sets.values()):
        return None
    counts = [Counter(row[data.target] for row in data.splits["test"]) for data in sets.values()]
    shares = {label: fmean(each[label] / each.total() for each in counts) for label in counts[0]}
    return max(shares.items(), key=lambda pair: pair[1])


def mistakes_of(validation: Score, sets: Mapping[str, Dataset]) -> list[Mistake]:
    """Validation rows, so that a user who acts on them leaves the test split unseen."""
    found = []
    for name, place, answer in validation.details.get("mistakes", ()):
        data = sets[name]
        row = {column: text[:SHOWN_CHARACTERS] for column, text in data.splits["validation"][place].items()}
        found.append(Mistake(truth=row.pop(data.target), inputs=row, answer=answer[:SHOWN_CHARACTERS]))
    return found
