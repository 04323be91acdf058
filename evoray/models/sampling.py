"""Choosing each row's next token on the model's device, so that a step's logits never go to the host."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from evoray.backends.chat import MIN_P, Request


class Sampler:
    """Each row draws from its own request's seed, so neither the other rows nor the device change its samples."""

    def __init__(self, requests: Sequence[Request], device: torch.device) -> None:
        draws = [torch.rand(each.max_tokens, generator=torch.Generator().manual_seed(each.seed)) for each in requests]
        self.draws = pad_sequence(draws, batch_first=True).to(device)
        self.temperatures = torch.tensor([[float(each.temperature)] for each in requests], device=device)
        self.is_greedy = not any(each.temperature for each in requests)

    def __call__(self, logits: Tensor, rows: Tensor, step: int) -> Tensor:
        """The tokens of these `rows`, each as a row of its own."""
        best = logits.max(dim=1, keepdim=True)
        if self.is_greedy:
            return best.indices
        temperatures = self.temperatures[rows]
        weights = ((logits.float() - best.values) / temperatures.clamp(min=1e-6)).exp_()
        # One draw, however many tokens are likely, so that rounding at the threshold does not shift the later ones.
        sums = weights.masked_fill_(weights < MIN_P, 0).cumsum_(dim=1)
        drawn = torch.searchsorted(sums, self.draws[rows, step, None] * sums[:, -1:], right=True)
        return torch.where((temperatures > 0) & (drawn < logits.shape[1]), drawn, best.indices)
