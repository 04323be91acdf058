"""A child's gradient steps, and the batches and the learning rate with which a classifier is trained."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from numpy.random import Generator, default_rng
from torch import Tensor, nn

from evoray.models.training import Losses, descend
from evoray.weights.genome import Genes, is_head, view
from evoray.weights.network import Network
from evoray.weights.problem import Plan
from evoray.weights.rows import Index, Part, shuffled

HEAD_RATE = 1e-2
ENCODER_RATE = 5e-5


def default_rate(network: Network) -> float:
    """A head on a frozen encoder learns at a far higher rate than an encoder stands."""
    return HEAD_RATE if only_head(network) else ENCODER_RATE


def only_head(network: Network) -> bool:
    return all(is_head(name, network.model) for name in network.genes.tensors)


def row_order(seed: int, plan: Plan) -> Generator:
    """All children of a line share one order of the train rows, so that together they take whole epochs."""
    return default_rng([seed, plan.line])


def take_steps(
    genes: Genes, losses: Iterator[Losses], steps: int, plan: Plan, rate: float, weight_decay: float, rng: Generator
) -> None:
    """Adam goes on with the moments in the genes' memory. Without any, a plan's rate warms up over half the steps."""
    rate *= (plan.rate or 1) * (1 - plan.decay)
    warm_up = steps / 2 if plan.rate and not genes.memory else 1
    taken = max(0, plan.round - 1) * steps
    seed, state = int(rng.integers(2**63)), defaultdict[Tensor, dict[str, Tensor]](dict)
    for key, value in genes.memory.items():
        name, _, kind = key.partition("/")
        state[genes.tensors[name]][kind] = value
    own = islice(losses, taken, taken + steps)
    list(descend(genes.model, own, lambda step: rate * min(1, step / warm_up), weight_decay, seed, state))
    genes.memory = {f"{name}/{k}": v for name, tensor in genes.tensors.items() for k, v in state[tensor].items()}


def label_losses(
    network: Network, batch_size: int, rng: Generator, worth: Mapping[str, Tensor] | None = None
) -> Iterator[Losses]:
    """Shuffled batches of the train split without end. Each step has as many rows from each data set.

    With `worth`, only its sets count. It weighs the log-probability of each answer, for each true label.
    """
    parts = [(name, split) for name, split in network.rows if split == "train" and (not worth or name in worth)]
    size = max(1, batch_size // len(parts))

    def losses(batches: Sequence[tuple[Part, Index]]) -> Losses:
        for part, among in batches:
            for batch in network.batches(part, among):
                logits = network.logits(part, batch)
                targets = view(network.rows[part].targets[batch])
                targets = (len(parts) * worth[part[0]][targets] if worth else targets).to(logits.device)
                yield nn.functional.cross_entropy(logits, targets, reduction="sum") / (len(among) * len(parts))

    for batches in zip(*(shuffled(len(network.rows[part]), size, rng) for part in parts), strict=True):
        yield losses(list(zip(parts, batches, strict=True)))
