"""Which of a model's tensors evolve, and those tensors as layers of fp32 arrays."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from transformers import PreTrainedModel

from evoray.errors import InputError
from evoray.formatting import listed

Layer = Mapping[str, NDArray[np.float32]]
Weights = Sequence[Layer]
"""An individual's evolving tensors. Reading a layer may fetch it from the object store."""


def choose(model: PreTrainedModel, patterns: Sequence[str]) -> list[str]:
    """Parameters only, so buffers never change. A tensor with several names counts once, under its first."""
    first_names = {tensor: name for name, tensor in model.named_parameters()}
    chosen: set[str] = set()
    for pattern in patterns:
        names = model.named_parameters(remove_duplicate=False)
        matches = {first_names[tensor] for name, tensor in names if _matches(name, pattern, model.base_model_prefix)}
        if not matches:
            layers = listed(list(dict.fromkeys(map(layer_of, first_names.values()))), 40)
            raise InputError(f"evolve: {pattern!r} matches no tensor. Give head, all or a glob over {layers}.")
        chosen |= matches
    return [name for name in first_names.values() if name in chosen]


def _matches(name: str, pattern: str, body: str) -> bool:
    is_head = not name.startswith(f"{body}.")
    return pattern in ("all", "head" * is_head) or fnmatchcase(name, pattern) or fnmatchcase(name, f"{pattern}.*")


def layer_of(name: str) -> str:
    """A numbered block is one layer, and so is each other part of the model, such as its embeddings."""
    block = re.match(r".*?\.\d+(?=\.)", name)
    return block[0] if block else ".".join(name.split(".")[:-1][:2])


def output_layer(model: nn.Module) -> nn.Linear:
    return [module for module in model.modules() if isinstance(module, nn.Linear)][-1]


class Genes:
    """A model's evolving parameters by layer. The others are frozen."""

    def __init__(self, model: nn.Module, names: Iterable[str]) -> None:
        model.requires_grad_(False)
        self.tensors = {name: model.get_parameter(name).requires_grad_() for name in names}
        layers: dict[str, dict[str, Tensor]] = {}
        for name, tensor in self.tensors.items():
            layers.setdefault(layer_of(name), {})[name] = tensor
        self.layers = list(layers.values())

    def read(self) -> Iterator[Layer]:
        for layer in self.layers:
            yield {name: tensor.detach().to("cpu", copy=True).numpy() for name, tensor in layer.items()}

    @torch.no_grad()
    def write(self, weights: Iterable[Layer]) -> None:
        for layer in weights:
            for name, array in layer.items():
                self.tensors[name].copy_(view(array))

    def finite(self) -> bool:
        return all(bool(tensor.detach().sum().isfinite()) for tensor in self.tensors.values())


def view(array: NDArray[np.generic]) -> Tensor:
    """The array's own memory, which may be the object store's. Torch would let a write through, so never write."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return torch.from_numpy(array)
