"""The batches and the learning rate with which a classifier is trained, by the Adam baseline or the hybrid."""

from collections.abc import Iterator, Sequence

from numpy.random import Generator
from torch import nn

from evoray.models.training import Losses
from evoray.weights.genome import is_head, view
from evoray.weights.network import Network
from evoray.weights.rows import Index, Part, shuffled

HEAD_RATE = 1e-2
ENCODER_RATE = 5e-5


def default_rate(network: Network) -> float:
    """A head on a frozen encoder learns at a far higher rate than an encoder stands."""
    return HEAD_RATE if only_head(network) else ENCODER_RATE


def only_head(network: Network) -> bool:
    return all(is_head(name, network.model) for name in network.genes.tensors)


def label_losses(network: Network, batch_size: int, rng: Generator) -> Iterator[Losses]:
    """Shuffled batches of the train split without end. Each step has an equal share from each data set."""
    parts = [part for part in network.rows if part[1] == "train"]
    size = max(1, batch_size // len(parts))

    def losses(batches: Sequence[tuple[Part, Index]]) -> Losses:
        for part, among in batches:
            for batch in network.batches(part, among):
                logits = network.logits(part, batch)
                targets = view(network.rows[part].targets[batch]).to(logits.device)
                yield nn.functional.cross_entropy(logits, targets, reduction="sum") / (len(among) * len(parts))

    for batches in zip(*(shuffled(len(network.rows[part]), size, rng) for part in parts), strict=True):
        yield losses(list(zip(parts, batches, strict=True)))
