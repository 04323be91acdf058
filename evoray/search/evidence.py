"""How sure a mean over rows is, and a difference between two candidates on the same rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtri, stdtrit

from evoray.search.candidates import Score

CONFIDENCE = 0.95
"""The confidence of all intervals, except those of a later look at the confirmation rows."""
MISTAKES = 20


@dataclass(frozen=True)
class Difference:
    mean: float
    low: float
    high: float
    rows: int = 0
    unanswered: int = 0
    """The rows that lack an answer on either side. The bounds hold whatever those answers would be."""
    confidence: float = CONFIDENCE


def confidence_at(look: int) -> float:
    """The confidence that a challenger needs at this look at the same rows, counted from 1.

    A challenger with no true lead passes look k with a chance of 5% / (k (k + 1)), and those chances sum to 5%.
    """
    return round(1 - 2 * (1 - CONFIDENCE) / (look * (look + 1)), 12)


def interval(values: ArrayLike) -> tuple[float, float]:
    """Wilson's for rows that are right or wrong, and else Student's."""
    rows = np.asarray(values, dtype=float)
    if not _right_or_wrong(rows):
        return _student(rows)
    z = _normal_quantile(CONFIDENCE)
    centre = (rows.sum() + z**2 / 2) / (len(rows) + z**2)
    half = z * np.sqrt(len(rows) * rows.var() + z**2 / 4) / (len(rows) + z**2)
    return float(max(0, centre - half)), float(min(1, centre + half))


def difference(
    first: ArrayLike, second: ArrayLike, confidence: float = CONFIDENCE, is_win_rate: bool = False
) -> Difference:
    """The mean of the first less the second, paired by row, with its interval."""
    one, other = np.asarray(first, dtype=float), np.asarray(second, dtype=float)
    gaps = one - other
    if is_win_rate or not (_right_or_wrong(one) and _right_or_wrong(other)):
        # One more win and one more loss, so that a few rows that all agree prove little.
        rows = np.append(gaps, [-0.5, 0.5]) if is_win_rate else gaps
        return Difference(float(gaps.mean()), *_student(rows, confidence), len(gaps), 0, confidence)
    # Agresti and Min (2005): half a row more in each of the four cells, so that a few disagreements prove little.
    count = len(gaps) + 2
    centre = gaps.sum() / count
    half = _normal_quantile(confidence) * np.sqrt((np.abs(gaps).sum() + 1) / count - centre**2) / np.sqrt(count)
    return Difference(float(gaps.mean()), float(centre - half), float(centre + half), len(gaps), 0, confidence)


def lead(
    first: Score, second: Score, metric: str, skipped: Collection[int] = (), confidence: float = CONFIDENCE
) -> Difference | None:
    """First less second on the rows that are not `skipped`, or None where fewer than two are answered for both.

    The mean is that of the rows which both have an answer for. For the lower bound, each missing answer of the first
    counts as the worst possible and each of the second as the best, and for the upper bound the other way round.
    """
    values = np.array([score.details["columns"][metric] for score in (first, second)], dtype=float)
    places = np.arange(values.shape[1])
    missing = np.array([np.isin(places, score.unanswered) for score in (first, second)])
    kept = ~np.isin(places, list(skipped))
    values, missing = values[:, kept], missing[:, kept]
    if (both := ~missing.any(axis=0)).sum() < 2:
        return None
    least, most = min(0, values[~missing].min()), max(1, values[~missing].max())
    filled = (np.where(missing, [[a], [b]], values) for a, b in product((least, most), repeat=2))
    is_win_rate = metric in first.details.get("win_rates", ())
    extremes = [difference(ours, theirs, confidence, is_win_rate) for ours, theirs in filled]
    low, high = min(each.low for each in extremes), max(each.high for each in extremes)
    mean = float(np.subtract(*values[:, both]).mean())
    return Difference(mean, low, high, values.shape[1], int((~both).sum()), confidence)


def pooled(scores: Sequence[Score], metric: str) -> Score:
    """The rows of several scores in one, as far as `lead` reads it."""
    column, unanswered = list[float](), list[int]()
    for score in scores:
        unanswered += [len(column) + place for place in score.unanswered]
        column += list(score.details["columns"][metric])
    win_rates = [name for score in scores for name in score.details.get("win_rates", ())]
    return Score(details={"columns": {metric: column}, "win_rates": win_rates}, unanswered=unanswered)


def of_strata(strata: Sequence[NDArray[np.float64]]) -> NDArray[np.float64]:
    """One value for each row, whose mean is that of the strata's means, and whose spread gives its standard error."""
    if len(strata) == 1:
        return strata[0]
    mean, size = np.mean([each.mean() for each in strata]), np.mean([len(each) for each in strata])
    return mean + np.concatenate([(each - each.mean()) * size / len(each) for each in strata])


def worst(marks: ArrayLike) -> list[int]:
    """The places of a few rows that fall short of 1 or of the best row, the worst first."""
    rows = np.asarray(marks, dtype=float)
    return [place for place in rows.argsort(kind="stable")[:MISTAKES].tolist() if rows[place] < max(1, rows.max())]


def _normal_quantile(confidence: float) -> float:
    return round(float(ndtri((1 + confidence) / 2)), 6)


def _student(rows: NDArray[np.float64], confidence: float = CONFIDENCE) -> tuple[float, float]:
    half = stdtrit(len(rows) - 1, (1 + confidence) / 2) * rows.std(ddof=1) / np.sqrt(len(rows))
    return float(rows.mean() - half), float(rows.mean() + half)


def _right_or_wrong(rows: NDArray[np.float64]) -> bool:
    return bool(np.isin(rows, (0, 1)).all())
