"""Sites: the layers whose outputs are perturbed, and whose weights then move."""

from typing import Any

import torch
from torch import Tensor, nn

LEAST_VARIANCE = 0.03
"""As a share of the mean input's square. Telling rows apart by less takes weights that any later shift would upset."""


class Site:
    """A linear layer. Adding a vector to a row's outputs is a change of rank 1 along that row's own mean input."""

    def __init__(self, weight: str, module: Any) -> None:
        """`weight` names a tensor of the module. An individual keeps what it has learnt of the site beside that."""
        self.weight, self.module = weight, module

    def summed(self, inputs: Tensor, owners: Tensor, rows: int) -> Tensor:
        """The sum of the tokens' inputs for each of so many rows. `owners` has each token's row."""
        return nn.functional.one_hot(owners, rows).T.float() @ inputs.float()

    def move(self, inputs: Tensor, wanted: Tensor, damping: float) -> None:
        """Change the weights as little as it takes to add `wanted` to the outputs for these inputs."""
        self.module.weight.addmm_(least_change(inputs, wanted, damping).T, inputs)


class EmbeddingSite(Site):
    """A token's input is its one-hot vector, so only the embeddings of a step's own tokens move."""

    def summed(self, inputs: Tensor, owners: Tensor, rows: int) -> Tensor:
        size, ones = (rows, self.module.num_embeddings), torch.ones(len(owners), device=owners.device)
        return torch.sparse_coo_tensor(torch.stack([owners, inputs]), ones, size, check_invariants=False)

    def move(self, inputs: Tensor, wanted: Tensor, damping: float) -> None:
        tokens = inputs.coalesce().indices()[1].unique()
        counts = inputs.index_select(1, tokens).to_dense()
        self.module.weight[tokens] += counts.T @ least_change(counts, wanted, damping)


class AdapterSite(Site):
    def move(self, inputs: Tensor, wanted: Tensor, damping: float) -> None:
        """The adapter keeps the strongest directions of its old change and the new one."""
        self.module.blend(1, least_change(inputs, wanted, damping).T, inputs)


def least_change(inputs: Tensor, wanted: Tensor, damping: float) -> Tensor:
    """Ridge regression in its dual form: the weights change by the transposed result times the inputs.

    The ridge is `damping` times the inputs' variance, so the result does not depend on their scale.
    """
    gram = inputs @ inputs.T
    variance = (gram.diagonal().mean() - gram.mean()).clamp(min=LEAST_VARIANCE * gram.mean() + 1e-12)
    return torch.linalg.solve_ex(gram + damping * variance * torch.eye(len(gram), device=gram.device), wanted)[0]


def block_outputs(model: nn.Module) -> list[nn.Linear]:
    """The last linear layer of each block, which writes the feed-forward part's result into the residual stream."""
    blocks = next((each for each in model.modules() if isinstance(each, nn.ModuleList)), nn.ModuleList())
    layers = ([each for each in block.modules() if isinstance(each, nn.Linear)] for block in blocks)
    return [each[-1] for each in layers if each]
