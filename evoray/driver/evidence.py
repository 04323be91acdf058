"""What the result says beyond the scores: their intervals, the gain over the start, and rows that went wrong."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from evoray.data.dataset import Dataset
from evoray.runs.result import Gain, Mistake
from evoray.search.evidence import difference, interval
from evoray.search.interfaces import Score

SHOWN_CHARACTERS = 1000


def intervals_of(test: Score) -> dict[str, tuple[float, float]]:
    return {name: interval(column) for name, column in test.details.get("columns", {}).items() if len(column) > 1}


def gain_of(metrics: Sequence[str], best: Score | None, start: Score | None) -> Gain | None:
    """In the first of the metrics that has a value for each row, or else in any that has."""
    if not (best and start and intervals_of(best) and intervals_of(start)):
        return None
    ours, theirs = best.details["columns"], start.details["columns"]
    metric = next(name for name in (*metrics, *ours) if name in ours)
    paired = difference(ours[metric], theirs[metric])
    return Gain(metric=metric, within_noise=paired.low <= 0 <= paired.high, **asdict(paired))


def mistakes_of(validation: Score, sets: Mapping[str, Dataset]) -> list[Mistake]:
    """Validation rows, so that a user who acts on them leaves the test split unseen."""
    found = []
    for name, place, answer in validation.details.get("mistakes", ()):
        data = sets[name]
        row = {column: text[:SHOWN_CHARACTERS] for column, text in data.splits["validation"][place].items()}
        found.append(Mistake(truth=row.pop(data.target), inputs=row, answer=answer[:SHOWN_CHARACTERS]))
    return found
