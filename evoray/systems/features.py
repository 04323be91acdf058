"""What the local stages read from a row, and the linear heads that score it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import softmax
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize

Tensors = Mapping[str, NDArray[Any]]
Table = NDArray[np.floating[Any]]
"""A row of numbers for each row of data."""
Stack = Mapping[str, Sequence[float]]
"""The `weights` of several signals, and a `bias` for each label."""

TERMS = {
    "words": HashingVectorizer(token_pattern=r"\w+", ngram_range=(1, 2), alternate_sign=False, norm=None),
    "letters": HashingVectorizer(analyzer="char_wb", ngram_range=(2, 4), alternate_sign=False, norm=None),
}
"""Hashing needs no vocabulary. Runs of letters cover typos, inflection, and scripts without spaces."""
MOST_TERMS = 20_000
"""Only this many of the commonest terms of each kind are kept."""
ENDING = 40
"""The characters at the end of a reply, where its final answer usually is."""


def terms_of(texts: Sequence[str]) -> dict[str, NDArray[Any]]:
    """The hashed terms that occur in these texts, with their inverse document frequencies."""
    terms: dict[str, NDArray[Any]] = {}
    for kind, vectorizer in TERMS.items():
        # Column 0 is always kept, since texts may have no term at all.
        columns, counts = np.unique(np.r_[0, vectorizer.transform(texts).indices], return_counts=True)
        kept = np.sort(np.argsort(-counts, kind="stable")[:MOST_TERMS])
        terms |= {kind: columns[kept], f"{kind} idf": 1 + np.log((1 + len(texts)) / (1 + counts[kept]))}
    return terms


def features(terms: Tensors, texts: Sequence[str], dense: Table | None = None) -> sparse.csr_matrix:
    """TF-IDF of the `terms` as one unit vector, followed by any `dense` features."""
    blocks = []
    for kind, vectorizer in TERMS.items():
        counts = vectorizer.transform(texts)[:, terms[kind]]
        counts.data = 1 + np.log(counts.data)
        blocks.append(normalize(counts.multiply(terms[f"{kind} idf"])) / len(TERMS) ** 0.5)
    return sparse.hstack(blocks if dense is None else [*blocks, dense], format="csr")


def reply_features(terms: Tensors | None, rows: Sequence[str], replies: Sequence[str]) -> tuple[Tensors, Any]:
    """What a router reads: a reply and its ending with their digits masked, and how it compares with its row.

    Without `terms`, they are taken from these replies.
    """
    shapes = [re.sub(r"\d", "0", reply) for reply in replies]
    terms = terms or terms_of(shapes)
    whole = features(terms, shapes, np.array(list(map(_compared, rows, replies))))
    return terms, sparse.hstack([whole, features(terms, [each[-ENDING:] for each in shapes])], format="csr")


def _compared(row: str, reply: str) -> list[float]:
    """Both lengths, and the share of the row's words that the reply takes up."""
    asked, said = (set(re.findall(r"\w+", text.lower())) for text in (row, reply))
    return [np.log1p(len(row)), np.log1p(len(reply)), len(asked & said) / max(1, len(asked))]


def scores(head: Tensors, inputs: Any) -> Table:
    return inputs @ head["weights"] + head["bias"]


def one_hot(answers: Sequence[str], labels: Sequence[str]) -> Table:
    """An answer that is not a label gets only zeros."""
    return np.equal.outer(np.array(answers, dtype=object), np.array(labels, dtype=object)).astype(float)


def chances(stack: Stack, signals: Sequence[Table]) -> Table:
    """Each label's probability, from a weighted sum of signals that each score all labels."""
    return softmax(np.stack(signals, axis=-1) @ stack["weights"] + stack["bias"], axis=1)
