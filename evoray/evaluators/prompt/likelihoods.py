"""Label scoring: a log-probability for each label, and the offsets that take a model's bias out of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations, takewhile

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import logsumexp, softmax

from evoray.backends.chat import Reply
from evoray.data.dataset import Dataset

Table = NDArray[np.float64]
"""A row of log-probabilities for each row of data, in the order of the labels."""

FLOOR = -30.0
"""No label of an endpoint counts as less likely than this. OpenAI writes -9999 for a token beyond its reckoning."""
SHARED_START = 3
"""Two words that begin with so many equal letters are likely to begin with the same token."""
CALIBRATION_ROWS = 32
PENALTY = 0.02
"""The weight of half an offset's square, which keeps it finite where the model is sure of every row."""
SHARPNESS = 2
NO_LOGPROBS = "the endpoint gives no logprobs, which scoring=labels and calibrate=true need"


def likeliest(reply: Reply, bias: Mapping[str, float] | None = None) -> Reply:
    """The reply whose text is the label with the highest log-probability, once its offset is added."""
    scores = {label: value + (bias[label] if bias else 0) for label, value in reply.logprobs.items()}
    return replace(reply, text=max(scores, key=scores.__getitem__), cut_off=False) if scores else reply


def by_label(reply: Reply, words: Mapping[str, str]) -> Reply:
    """An endpoint's reply with its labels' log-probabilities: the sum over the first tokens that begin a label's word.

    A label without such a token gets the lowest that is listed. A reply with no label among them stays as written.
    """
    if reply.failure or not reply.logprobs:
        return reply if reply.failure else replace(reply, failure=NO_LOGPROBS)
    found = defaultdict[str, list[float]](list)
    for token, value in reply.logprobs.items():
        for label, word in words.items():
            if token.strip() and word.casefold().startswith(token.strip().casefold()):
                found[label].append(value)
    lowest = [min(reply.logprobs.values())]
    logprobs = {label: max(FLOOR, float(logsumexp(found.get(label, lowest)))) for label in words if found}
    return likeliest(replace(reply, logprobs=logprobs))


def begin_alike(words: Sequence[str]) -> tuple[str, str] | None:
    """Two words that a first token may not tell apart, if there are any."""
    return next((pair for pair in combinations(words, 2) if _begin_alike(*map(str.casefold, pair))), None)


def _begin_alike(first: str, second: str) -> bool:
    """Only Latin letters are likely to share a token with the next one. In P1 and P2, the P stands alone."""
    shared = len(list(takewhile(bool, map(str.__eq__, first, second))))
    forks = (re.fullmatch(rf"[a-z]{{{shared + 1}}}", word[: shared + 1]) for word in (first, second))
    return shared >= SHARED_START or bool(shared and not all(forks))


def calibration_rows(data: Dataset) -> list[int]:
    """The places of the `lessons` rows that offsets are fitted on: the labels in their shares, and one row at least."""
    truths = [row[data.target] for row in data.splits["lessons"]]
    size, counts, taken = max(CALIBRATION_ROWS, len(data.labels)), Counter(truths), Counter[str]()
    places = []
    for place, truth in enumerate(truths):
        taken[truth] += 1
        if taken[truth] <= max(1, round(size * counts[truth] / len(truths))):
            places.append(place)
    return places


def offsets(table: Table, truths: ArrayLike, shares: ArrayLike) -> NDArray[np.float64]:
    """The offsets that make the true labels likeliest, where rows are weighed to have the labels in their `shares`.

    With them, the model gives each label its share of the probability.
    """
    from scipy.optimize import minimize

    truths, shares = np.asarray(truths), np.asarray(shares)
    weights = shares[truths] / np.bincount(truths)[truths]
    weights *= len(truths) / weights.sum()

    def loss(bias: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        value = weights @ logsumexp(table + bias, axis=1) - len(truths) * shares @ bias + PENALTY * bias @ bias / 2
        return value, weights @ softmax(table + bias, axis=1) - len(truths) * shares + PENALTY * bias

    return minimize(loss, np.zeros(len(shares)), jac=True, method="L-BFGS-B").x


def soft_answers(table: Table, truths: ArrayLike, shares: ArrayLike | None = None) -> Table:
    """A chance for each label, so that a narrow answer counts as partly right. With `shares`, offsets are fitted first.

    The unit is the deviation from row to row, so a prompt gains nothing by making the model surer of all its answers.
    """
    table = table - table.mean(axis=1, keepdims=True)
    table = table if shares is None else table + offsets(table, truths, shares)
    return softmax(SHARPNESS * table / np.sqrt(table.var(axis=0).mean() + 1e-9), axis=1)


def label_shares(data: Dataset) -> NDArray[np.float64]:
    """Each label's share of the train rows. One that has none counts as half a row."""
    counts = Counter(row[data.target] for row in data.splits["train"])
    sizes = np.array([counts[label] or 0.5 for label in data.labels])
    return sizes / sizes.sum()
