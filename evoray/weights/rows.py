"""A split as tokens, ready to be cut into batches."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerBase

from evoray.data.dataset import SPLITS, Dataset
from evoray.models.tokens import batches

Index = NDArray[np.intp]
Part = tuple[str, str]
"""A data set's name and one of its splits."""


@dataclass(frozen=True)
class Rows:
    inputs: Mapping[str, NDArray[np.int32]]
    """The model's arguments, padded on the right to the longest row."""
    lengths: NDArray[np.int64]
    targets: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.targets)

    def batches(self, tokens: int, among: Index | None = None) -> list[Index]:
        """Group rows of like length into batches of at most so many tokens."""
        among = np.arange(len(self)) if among is None else among
        return [among[batch] for batch in batches(self.lengths[among].tolist(), tokens)]


Parts = Mapping[Part, Rows]


def shuffled(rows: int, size: int, rng: Generator, whole: bool = False) -> Iterator[Index]:
    """Batches of so many rows without end, in a new order for each pass. With `whole`, all are of one size."""
    while True:
        batches = np.split(rng.permutation(rows), range(size, rows, size))
        yield from (batch for batch in batches if not whole or len(batch) == len(batches[0]))


def encode(sets: Mapping[str, Dataset], tokenizer: PreTrainedTokenizerBase, labels: Sequence[str]) -> dict[Part, Rows]:
    """As the exported model will read them: `[SEP]` is a token, and rows beyond `model_max_length` lose their end."""
    numbers = {label.casefold(): number for number, label in enumerate(labels)}
    encoded = {}
    for name, data in sets.items():
        for split in SPLITS:
            texts = ([row[column] for row in data.splits[split]] for column in data.inputs)
            tokens = tokenizer(*texts, padding=True, truncation=True, return_tensors="np", return_attention_mask=True)
            encoded[name, split] = Rows(
                {key: values.astype(np.int32) for key, values in tokens.items()},
                tokens["attention_mask"].sum(axis=1),
                np.array([numbers[row[data.target].casefold()] for row in data.splits[split]]),
            )
    return encoded


def shortened(rows: Mapping[Part, Rows], tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """A note if rows lost their end."""
    limit, lengths = tokenizer.model_max_length, np.concatenate([each.lengths for each in rows.values()])
    count = (lengths >= limit).sum()
    return [f"{count} of {len(lengths)} rows are read up to their token {limit}: see model.max_length"] if count else []
