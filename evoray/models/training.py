"""The one training loop: for fine-tuning an instruction's model, the Adam baseline, the hybrid and pretraining."""

from collections.abc import Callable, Iterable, Iterator

import torch
from accelerate import Accelerator
from torch import Tensor, nn

Losses = Iterable[Tensor]
"""The parts of one step's loss. Each is backpropagated before the next is computed, which bounds the memory."""


def descend(
    model: nn.Module,
    steps: Iterable[Losses],
    rate: Callable[[int], float],
    weight_decay: float,
    seed: int,
    state: dict[Tensor, dict[str, Tensor]] | None = None,
) -> Iterator[int]:
    """AdamW with gradients clipped at 1. Yields each step's number once it is done, with dropout off.

    Adam continues from the `state` of each tensor, and stores its new state there.
    """
    accelerator = Accelerator(mixed_precision="no")
    trained = [tensor for tensor in model.parameters() if tensor.requires_grad]
    optimizer = accelerator.prepare(torch.optim.AdamW(trained, weight_decay=weight_decay, fused=True))
    if state is not None:
        optimizer.state = state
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
    """A learning rate that rises over the first tenth of the steps, and then falls linearly."""
    return lambda step: peak * min(10 * step / steps, (steps + 1 - step) / (0.9 * steps), 1)
