"""Fitting heads, blends and thresholds. Each fit also scores its own rows out of fold, as if they were new."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from scipy.stats import binom
from sklearn.linear_model import Ridge, RidgeCV
from sklearn.model_selection import cross_val_predict
from sklearn.utils.extmath import row_norms

from evoray.search.evidence import CONFIDENCE
from evoray.systems.features import Stack, Table, chances

OUT_OF_FOLD = "out of fold"
PENALTIES = np.logspace(-2, 2, 9)
EXACT_ROWS = 4000
"""Up to this many rows, each is left out by itself, in closed form. That takes time in the cube of their number."""
FOLDS = 5
BIAS_PENALTY, WEIGHT_PENALTY = 1.0, 1e-3
ALWAYS, NEVER = 1e9, -1e9
"""The thresholds that pass on every row, and none."""
CERTIFIED_STEPS = 40


def ridge(inputs: Any, targets: Table) -> dict[str, NDArray[Any]]:
    """Ridge regression with the penalty that is best out of fold. A head for labels regresses on one-hot targets."""
    model = RidgeCV(PENALTIES, scoring="neg_mean_squared_error", store_cv_results=True)
    model.fit(inputs[:EXACT_ROWS], targets[:EXACT_ROWS])
    unseen = model.cv_results_[..., list(PENALTIES).index(model.alpha_)]
    if len(targets) > EXACT_ROWS:
        unseen = cross_val_predict(model := Ridge(model.alpha_), inputs, targets, cv=FOLDS)
        model.fit(inputs, targets)
    weights = np.ascontiguousarray(np.atleast_2d(model.coef_).T, dtype=np.float32)
    return {
        "weights": weights,
        "bias": np.atleast_1d(model.intercept_),
        OUT_OF_FOLD: unseen.reshape(targets.shape).copy(),
    }


def centroids(inputs: Any, targets: Table) -> dict[str, NDArray[Any]]:
    """Each label's score is a row's projection on the direction of that label's mean."""
    sums = np.asarray(inputs.T @ targets)
    products, lengths = inputs @ sums, np.linalg.norm(sums, axis=0) + 1e-6
    own = row_norms(inputs, squared=True)[:, None]
    unseen = (products - targets * own) / np.sqrt(np.maximum(lengths**2 - targets * (2 * products - own), 1e-6))
    return {"weights": sums / lengths, "bias": np.zeros(len(lengths)), OUT_OF_FOLD: unseen}


def label_head(inputs: Any, targets: Table) -> dict[str, NDArray[Any]]:
    """One linear head from two. Ridge regression is better with few labels, and centroids with few rows a label."""
    heads = ridge(inputs, targets), centroids(inputs, targets)
    first, second = _stack(np.stack([each[OUT_OF_FOLD] for each in heads], axis=-1), targets.argmax(axis=1))["weights"]
    return {
        part: np.ascontiguousarray(first * heads[0][part] + second * heads[1][part], np.float32) for part in heads[0]
    }


def readout_head(states: Table, targets: Table) -> dict[str, NDArray[Any]]:
    """A few huge dimensions dominate a model's state, so each is standardised. The head takes the state as it is."""
    mean, scale = states.mean(axis=0, dtype=float), (states.std(axis=0, dtype=float) + 1e-6) * states.shape[1] ** 0.5
    head = label_head((states - mean) / scale, targets)
    weights = head["weights"] / scale[:, None]
    return head | {"weights": weights, "bias": head["bias"] - mean @ weights}


def stacked(signals: Sequence[Table], truths: NDArray[np.int64]) -> tuple[Stack, Table]:
    """The logistic regression that weighs the signals, and its probabilities out of fold."""
    table, rows = np.stack(signals, axis=-1), np.arange(len(truths))
    whole, unseen = _stack(table, truths), []
    for fold in np.array_split(rows, FOLDS):
        others = np.delete(rows, fold)
        unseen.append(chances(_stack(table[others], truths[others]), [each[fold] for each in signals]))
    return whole, np.concatenate(unseen)


def _stack(table: Table, truths: NDArray[np.int64]) -> Stack:
    _, labels, count = table.shape
    targets, penalties = np.eye(labels)[truths], np.r_[np.full(count, WEIGHT_PENALTY), np.full(labels, BIAS_PENALTY)]

    def loss(values: Table) -> tuple[float, Table]:
        logits = table @ values[:count] + values[count:]
        errors = softmax(logits, axis=1) - targets
        value = logsumexp(logits, axis=1).sum() - (logits * targets).sum() + penalties @ values**2 / 2
        return value, np.r_[np.tensordot(errors, table), errors.sum(axis=0)] + penalties * values

    # Leaving a row out lowers the score of its own label. A negative weight would read the truth from that.
    bounds = [(0, None)] * count + [(None, None)] * labels
    values = minimize(loss, np.zeros(count + labels), jac=True, method="L-BFGS-B", bounds=bounds).x.round(4).tolist()
    return {"weights": values[:count], "bias": values[count:]}


def threshold_for(confidence: Table, share: float) -> float:
    """The confidence below which this share of rows lies."""
    return ALWAYS if share == 1 else NEVER if share == 0 else float(np.quantile(confidence, share))


def certified_threshold(known: Table, confidence: Table, differs: NDArray[np.bool_], agreement: float) -> float:
    """The lowest threshold that keeps the `agreement` on new rows, with 95% confidence.

    The candidates are quantiles of the `known` confidences, and the other rows test them from the strictest down. The
    tests stop at the first failure, so they need no correction for their number.
    """
    certified = ALWAYS
    for step in reversed(range(CERTIFIED_STEPS)):
        threshold = threshold_for(known, step / CERTIFIED_STEPS)
        if binom.cdf(np.sum(differs & (confidence >= threshold)), len(differs), 1 - agreement) > 1 - CONFIDENCE:
            break
        certified = threshold
    return certified
