"""How the output layer of a founder without a head starts."""

import torch
from numpy.random import Generator
from torch import Tensor, nn

from evoray.weights.operators import log_uniform

SPREAD = 0.02
"""BERT's own standard deviation for new weights."""
SHRINKAGE = (0.03, 3.0)
MARGIN = 6.0
"""The most by which a fitted head's answer leads the next label on average, in logits."""


@torch.no_grad()
def draw(layer: nn.Linear, rng: Generator) -> None:
    layer.weight.copy_(torch.from_numpy(rng.normal(0, SPREAD, layer.weight.shape)))
    layer.bias.zero_()


@torch.no_grad()
def fit(layer: nn.Linear, features: Tensor, targets: Tensor, labels: int, rng: Generator) -> None:
    """Fisher's linear discriminant, which has a closed form and needs no gradient.

    Each founder weighs the rows at random and shrinks the covariance by its own amount, so that they differ.
    """
    features = features.double()
    weights = torch.from_numpy(rng.dirichlet([4.0] * len(features))).to(features)
    members = nn.functional.one_hot(targets, labels).T * weights
    priors = members.sum(dim=1).clamp(min=1e-12)
    means = members @ features / priors[:, None]
    within = features - means[targets]
    covariance = (within.T * weights) @ within
    centre = weights @ features
    covariance.diagonal().add_(log_uniform(SHRINKAGE, rng) * (weights @ (features - centre).square()).mean() + 1e-12)
    weight = torch.linalg.solve(covariance, (means - centre).T).T
    bias = priors.log() - (weight * (means + centre)).sum(dim=1) / 2
    # With fewer rows than features it separates them all by far, and would be sure of its mistakes on new ones.
    first, second = (features @ weight.T + bias).topk(2).values.T
    excess = ((first - second).mean() / MARGIN).clamp(min=1)
    weight, bias = weight / excess, bias / excess
    if layer.out_features == 1:
        weight, bias = weight.diff(dim=0), bias.diff()
    layer.weight.copy_(weight)
    layer.bias.copy_(bias)
