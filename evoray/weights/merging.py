"""From a merge's few numbers and its founders to weights, one layer at a time."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from numpy.random import default_rng
from numpy.typing import NDArray
from torch import Tensor

from evoray.models import hub
from evoray.models.adapters import DOWN, UP
from evoray.weights.genome import Layer, view
from evoray.weights.problem import Merge

Combine = Callable[[str, Sequence[Tensor]], Tensor]
ATTENTION = re.compile("attention|attn", re.IGNORECASE)
"""The tensors of attention have such a name."""
SAMPLE = 20_011
"""About how many entries of a tensor decide what counts as a large change."""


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
            combine = partial(_combined, self.merge, place / self.layers)
            yield _adapter(layers, self.rank, combine) if self.rank else _whole(next(origins), layers, combine)


def _whole(origin: Layer, layers: Sequence[Layer], combine: Combine) -> dict[str, Tensor]:
    merged = {}
    for name in origin:
        start = _on_device(origin[name])
        merged[name] = start + combine(name, [_on_device(layer[name]) - start for layer in layers])
    return merged


def _adapter(layers: Sequence[Layer], rank: int, combine: Combine) -> dict[str, Tensor]:
    """A plain sum fits into the `rank` exactly. A sparse one is projected onto the outputs that the founders reach."""
    merged = {}
    for module in sorted({name.rpartition(".")[0] for layer in layers for name in layer}):
        up, down = f"{module}.{UP}", f"{module}.{DOWN}"
        factors = {n: (_on_device(each[up]), _on_device(each[down])) for n, each in enumerate(layers) if up in each}
        changes = {number: torch.matmul(*pair) for number, pair in factors.items()}
        nothing = torch.zeros_like(next(iter(changes.values())))
        reach = torch.linalg.qr(torch.cat([pair[0] for pair in factors.values()], dim=1)).Q
        merged[up] = torch.nn.functional.pad(reach, (0, rank - reach.shape[1]))
        merged[down] = merged[up].T @ combine(module, [changes.get(number, nothing) for number in range(len(layers))])
    return merged


def _on_device(array: NDArray[np.float32]) -> Tensor:
    return view(array).to(hub.device())


def _combined(merge: Merge, depth: float, name: str, changes: Sequence[Tensor]) -> Tensor:
    """Task arithmetic, with the trimming and the election of TIES and the lots of DARE. `depth` runs from 0 to 1."""
    parts, groups = [], len(merge.weights[0]) // 2
    place = 2 * int(depth * groups) + (not ATTENTION.search(name))
    for founder, (change, weights, density) in enumerate(zip(changes, merge.weights, merge.densities, strict=True)):
        if density < 1:
            sample = change.flatten()[:: change.numel() // SAMPLE | 1].abs()
            change = change * (change.abs() >= sample.quantile(1 - density))
        if merge.kept < 1:
            # The lots are the same in every child and on every device, so that an export repeats them.
            lots = default_rng([founder, zlib.crc32(name.encode())]).random(change.shape, "f")
            change = change * torch.from_numpy(lots < merge.kept).to(change.device) / merge.kept
        parts.append(weights[place] * change)
    total = sum(parts[1:], parts[0])
    if not merge.election:
        return total
    agreeing, count = torch.zeros_like(total), torch.zeros_like(total)
    for part in parts:
        agrees = part * total > 0
        agreeing += part * agrees
        count += agrees
    return torch.lerp(total, agreeing / count.clamp(min=1), merge.election)
