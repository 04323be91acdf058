"""How well predicted labels match the true ones."""

import numpy as np
from numpy.typing import ArrayLike

LABEL_METRICS = ("accuracy", "f1", "precision", "recall")


def label_metrics(truth: ArrayLike, answers: ArrayLike) -> dict[str, float]:
    """The last three are macro averages over the labels that occur in `truth`."""
    from sklearn.metrics import accuracy_score, precision_recall_fscore_support

    precision, recall, f1, _ = precision_recall_fscore_support(
        truth, answers, labels=np.unique(truth), average="macro", zero_division=0
    )
    return dict(zip(LABEL_METRICS, map(float, (accuracy_score(truth, answers), f1, precision, recall)), strict=True))
