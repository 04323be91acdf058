"""Rows of unequal length laid end to end, so that only attention pays for padding."""

import torch
from torch import Tensor

from evoray.models.fast.kernels import attention, spare_rows


class Ragged:
    def __init__(self, mask: Tensor, dtype: torch.dtype, is_full: bool = False) -> None:
        """`mask` is true at the real tokens of padded rows. If it `is_full`, the host need not wait to count them."""
        self.mask = mask
        self.bias = torch.where(mask, 0, -torch.inf).to(dtype)[:, None, None]
        self._sources = (mask.flatten().cumsum(dim=0) - 1).clamp(min=0)
        self._real = self._sources if is_full else mask.flatten().nonzero()[:, 0]
        spare = 0 if is_full else spare_rows(len(self._real), dtype, mask.device)
        self._is_dense = len(self._real) == len(self._sources) and not spare
        if spare:
            # Repeating the last token once, here, saves each linear layer from padding its own input.
            self._real = torch.cat([self._real, self._real[-1:].expand(spare)])

    def joined(self, padded: Tensor) -> Tensor:
        flat = padded.flatten(0, 1)
        return flat if self._is_dense else flat.index_select(0, self._real)

    def padded(self, joined: Tensor) -> Tensor:
        """Lay the joined tokens out as rows again. The padding repeats a real token."""
        full = joined if self._is_dense else joined.index_select(0, self._sources)
        return full.unflatten(0, self.mask.shape)

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, heads: int, bias: Tensor, scale: float) -> Tensor:
        queries, keys, values = (by_head(self.padded(each), heads) for each in (queries, keys, values))
        return self.joined(side_by_side(attention(queries, keys, values, bias, scale)))


def by_head(tokens: Tensor, heads: int) -> Tensor:
    return tokens.unflatten(2, (heads, -1)).transpose(1, 2)


def side_by_side(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(2)
