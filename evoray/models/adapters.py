"""A linear layer with a LoRA adapter and a frozen base."""

from typing import Any

import torch
from torch import Tensor, nn

DOWN, UP = "lora_A", "lora_B"
"""peft's names for the two factors. The layer's weight changes by `UP` times `DOWN`."""
PREFIX = "base_model.model."
"""What peft puts before the name of a tensor."""


class Adapted(nn.Module):
    def __init__(self, base: Any, shape: tuple[int, int], rank: int, device: torch.device) -> None:
        """The factors are in fp32, whatever the base's precision. They start as zeros."""
        super().__init__()
        self.base = base
        self.lora_A = nn.Parameter(torch.zeros(rank, shape[1], device=device))
        self.lora_B = nn.Parameter(torch.zeros(shape[0], rank, device=device))

    @property
    def weight(self) -> Tensor:
        """The base's weight, whose type some models ask for."""
        return self.base.weight

    def forward(self, inputs: Tensor) -> Tensor:
        outputs = self.base(inputs)
        return (outputs + inputs.float() @ self.lora_A.T @ self.lora_B.T).to(outputs.dtype)

    def blend(self, share: float, up: Tensor, down: Tensor) -> None:
        """Become the nearest adapter to a `share` of this one plus `up` times `down`."""
        left, right = (
            torch.linalg.qr(torch.cat([share * self.lora_B, up], 1)),
            torch.linalg.qr(torch.cat([self.lora_A, down]).T),
        )
        core = left.R @ right.R.T
        if not core.isfinite().all():
            self.lora_A.fill_(torch.nan)
            return
        outputs, sizes, inputs = torch.linalg.svd(core, full_matrices=False)
        rank = min(len(self.lora_A), len(sizes))
        self.lora_B[:, :rank], self.lora_A[:rank] = left.Q @ (outputs * sizes)[:, :rank], inputs[:rank] @ right.Q.T

    def squared_change(self) -> float:
        """The sum of the squares of the change to the weight."""
        return float(((self.lora_B.T @ self.lora_B) * (self.lora_A @ self.lora_A.T)).sum())


def weight_of(layer: Any) -> Tensor:
    """A linear layer's weight, with its adapter if it has one."""
    return (
        (layer.weight + layer.lora_B @ layer.lora_A).to(layer.weight.dtype)
        if isinstance(layer, Adapted)
        else layer.weight
    )
