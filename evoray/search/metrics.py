"""How well predicted labels, sets and ratings match the true ones."""

from collections.abc import Sequence, Set
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

LABEL_METRICS = ("accuracy", "f1", "precision", "recall")


def label_metrics(truth: ArrayLike, answers: ArrayLike) -> dict[str, float]:
    """Accuracy, and F1, precision and recall as macro averages over the labels that occur in `truth`."""
    from sklearn.metrics import accuracy_score, precision_recall_fscore_support

    precision, recall, f1, _ = precision_recall_fscore_support(
        truth, answers, labels=np.unique(truth), average="macro", zero_division=0
    )
    return dict(zip(LABEL_METRICS, map(float, (accuracy_score(truth, answers), f1, precision, recall)), strict=True))


def expected_metrics(truth: ArrayLike, chances: NDArray[np.float64]) -> dict[str, float]:
    """The same metrics, where each row gives each label with a chance. `truth` has the numbers of their columns."""
    true = np.eye(chances.shape[1])[np.asarray(truth)]
    hits, trues, givens = (each.sum(axis=0)[true.any(axis=0)] for each in (true * chances, true, chances))
    shares = (hits.sum() / len(true), 2 * hits / (trues + givens), hits / np.maximum(givens, 1e-9), hits / trues)
    return {name: float(np.mean(share)) for name, share in zip(LABEL_METRICS, shares, strict=True)}


def set_metrics(said: Set[Any] | None, true: Set[Any]) -> dict[str, float]:
    """The F1, precision and recall of one answer that is a set. None stands for a reply that gave none."""
    shared, count = len(true & (said or set())), len(said or ())
    shares = {"f1": (2 * shared, count + len(true)), "precision": (shared, count), "recall": (shared, len(true))}
    return {name: 1.0 if said == true else part / (whole or 1) for name, (part, whole) in shares.items()}


def closeness(said: Fraction | None, true: Fraction | int, scale: Sequence[float]) -> dict[str, float]:
    """For a rating, 1 less its error as a share of the scale. A reply without a number gets 0."""
    if not scale:
        return {}
    width = Fraction(scale[1] - scale[0])
    return {"closeness": 0.0 if said is None else 1 - float(min(abs(said - true), width) / width)}


def label_columns(truth: NDArray[Any], answers: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
    """For each metric a value for each row, whose mean is the metric and whose spread gives its standard error.

    A macro average is not a mean over rows, so each row gets its jackknife pseudo-value, centred on that average.
    """
    true, given = (labels[:, None] == np.unique(truth) for labels in (truth, answers))
    # Index 0 holds each label's count over all rows, and index i holds it without the i-th row.
    hits, trues, givens = (each.sum(axis=0) - np.pad(each, ((1, 0), (0, 0))) for each in (true & given, true, given))
    shares = (2 * hits / np.maximum(trues + givens, 1), hits / np.maximum(givens, 1), hits / np.maximum(trues, 1))
    means = (share.mean(axis=1) for share in shares)
    return {"accuracy": (truth == answers).astype(float)} | {
        name: mean[0] + (len(truth) - 1) * (mean[1:].mean() - mean[1:])
        for name, mean in zip(LABEL_METRICS[1:], means, strict=True)
    }
