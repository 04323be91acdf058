"""A frozen language model whose adapter, or whose whole weights, are those of one individual after another."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor

from evoray.models.adapters import DOWN, UP, Adapted
from evoray.models.cache import indices
from evoray.models.decoding import Decoding, EncoderDecoder, padded
from evoray.models.embedded import EmbeddedModel
from evoray.models.fast.kernels import speed_up
from evoray.models.fast.t5 import T5Decoding
from evoray.models.tokens import Pass, Prompt, Tokens
from evoray.weights.es.choices import TOP_TOKENS, Choices
from evoray.weights.es.probe import Probe
from evoray.weights.es.sites import AdapterSite, Site
from evoray.weights.genome import Genes, view

ENCODED_BYTES = 2**30
"""The room for the frozen encoder's outputs. Rows beyond that are encoded whenever they come up."""


class EvolvingModel(EmbeddedModel):
    def __init__(
        self, name: str, precision: str, fast: bool, evolving: Sequence[str], rank: int, trains: bool = False
    ) -> None:
        """With a `rank`, `evolving` names the factors of adapters.

        Whole tensors that change cannot be packed. Nor can the decoder of a model that `trains` with gradients.
        """
        super().__init__(name, precision, fast=False)
        self.choose_paths(fast)
        paths = [each.removesuffix(f".{UP}") for each in evolving if rank and each.endswith(UP)]
        weights = {path: self.model.get_submodule(path).weight.detach() for path in paths}
        self._squared_size = sum(
            float(each.float().square().sum(dim=1).cpu().numpy().sum()) for each in weights.values()
        )
        shapes = {path: weights.pop(path).shape for path in paths}
        self.unembedding = self.model.get_output_embeddings().weight.detach()
        if fast and rank and not trains:
            speed_up(self.model, self.has_own_pass)
        elif fast and rank and self.codec.seq2seq:
            speed_up(self.model.get_encoder(), self.has_own_pass)
        self.adapters = {p: Adapted(self.model.get_submodule(p), shapes[p], rank, self.model.device) for p in paths}
        for path, adapter in self.adapters.items():
            self.model.set_submodule(path, adapter)
        self.genes = Genes(self.model, evolving)
        self._probe: Probe | Choices | None = None
        self.sites: list[Site] = [AdapterSite(f"{path}.{UP}", adapter) for path, adapter in self.adapters.items()]
        self._kind: Any = T5Decoding if self.has_own_pass else EncoderDecoder
        self._has_frozen_encoder = self.codec.seq2seq and all(each.startswith("decoder.") for each in evolving)
        self._encoded, self._room = dict[Tokens, Tensor](), ENCODED_BYTES

    def become(self, weights: Iterable[Mapping[str, Any]]) -> None:
        self.genes.write(weights)
        self.forget_prefixes()

    def forget_prefixes(self) -> None:
        """What the model has made of a prompt's shared beginning no longer holds once its weights move."""
        self._prefix_layers.cache_clear()

    @torch.no_grad()
    def cross(
        self, near: Sequence[Mapping[str, Any]], far: Sequence[Mapping[str, Any]], betas: Sequence[float]
    ) -> None:
        """Each layer's change to the base is ((1 + β) near + (1 - β) far) / 2, as nearly as the rank allows."""
        self.become(near)
        for layer, beta in zip(far, betas, strict=True):
            for path in (each for each in self.adapters if f"{each}.{UP}" in layer):
                up, down = (view(layer[f"{path}.{factor}"]).to(self.model.device) for factor in (UP, DOWN))
                self.adapters[path].blend((1 + beta) / 2, (1 - beta) / 2 * up, down)
        self.genes.recall(near)

    @torch.no_grad()
    def drift(self) -> float:
        """The size of the adapter's change, as a share of the size of the weights that it changes."""
        return (sum(each.squared_change() for each in self.adapters.values()) / self._squared_size) ** 0.5

    @torch.no_grad()
    def draw_inputs(self, rng: Generator) -> None:
        """Give a blank adapter random directions to read, since the product of two zeros has no gradient."""
        for down in (each.lora_A for each in self.adapters.values() if not each.lora_A.any()):
            down.copy_(torch.from_numpy(rng.normal(0, down.shape[1] ** -0.5, down.shape)))

    def usual_weight(self) -> float:
        """The root mean square of the weights that the adapter changes."""
        entries = sum(len(each.lora_B) * each.lora_A.shape[1] for each in self.adapters.values())
        return (self._squared_size / entries) ** 0.5

    @contextmanager
    def probed(self, probe: Probe | Choices, prompts: Sequence[Prompt]) -> Iterator[list[Prompt]]:
        """Gives a probe's passes over these prompts. Whatever the model makes of those meanwhile is perturbed."""
        self._probe, self._firsts = probe, dict[int, Tensor]()
        self.forget_prefixes()
        try:
            yield [Pass(each.prefix, each.rest, number) for number, each in enumerate([*prompts, *prompts])]
        finally:
            self._probe = None
            # The adapter is about to move.
            self.forget_prefixes()

    def first_logits(self) -> Tensor:
        """For each pass of the latest probe, the logits of the first tokens that are likeliest for its row."""
        logits = torch.stack([self._firsts[number] for number in sorted(self._firsts)]).float()
        top = torch.stack(logits.chunk(2)).mean(dim=0).topk(TOP_TOKENS).indices
        return logits.gather(1, top.repeat(2, 1))

    def _start(self, prompts: Sequence[Prompt]) -> Decoding:
        if not self._probe:
            return self._read(prompts)
        passes = torch.tensor([each.number for each in prompts if isinstance(each, Pass)], device=self.model.device)
        if self.codec.seq2seq:
            with self._probe.watching(passes):
                decoding = Perturbed(self._read(prompts), self._probe, passes)
        else:
            # The two passes of a row share the reading of its prompt, and differ from its last token on.
            plain = [Prompt(each.prefix, each.rest) for each in prompts]
            distinct = list(dict.fromkeys(plain))
            (read := self._read(distinct)).rewind(1)
            read.keep(list(map(distinct.index, plain)))
            decoding = Perturbed(read, self._probe, passes)
            decoding.first = decoding.feed(torch.tensor([each.rest[-1:] for each in plain], device=passes.device))[:, 0]
        if isinstance(self._probe, Choices):
            return Sampled(decoding, self._probe)
        self._firsts.update(zip(passes.tolist(), decoding.first, strict=True))
        return decoding

    def _read(self, prompts: Sequence[Prompt]) -> Decoding:
        if not self._has_frozen_encoder:
            return super()._start(prompts)
        return self._kind(self.model, prompts, [self.encode(each.tokens) for each in prompts])

    def encode(self, tokens: Tokens) -> Tensor:
        """Each prompt is encoded alone, so that its rounding does not depend on what else an actor has been given."""
        if (encoded := self._encoded.get(tokens)) is None:
            encoded = self._kind.encode(self.model, *padded([tokens], self.model.device))[0]
            if encoded.nbytes <= self._room:
                self._encoded[tokens], self._room = encoded, self._room - encoded.nbytes
        return encoded


class Perturbed:
    """A decoding whose rows are some of a probe's passes."""

    def __init__(self, decoding: Decoding, probe: Probe | Choices, passes: Tensor) -> None:
        self.decoding, self.probe, self.passes, self.first = decoding, probe, passes, decoding.first

    def feed(self, tokens: Tensor) -> Tensor:
        with self.probe.watching(self.passes):
            return self.decoding.feed(tokens)

    def rewind(self, tokens: int) -> None:
        self.decoding.rewind(tokens)

    def keep(self, rows: Sequence[int]) -> None:
        self.decoding.keep(rows)
        self.passes = self.passes[indices(rows, self.passes.device)]


class Sampled:
    """A decoding whose highest logits are those of the tokens that a step has chosen. It is fed one at a time."""

    def __init__(self, decoding: Perturbed, choices: Choices) -> None:
        self.decoding, self.choices, self.place = decoding, choices, 0
        self.first = choices.perturbed(decoding.first, decoding.passes, 0)

    def feed(self, tokens: Tensor) -> Tensor:
        self.place += 1
        return self.choices.perturbed(self.decoding.feed(tokens)[:, 0], self.decoding.passes, self.place)[:, None]

    def rewind(self, tokens: int) -> None:
        self.place -= tokens
        self.decoding.rewind(tokens)

    def keep(self, rows: Sequence[int]) -> None:
        self.decoding.keep(rows)
