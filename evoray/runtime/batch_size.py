"""How many tokens go into a batch. A process that runs out of GPU memory halves that, and later raises it again."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from evoray.errors import RunError

T = TypeVar("T")
BATCH_TOKENS = {"cpu": 1536, "cuda": 8192}
"""Padded tokens in one forward pass. On a CPU, larger batches fall out of its caches and run slower."""
MOST_HALVINGS = 8


@dataclass
class Shortage:
    halvings: int = 0
    successes: int = 0
    """The calls that have succeeded since the size last changed."""
    patience: int = 8
    """The size doubles after this many. Each shortage doubles this number, so a lasting one wastes few calls."""


_shortage = Shortage()


def allowed(tokens: int) -> int:
    return max(1, tokens >> _shortage.halvings)


def batch_tokens(device: str) -> int:
    return allowed(BATCH_TOKENS[device])


def within_memory(work: Callable[[], T]) -> T:
    if _shortage.halvings and _shortage.successes >= _shortage.patience:
        _shortage.halvings, _shortage.successes = _shortage.halvings - 1, 0
    _shortage.successes += 1
    while True:
        try:
            return work()
        except RuntimeError as error:
            # By name, since an actor for the user's own code need not import torch.
            if type(error).__name__ != "OutOfMemoryError":
                raise
        if _shortage.halvings == MOST_HALVINGS:
            raise RunError(
                "An actor is out of GPU memory, even with one row per batch. Lower `actors`, which gives each a larger "
                "share, or the `server.memory` of a served model."
            )
        _shortage.patience *= 2 if _shortage.successes else 1
        _shortage.halvings, _shortage.successes = _shortage.halvings + 1, 0
        gc.collect()
