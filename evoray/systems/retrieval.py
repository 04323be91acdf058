"""What a row's prompt is given from the training set: its nearest examples, and a shortlist of labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evoray.data.cells import RETRIEVED
from evoray.systems.features import Table


@dataclass(frozen=True)
class Index:
    features: Any
    examples: Sequence[str]
    """Each training row with its answer, as a prompt shows it."""

    def nearest(self, features: Any, count: int, own: Sequence[int | None] = ()) -> list[list[str]]:
        """The examples for each row, with the nearest last. A row never gets the one at its `own` position."""
        # Rounding keeps the order of near ties independent of how rows were batched.
        similarity = (features @ self.features.T).toarray().round(5)
        for row, place in enumerate(own):
            if place is not None:
                similarity[row, place] = -np.inf
        order = np.argsort(-similarity, axis=1, kind="stable")[:, : min(count, len(self.examples) - 1)]
        return [[self.examples[place] for place in reversed(row)] for row in order]


def likeliest(scores: Table, labels: Sequence[str], count: int) -> list[str]:
    """For each row, a line with its likeliest labels."""
    order = np.argsort(-scores, axis=1, kind="stable")[:, :count]
    return [f"Choose from: {', '.join(labels[place] for place in row)}." for row in order]


def with_retrieved(rows: Sequence[Any], examples: Sequence[Sequence[str]], shortlists: Sequence[str]) -> list[Any]:
    """Each row with one more cell, which has the text that its prompt shows before it."""
    return [
        {**row, RETRIEVED: "".join(f"{each}\n\n" for each in (*own, shortlist) if each)}
        for row, own, shortlist in zip(rows, examples, shortlists, strict=True)
    ]
