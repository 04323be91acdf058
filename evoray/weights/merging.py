"""From a merge's few numbers and its founders to weights, one layer at a time, and within it a few rows at a time."""

import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator, default_rng
from numpy.typing import NDArray
from torch import Tensor

from evoray.models import hub
from evoray.models.adapters import DOWN, UP
from evoray.weights.genome import Layer, view
from evoray.weights.problem import Merge

Array = NDArray[np.float32]
Changes = Callable[[slice], list[Tensor]]
"""Each founder's change to some rows of a tensor."""
ATTENTION = re.compile("attention|attn", re.IGNORECASE)
"""The tensors of attention have such a name."""
SAMPLE = 20_011
"""About how many entries of a tensor decide what counts as a large change."""
BLOCK = 2**22
"""How many entries of all founders together are merged at once."""
COPIES = 8
"""The most arrays of a block's size that exist at once."""


@dataclass(frozen=True)
class Merged:
    """Iterating over it computes the layers on this process's device."""

    merge: Merge
    founders: Sequence[Iterable[Layer]]
    layers: int
    origin: Iterable[Layer] = ()
    """The tensors that the founders were fine-tuned from. Adapters are changes already, and have none."""
    rank: int = 0
    """For adapters, the sum of their ranks."""

    def __iter__(self) -> Iterator[dict[str, Tensor]]:
        origins = iter(self.origin)
        for place, layers in enumerate(zip(*self.founders, strict=True)):
            depth = place / self.layers
            yield self._adapter(layers, depth) if self.rank else self._whole(next(origins), layers, depth)

    def _whole(self, origin: Layer, layers: Sequence[Layer], depth: float) -> dict[str, Tensor]:
        return {name: self._tensor(name, origin[name], [each[name] for each in layers], depth) for name in origin}

    def _tensor(self, name: str, start: Array, founders: Sequence[Array], depth: float) -> Tensor:
        def changes(rows: slice) -> list[Tensor]:
            before = _on_device(start[rows])
            return [_on_device(each[rows]) - before for each in founders]

        shape, start, founders = start.shape, np.atleast_1d(start), list(map(np.atleast_1d, founders))
        places, merged = _sampled(start.size), view(start).to(hub.device(), copy=True)
        samples = [_on_device(each.take(places) - start.take(places)) for each in founders]
        for rows, change in self._blocks(name, start.shape, changes, samples, depth):
            merged[rows] += change
        return merged.view(shape)

    def _adapter(self, layers: Sequence[Layer], depth: float) -> dict[str, Tensor]:
        merged = {}
        for module in sorted({name.rpartition(".")[0] for layer in layers for name in layer}):
            merged[f"{module}.{UP}"], merged[f"{module}.{DOWN}"] = self._factors(module, layers, depth)
        return merged

    def _factors(self, module: str, layers: Sequence[Layer], depth: float) -> tuple[Tensor, Tensor]:
        """A plain sum fits into the rank exactly. A sparse one is projected onto the founders' outputs."""
        names = f"{module}.{UP}", f"{module}.{DOWN}"
        height, width = next((len(each[names[0]]), each[names[1]].shape[1]) for each in layers if names[0] in each)
        nothing = dict(zip(names, (np.zeros((height, 0), "f"), np.zeros((0, width), "f")), strict=True))
        pairs = [[_on_device(each.get(name, nothing[name])) for name in names] for each in layers]

        def changes(rows: slice) -> list[Tensor]:
            return [up[rows] @ down for up, down in pairs]

        outputs, inputs = np.divmod(_sampled(height * width), width)
        samples = [(up[outputs] * down.T[inputs]).sum(dim=1) for up, down in pairs]
        reach = torch.linalg.qr(torch.cat([up for up, _ in pairs], dim=1)).Q
        reach = torch.nn.functional.pad(reach, (0, self.rank - reach.shape[1]))
        projected = reach.new_zeros(self.rank, width)
        for rows, change in self._blocks(module, (height, width), changes, samples, depth):
            projected.addmm_(reach[rows].T, change)
        return reach, projected

    def _blocks(
        self, name: str, shape: Sequence[int], changes: Changes, samples: Sequence[Tensor], depth: float
    ) -> Iterator[tuple[slice, Tensor]]:
        """The merged change to each block of a tensor's rows. `depth` runs from 0 to 1."""
        merge, groups = self.merge, len(self.merge.weights[0]) // 2
        weights = [each[2 * int(depth * groups) + (not ATTENTION.search(name))] for each in merge.weights]
        floors = [s.abs().quantile(1 - d) if d < 1 else None for s, d in zip(samples, merge.densities, strict=True)]
        # The lots are the same in every child and on every device, so that an export repeats them.
        lots = [default_rng([founder, zlib.crc32(name.encode())]) for founder in range(len(weights))]
        size = max(1, BLOCK // len(weights) // math.prod(shape[1:]))
        for rows in (slice(first, first + size) for first in range(0, shape[0], size)):
            sparse = (_sparse(*each, merge.kept) for each in zip(changes(rows), floors, lots, strict=True))
            yield rows, _elected([weight * each for weight, each in zip(weights, sparse, strict=True)], merge.election)


def working_bytes(largest: int) -> int:
    """What merging takes beside the model: a block's arrays, the layer that is being made and the one before it."""
    return 4 * (COPIES * BLOCK + 2 * largest)


def _on_device(array: Array) -> Tensor:
    return view(array).to(hub.device())


def _sampled(size: int) -> NDArray[np.intp]:
    return np.arange(0, size, size // SAMPLE | 1)


def _sparse(change: Tensor, floor: Tensor | None, lots: Generator, kept: float) -> Tensor:
    """The trimming of TIES, and the lots of DARE."""
    if floor is not None:
        change = change * (change.abs() >= floor)
    if kept < 1:
        change = change * torch.from_numpy(lots.random(change.shape, "f") < kept).to(change.device) / kept
    return change


def _elected(parts: Sequence[Tensor], election: float) -> Tensor:
    """From the sum of task arithmetic, at an `election` of 0, to the disjoint mean of TIES at 1."""
    total = sum(parts[1:], parts[0])
    if not election:
        return total
    agreeing, count = torch.zeros_like(total), torch.zeros_like(total)
    for part in parts:
        agrees = part * total > 0
        agreeing += part * agrees
        count += agrees
    return torch.lerp(total, agreeing / count.clamp(min=1), election)
