"""Faster forms of a model's own layers, for inference. They compute the same values."""

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation


class PackedLinear(nn.Module):
    """Weights laid out once for oneDNN. Laying them out on every call dominates when a call has few rows."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 64)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, "none", [], "")


def speed_up(model: nn.Module, few_rows: bool) -> None:
    """`few_rows` suits a model that mostly writes, a token for each of up to a hundred texts at a time.

    In bf16 every model gains, since oneDNN does its products anyway.
    """
    weight = next(model.parameters())
    pack = weight.is_cpu and torch.backends.mkl.is_available()
    pack = pack and (few_rows if weight.dtype == torch.float32 else torch.ops.mkldnn._is_mkldnn_bf16_supported())
    for parent in [module for module in model.modules() if next(module.children(), None) is not None]:
        for name, layer in list(parent.named_children()):
            if isinstance(layer, NewGELUActivation):
                # T5 and GPT-2 spell this out in eight operations.
                setattr(parent, name, nn.GELU(approximate="tanh"))
            elif pack and type(layer) is nn.Linear:
                setattr(parent, name, PackedLinear(layer))
