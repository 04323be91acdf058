"""The rows of a run, as every later step sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

SPLITS = ("train", "validation", "test")

Row = Mapping[str, str]


@dataclass(frozen=True)
class Dataset:
    inputs: Sequence[str]
    target: str
    labels: Sequence[str]
    """Sorted, and empty where the target is free text."""
    splits: Mapping[str, Sequence[Row]]
    notes: Sequence[str] = ()
    """What was skipped, cut or assumed while reading."""
    rows_read: int = 0
