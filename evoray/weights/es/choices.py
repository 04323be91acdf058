"""One step's written replies: each row is answered twice, with noise on each token's logits and with its mirror."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from numpy.random import Generator
from torch import Tensor, nn

from evoray.weights.es.sites import Site

TOP_TOKENS = 20
"""The likeliest tokens, among which the noise chooses."""
MOST_CHOICES = 1024
"""A step learns from a sample of so many tokens, since its time grows with their cube."""


class Choices:
    """Of its passes, the first half has the noise, and the second half the same rows with its mirror."""

    def __init__(self, site: Site, unembedding: Tensor, rows: int, length: int, rng: Generator) -> None:
        """The `site` is the last before the output layer, whose weight is `unembedding`. `length` limits a reply."""
        self.site, self.unembedding, self.length, self.rng = site, unembedding, length, rng
        draws = torch.from_numpy(rng.random((rows, length, TOP_TOKENS), "f")).clamp(1e-6, 1 - 1e-6)
        self._noise = -(-torch.cat([draws, 1 - draws]).log()).log().to(unembedding.device)
        self._made = list[tuple[Tensor, ...]]()

    @contextmanager
    def watching(self, passes: Tensor) -> Iterator[None]:
        """Note the site's inputs while a batch of these passes reads one token each."""

        def note(_: nn.Module, given: tuple[Tensor]) -> None:
            self._inputs = given[0].reshape(len(passes), -1).clone()

        with self.site.module.register_forward_pre_hook(note):
            yield

    def perturbed(self, logits: Tensor, passes: Tensor, place: int) -> Tensor:
        """The logits of the token at `place` with Gumbel noise, so that the highest is a sample of the likeliest."""
        top, tokens = logits.float().topk(TOP_TOKENS)
        chosen = (top + self._noise[passes, place]).argmax(dim=1, keepdim=True)
        surprise = torch.zeros_like(top).scatter_(1, chosen, 1) - top.softmax(dim=1)
        vectors = self.unembedding[tokens].float()
        towards, spread = (surprise[..., None] * vectors).sum(dim=1), vectors.var(dim=1).sum(dim=1)
        self._made.append((passes * self.length + place, self._inputs, towards, spread))
        return torch.zeros_like(logits).scatter_(1, tokens.gather(1, chosen), 1)

    def made(self) -> tuple[Tensor, Tensor, Tensor]:
        """For each chosen token: its pass, the site's input, and the change of its output that makes it likelier.

        That change is in units of the usual distance between the output vectors of rival tokens.
        """
        keys, inputs, towards, spread = map(torch.cat, zip(*self._made, strict=True))
        # The order of the passes' batches depends on free memory, and the sample must not.
        kept = keys.argsort()[torch.from_numpy(self.rng.permutation(len(keys))[:MOST_CHOICES]).to(keys.device)]
        return keys[kept] // self.length, inputs[kept].float(), towards[kept] / spread[kept].mean().sqrt()
