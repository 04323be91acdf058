"""Gradient steps, for the Adam baseline, the hybrid and pretraining."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count

import numpy as np
import torch
from accelerate import Accelerator
from numpy.random import Generator
from torch import Tensor, nn

from evoray.weights.genome import view
from evoray.weights.network import Network
from evoray.weights.rows import Index, Part

Losses = Iterable[Tensor]
"""The parts of one step's loss. Each is backpropagated before the next is computed, which bounds the memory."""
HEAD_RATE = 1e-2
ENCODER_RATE = 5e-5


def descend(
    model: nn.Module, steps: Iterable[Losses], rate: Callable[[int], float], weight_decay: float, seed: int
) -> Iterator[int]:
    """AdamW with gradients clipped at 1. Yields each step's number once it is done, with dropout off."""
    accelerator = Accelerator(mixed_precision="no")
    trained = [tensor for tensor in model.parameters() if tensor.requires_grad]
    optimizer = accelerator.prepare(torch.optim.AdamW(trained, weight_decay=weight_decay, fused=True))
    torch.manual_seed(seed)
    # An earlier descent may have run out of memory halfway through a step.
    optimizer.zero_grad()
    for number, losses in enumerate(steps, start=1):
        model.train()
        for loss in losses:
            accelerator.backward(loss)
        accelerator.clip_grad_norm_(trained, 1.0)
        optimizer.param_groups[0]["lr"] = rate(number)
        optimizer.step()
        optimizer.zero_grad()
        model.eval()
        yield number


def warm_then_decay(peak: float, steps: int) -> Callable[[int], float]:
    """Up over the first tenth of the steps, and then linearly down."""
    return lambda step: peak * min(10 * step / steps, (steps + 1 - step) / (0.9 * steps), 1)


def default_rate(network: Network) -> float:
    """A head on a frozen encoder learns at a far higher rate than an encoder stands."""
    return HEAD_RATE if only_head(network) else ENCODER_RATE


def only_head(network: Network) -> bool:
    return not any(name.startswith(f"{network.model.base_model_prefix}.") for name in network.genes.tensors)


def label_losses(network: Network, batch_size: int, rng: Generator) -> Iterator[Losses]:
    """Shuffled batches of the train split without end. Each step has an equal share from each data set."""
    parts = [part for part in network.rows if part[1] == "train"]
    size = max(1, batch_size // len(parts))

    def shuffled(rows: int) -> Iterator[Index]:
        for _ in count():
            yield from np.split(rng.permutation(rows), range(size, rows, size))

    def losses(batches: Sequence[tuple[Part, Index]]) -> Losses:
        for part, among in batches:
            for batch in network.batches(part, among):
                logits = network.logits(part, batch)
                targets = view(network.rows[part].targets[batch]).to(logits.device)
                yield nn.functional.cross_entropy(logits, targets, reduction="sum") / (len(among) * len(parts))

    for batches in zip(*(shuffled(len(network.rows[part])) for part in parts), strict=True):
        yield losses(list(zip(parts, batches, strict=True)))
