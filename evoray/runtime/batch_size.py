"""How many tokens go into a batch. A process that runs out of GPU memory halves that from then on."""

import gc
from collections.abc import Callable
from typing import TypeVar

from evoray.errors import RunError

T = TypeVar("T")
BATCH_TOKENS = {"cpu": 1536, "cuda": 8192}
"""Padded tokens in one forward pass. On a CPU, larger batches fall out of its caches and run slower."""
MOST_HALVINGS = 8
_halvings = 0


def allowed(tokens: int) -> int:
    return max(1, tokens >> _halvings)


def batch_tokens(device: str) -> int:
    return allowed(BATCH_TOKENS[device])


def within_memory(work: Callable[[], T]) -> T:
    global _halvings
    while True:
        try:
            return work()
        except RuntimeError as error:
            # By name, since an actor for the user's own code need not import torch.
            if type(error).__name__ != "OutOfMemoryError":
                raise
        if _halvings == MOST_HALVINGS:
            raise RunError(
                "An actor is out of GPU memory, even with one row a batch. Lower `actors`, which gives each a larger "
                "share, or the `server.memory` of a served model."
            )
        _halvings += 1
        gc.collect()
