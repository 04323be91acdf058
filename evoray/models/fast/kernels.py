"""Faster forms of a model's own layers, for inference. They compute the same values."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers.activations import ACT2FN, NewGELUActivation

FUSED = {"relu": ("relu", ""), "gelu": ("gelu", "none"), "gelu_new": ("gelu", "tanh"), "silu": ("swish", "")}
"""From transformers' name for an activation to oneDNN's name and algorithm."""
HAS_AVX512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
"""With only AVX2, oneDNN multiplies many rows a little slower than MKL, and a third slower with a fused activation."""
MOST_SCORES = 2**24
"""How many attention scores may be in memory at once."""


class PackedLinear(nn.Module):
    """Weights laid out once for oneDNN. Laying them out on every call dominates when a call has few rows."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 64)
        self.bias = linear.bias

    def forward(self, inputs: Tensor, activation: str = "none", algorithm: str = "") -> Tensor:
        if spare := spare_rows(count := inputs.numel() // inputs.shape[-1], inputs.dtype, inputs.device):
            rows = functional.pad(inputs.reshape(count, -1), (0, 0, 0, spare))
            return self(rows, activation, algorithm)[:count].view(*inputs.shape[:-1], -1)
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, activation, [], algorithm)


def spare_rows(rows: int, dtype: torch.dtype, device: torch.device) -> int:
    """How many rows to add to a matrix, so that products in bf16 on a CPU come in few sizes.

    oneDNN compiles and keeps a kernel for each size, and with AMX that takes as long as several products.
    """
    step = min(32, 1 << max(0, rows.bit_length() - 4))
    return -rows % step if (dtype, device.type) == (torch.bfloat16, "cpu") else 0


def can_pack(weight: Tensor) -> bool:
    on_x86 = weight.is_cpu and torch.backends.mkl.is_available()
    return on_x86 and (weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported())


def activated(layer: nn.Module, inputs: Tensor, activation: str) -> Tensor:
    if HAS_AVX512 and isinstance(layer, PackedLinear) and activation in FUSED:
        return layer(inputs, *FUSED[activation])
    return ACT2FN[activation](layer(inputs))


def attention(queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor, scale: float) -> Tensor:
    """In bf16 on a CPU, two plain products take about half the time of torch's fused kernel."""
    if queries.is_cpu and queries.dtype == torch.bfloat16 and queries[..., 0].numel() * keys.shape[2] <= MOST_SCORES:
        scores = queries @ keys.contiguous().mT
        return torch.add(bias, scores, alpha=scale, out=scores).softmax(dim=-1) @ values
    return functional.scaled_dot_product_attention(queries, keys, values, bias, scale=scale)


def normed(norm: Any, hidden: Tensor) -> Tensor:
    """An RMS norm in three passes over `hidden`. torch's takes up to six on a CPU."""
    length = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).float()
    scale = (length.square() / hidden.shape[-1] + norm.variance_epsilon).rsqrt()
    return (hidden * scale.to(hidden.dtype)).mul_(norm.weight)


def speed_up(model: nn.Module, fp32_too: bool) -> None:
    """Give a model faster layers, in place. Linear layers are packed in bf16, and with `fp32_too` in fp32 as well.

    In fp32, packing helps only with few rows per call, as in generation, or where `activated` fuses the activation.
    """
    weight = next(model.parameters())
    pack = can_pack(weight) and (fp32_too or weight.dtype != torch.float32)
    for path, parent in [each for each in model.named_modules() if next(each[1].children(), None) is not None]:
        for name, layer in list(parent.named_children()):
            if isinstance(layer, NewGELUActivation):
                # GPT-2 spells this out in eight operations.
                setattr(parent, name, nn.GELU(approximate="tanh"))
            # The `t5` module reads two weights head by head.
            elif pack and type(layer) is nn.Linear and not (path.endswith("EncDecAttention") and name in "kv"):
                setattr(parent, name, PackedLinear(layer))
