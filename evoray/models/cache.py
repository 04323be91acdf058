"""A key-value cache that changes in place. transformers' own is copied for each token and each finished row."""

import ctypes
import platform
from collections.abc import Sequence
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

    def copy_rows(self, places: Tensor, sources: Tensor, size: int) -> None:
        """Resize to `size` rows, with the old rows `sources` in these `places`. The others stay where they are."""
        if size > len(self.stores[0]):
            self.stores = [store[sources] for store in self.stores]
        else:
            for store in self.stores:
                store[places] = store[sources]
            self.stores = [store[:size] for store in self.stores]
        self._use(self.get_seq_length())

    def _use(self, tokens: int) -> tuple[Tensor, Tensor]:
        self.keys, self.values = (store[:, :, :tokens] for store in self.stores)
        return self.keys, self.values


class RoomyCache(Cache):
    layers: list[Any]

    def __init__(self) -> None:
        super().__init__(layer_class_to_replicate=RoomyLayer)

    def keep(self, rows: Sequence[int]) -> None:
        """Keep the given rows. Unless there are more than before, only the rows that move are copied."""
        first = self.layers[0].keys
        moved = [place for place, row in enumerate(rows) if row != place or len(rows) > len(first)]
        places, sources = (indices(each, first.device) for each in (moved, [rows[place] for place in moved]))
        for layer in self.layers:
            layer.copy_rows(places, sources, len(rows))


def indices(rows: Sequence[int], device: torch.device) -> Tensor:
    """Row indices as a tensor on a device. The host does not wait for the device to catch up."""
    return torch.tensor(rows, dtype=torch.long).to(device, non_blocking=True)


def release_freed_memory() -> None:
    """glibc keeps the freed caches of earlier batches, whose sizes seldom fit again. For a large model that is GiBs."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def closing_gaps(kept: list[int]) -> list[int]:
    """The same rows, in the order that moves the fewest: the last ones fill the gaps."""
    stay, last = set(kept), iter(reversed(kept))
    return [place if place in stay else next(last) for place in range(len(kept))]
