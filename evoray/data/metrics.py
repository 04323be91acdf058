"""How well predicted labels match the true ones."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

LABEL_METRICS = ("accuracy", "f1", "precision", "recall")


def label_metrics(truth: ArrayLike, answers: ArrayLike) -> dict[str, float]:
    """The last three are macro averages over the labels that occur in `truth`."""
    from sklearn.metrics import accuracy_score, precision_recall_fscore_support

    precision, recall, f1, _ = precision_recall_fscore_support(
        truth, answers, labels=np.unique(truth), average="macro", zero_division=0
    )
    return dict(zip(LABEL_METRICS, map(float, (accuracy_score(truth, answers), f1, precision, recall)), strict=True))


def label_columns(truth: NDArray[Any], answers: NDArray[Any]) -> dict[str, NDArray[np.float64]]:
    """For each metric a value for each row, whose mean is the metric and whose spread gives its standard error.

    A macro average is no mean over rows. So each row gets it, plus how much leaving the row out would lose (jackknife).
    """
    true, given = (labels[:, None] == np.unique(truth) for labels in (truth, answers))
    # Row 0 counts all rows, and each further one leaves one out.
    hits, trues, givens = (each.sum(axis=0) - np.pad(each, ((1, 0), (0, 0))) for each in (true & given, true, given))
    shares = (2 * hits / np.maximum(trues + givens, 1), hits / np.maximum(givens, 1), hits / np.maximum(trues, 1))
    means = (share.mean(axis=1) for share in shares)
    return {"accuracy": (truth == answers).astype(float)} | {
        name: mean[0] + (len(truth) - 1) * (mean[1:].mean() - mean[1:])
        for name, mean in zip(LABEL_METRICS[1:], means, strict=True)
    }
