"""A key-value cache that changes in place. That of transformers is copied for each token and each finished row."""

import ctypes
import platform
from typing import Any

import torch
from torch import Tensor
from transformers import Cache, DynamicLayer

SPARE = 40
"""Tokens that can be appended before a layer is copied to a larger one."""


class RoomyLayer(DynamicLayer):
    """`keys` and `values` are the used part of `stores`."""

    stores: list[Tensor]

    def update(self, keys: Tensor, values: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
            self.stores = [keys[:, :, :0], values[:, :, :0]]
        start = self.get_seq_length()
        end = start + keys.shape[2]
        if end > self.stores[0].shape[2]:
            old, self.stores = self.stores, [s.new_empty(*s.shape[:2], end + SPARE, s.shape[3]) for s in self.stores]
            for store, known in zip(self.stores, old, strict=True):
                store[:, :, :start] = known[:, :, :start]
        for store, new in zip(self.stores, (keys, values), strict=True):
            store[:, :, start:end] = new
        return self._use(end)

    def batch_select_indices(self, rows: Tensor) -> None:
        """Keep the given rows, and copy only those that change their place."""
        if len(rows) > len(self.stores[0]):
            self.stores = [store[rows] for store in self.stores]
        else:
            moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
            for store in self.stores:
                store[moved] = store[rows[moved]]
            self.stores = [store[: len(rows)] for store in self.stores]
        self._use(self.get_seq_length())

    def _use(self, tokens: int) -> tuple[Tensor, Tensor]:
        self.keys, self.values = (store[:, :, :tokens] for store in self.stores)
        return self.keys, self.values


def roomy_cache() -> Cache:
    return Cache(layer_class_to_replicate=RoomyLayer)


def release_freed_memory() -> None:
    """glibc keeps the freed caches of earlier batches, whose sizes seldom fit again. For a large model that is GiBs."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def closing_gaps(kept: list[int]) -> list[int]:
    """The same rows, in the order that moves the fewest: the last ones fill the gaps."""
    stay, last = set(kept), iter(reversed(kept))
    return [place if place in stay else next(last) for place in range(len(kept))]
