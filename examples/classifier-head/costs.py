"""A metric with no gradient: a missed comment about cleanliness costs five times as much as another mistake."""

import numpy as np


def saving(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Both arrays hold the labels as words. Higher is better."""
    missed = (truth == "cleanliness") & (predicted != "cleanliness")
    return (truth == predicted).mean() - 4 * missed.mean()
