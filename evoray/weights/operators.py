"""Crossover and mutation. They write into the model on its device, and only read the parents."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from evoray.weights.genome import Genes, Weights, tensors_in, view

Beta = Callable[[], Callable[[Tensor], Tensor | float]]
"""Called for each layer, and its result for each of the layer's tensors."""
LEAST_SIZE = 0.01
"""Stands in for the size of a tensor of zeros, such as a new bias."""


@torch.no_grad()
def cross(genes: Genes, near: Weights, far: Weights, beta: Beta) -> None:
    """Simulated binary crossover (EGA, section 3.1): child = ((1 + β) near + (1 - β) far) / 2."""
    for layer, first, second in zip(genes.layers, near, far, strict=True):
        beta_of = beta()
        for name, child in layer.items():
            one, other = (view(parent[name]).to(child.device) for parent in (first, second))
            child.copy_(other).lerp_(one, (1 + beta_of(child)) / 2)


@torch.no_grad()
def average(genes: Genes, parents: Sequence[Weights]) -> None:
    genes.write(parents[0])
    for count, parent in enumerate(parents[1:], start=2):
        for layer in parent:
            for name, array in tensors_in(layer).items():
                genes.tensors[name].lerp_(view(array).to(genes.tensors[name].device), 1 / count)


@torch.no_grad()
def add_uniform(tensors: Sequence[Tensor], share: float, rng: Generator) -> None:
    """EGA, section 3.1: a draw from [-1, 1] for each of some randomly chosen weights."""
    sizes = np.array([tensor.numel() for tensor in tensors])
    counts = rng.multivariate_hypergeometric(sizes, max(1, round(share * sizes.sum())))
    for tensor, count in zip(tensors, counts, strict=True):
        places = torch.from_numpy(rng.choice(tensor.numel(), count, replace=False)).to(tensor.device)
        tensor.view(-1)[places] += torch.from_numpy(rng.uniform(-1, 1, count)).to(tensor)


@torch.no_grad()
def add_scaled(genes: Genes, scale: Sequence[float], rng: Generator) -> None:
    """Gaussian noise on one tensor, at a log-uniform share of that tensor's own size."""
    tensor = list(genes.tensors.values())[rng.integers(len(genes.tensors))]
    size = max(float(tensor.square().mean().sqrt()), LEAST_SIZE)
    noise = torch.empty_like(tensor).normal_(generator=_generator(tensor, rng))
    tensor.add_(noise, alpha=size * log_uniform(scale, rng))


def log_uniform(ends: Sequence[float], rng: Generator) -> float:
    return math.exp(rng.uniform(math.log(min(ends)), math.log(max(ends))))


def uniform_beta(ends: Sequence[float], per: str, rng: Generator) -> Beta:
    """A β that is drawn between the `ends` for each layer, or for each weight."""
    low, high = sorted(ends)

    def per_layer() -> Callable[[Tensor], float]:
        drawn = rng.uniform(low, high)
        return lambda tensor: drawn

    def per_weight() -> Callable[[Tensor], Tensor]:
        return lambda tensor: torch.empty_like(tensor).uniform_(low, high, generator=_generator(tensor, rng))

    return per_layer if per == "layer" else per_weight


def _generator(tensor: Tensor, rng: Generator) -> torch.Generator:
    return torch.Generator(tensor.device).manual_seed(int(rng.integers(2**63)))
