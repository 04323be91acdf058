"""Which of a model's tensors evolve, and those tensors as layers of fp32 arrays."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import PreTrainedModel

from evoray.errors import InputError
from evoray.formatting import listed

T = TypeVar("T")
Layer = Mapping[str, NDArray[np.float32]]
Weights = Sequence[Layer]
"""An individual's evolving tensors. Reading a layer may fetch it from the object store.

What an optimizer remembers of a tensor stands in the same layer, under a name that begins with the tensor's and `/`.
"""


def choose(model: PreTrainedModel, patterns: Sequence[str]) -> list[str]:
    """Parameters only, so buffers never change. A tensor with several names counts once, under its first."""
    first_names = {tensor: name for name, tensor in model.named_parameters()}
    chosen: set[str] = set()
    for pattern in patterns:
        names = model.named_parameters(remove_duplicate=False)
        matches = {first_names[tensor] for name, tensor in names if _matches(name, pattern, model)}
        if not matches:
            layers = listed(list(dict.fromkeys(map(layer_of, first_names.values()))), 40)
            raise InputError(f"evolve: {pattern!r} matches no tensor. Give head, all or a glob over {layers}.")
        chosen |= matches
    return [name for name in first_names.values() if name in chosen]


def _matches(name: str, pattern: str, model: PreTrainedModel) -> bool:
    is_named = pattern == "all" or (pattern == "head" and is_head(name, model))
    return is_named or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


def is_head(name: str, model: PreTrainedModel) -> bool:
    return not name.startswith(f"{model.base_model_prefix}.")


def layer_of(name: str) -> str:
    """A numbered block is one layer, and so is each other part of the model, such as its embeddings."""
    block = re.match(r".*?\.\d+(?=\.)", name)
    return block[0] if block else ".".join(name.split(".")[:-1][:2])


def output_layer(model: nn.Module) -> nn.Linear:
    return [module for module in model.modules() if isinstance(module, nn.Linear)][-1]


class Genes:
    """A model's evolving parameters by layer. The others are frozen."""

    def __init__(self, model: PreTrainedModel, names: Iterable[str]) -> None:
        self.model = model.requires_grad_(False)
        self.tensors = {name: model.get_parameter(name).requires_grad_() for name in names}
        layers: dict[str, dict[str, Tensor]] = {}
        for name, tensor in self.tensors.items():
            layers.setdefault(layer_of(name), {})[name] = tensor
        self.layers = list(layers.values())
        self.memory: dict[str, Tensor] = {}
        """The state of the optimizer that made the present individual."""

    def read(self) -> Iterator[Layer]:
        for layer in self.layers:
            memory = {name: each for name, each in sorted(self.memory.items()) if name.partition("/")[0] in layer}
            yield {name: tensor.detach().to("cpu", copy=True).numpy() for name, tensor in (layer | memory).items()}

    @torch.no_grad()
    def write(self, weights: Iterable[Mapping[str, Any]]) -> None:
        self.memory = {}
        for layer in weights:
            for name, array in tensors_in(layer).items():
                self.tensors[name].copy_(array if isinstance(array, Tensor) else view(array))

    def recall(self, parent: Weights) -> None:
        """Take over the state of a parent's optimizer."""
        device = next(iter(self.tensors.values())).device
        arrays = (each for layer in parent for each in layer.items())
        self.memory = {name: view(array).to(device, copy=True) for name, array in arrays if "/" in name}

    def finite(self) -> bool:
        return all(bool(tensor.detach().sum().isfinite()) for tensor in self.tensors.values())


def tensors_in(layer: Mapping[str, T]) -> dict[str, T]:
    """A layer without the optimizer's state."""
    return {name: array for name, array in layer.items() if "/" not in name}


def view(array: NDArray[np.generic]) -> Tensor:
    """The array's own memory, which may be the object store's. Torch would let a write through, so never write."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)
