"""What an actor hosts: it makes an individual inside its one model, and scores it there."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

import torch
from numpy.random import Generator, default_rng
from torch import Tensor

from evoray.models.training import descend
from evoray.runtime.location import located
from evoray.search.interfaces import Score
from evoray.spec.weights import WeightSearchSpec
from evoray.weights import adam, heads, models, operators
from evoray.weights.genome import Genes, Layer, Weights, output_layer, view
from evoray.weights.judging import OVERFLOW, Judge
from evoray.weights.merging import Merged
from evoray.weights.network import FrozenActivations, Network
from evoray.weights.problem import Plan
from evoray.weights.rows import Part, Rows


class Breeder:
    fitness_split = "train"

    def __init__(
        self,
        spec: WeightSearchSpec,
        base: str,
        evolving: Sequence[str],
        rows: Mapping[Part, Rows],
        judge: Judge,
        breed: Callable[[Genes, Weights, Weights, Generator], None],
        fits_heads: bool,
    ) -> None:
        """`breed` writes a child of two parents into the genes. A new head is fitted to the rows, or else drawn."""
        self.spec, self.judge, self.breed, self.fits_heads = spec, judge, breed, fits_heads
        self.network = Network(models.load(located(base)), evolving, rows, spec.precision, spec.fast_paths)
        self._features: dict[tuple[str, ...], Tensor] = {}

    def below(self, splits: Sequence[str], share: int, shares: int) -> tuple[None, FrozenActivations]:
        return None, self.network.below(splits, share, shares)

    def keep(self, shares: Sequence[Sequence[FrozenActivations]]) -> None:
        self.network.keep(share for [share] in shares)

    def make(self, plan: Plan, parents: Sequence[Weights], scored: bool) -> tuple[Score | Layer, ...]:
        """Its fitness, then its layers. Without `scored` it only makes anew the weights of a recorded individual."""
        genes, rng = self.network.genes, default_rng(plan.seed)
        if plan.groups or plan.soup:
            self._found(plan, parents, rng)
        else:
            self._breed(plan, parents, rng)
        if not genes.finite():
            return Score(error=OVERFLOW), *genes.read()
        return self._judged(self.fitness_split) if scored else Score(), *genes.read()

    def score(self, weights: Weights | Merged, split: str) -> Score:
        self.network.genes.write(weights)
        return self._judged(split)

    def _judged(self, split: str) -> Score:
        if split != "train":
            return self.judge.score(self.network, split)
        return self.judge.score(self.network, split, self.spec.fitness_rows, self.spec.strategy == "merge")

    def _breed(self, plan: Plan, parents: Sequence[Weights], rng: Generator) -> None:
        self.breed(self.network.genes, parents[0], parents[1], rng)
        self.network.genes.recall(parents[0])
        if self.spec.adam_steps:
            self._descend(plan, rng)

    def _found(self, plan: Plan, checkpoints: Sequence[Weights], rng: Generator) -> None:
        model, genes = self.network.model, self.network.genes
        if checkpoints:
            operators.average(genes, checkpoints)
        else:
            torch.manual_seed(plan.seed)
            drawn = type(model)(model.config)
            genes.write([{name: drawn.get_parameter(name).detach().numpy() for name in genes.tensors}])
        if plan.new_head and self.fits_heads:
            parts = [part for part in self.network.rows if part[1] == "train"]
            if tuple(plan.parents) not in self._features:
                self._features[tuple(plan.parents)] = torch.cat(list(map(self.network.features, parts)))
            targets = torch.cat([view(self.network.rows[part].targets) for part in parts]).to(model.device)
            heads.fit(output_layer(model), self._features[tuple(plan.parents)], targets, len(self.judge.labels), rng)
        elif plan.new_head:
            heads.draw(output_layer(model), rng)

    def _descend(self, plan: Plan, rng: Generator) -> None:
        """Adam goes on with the nearer parent's moments. Without any, a plan's rate warms up over half the steps."""
        training, model, genes = self.spec.training, self.network.model, self.network.genes
        rate = (plan.rate or 1) * (1 - plan.decay) * (training.learning_rate or adam.default_rate(self.network))
        warm_up = self.spec.adam_steps / 2 if plan.rate and not genes.memory else 1
        steps = islice(adam.label_losses(self.network, training.batch_size, rng), self.spec.adam_steps)
        seed, state = int(rng.integers(2**63)), defaultdict[Tensor, dict[str, Tensor]](dict)
        for key, value in genes.memory.items():
            name, _, kind = key.partition("/")
            state[genes.tensors[name]][kind] = value
        list(descend(model, steps, lambda n: rate * min(1, n / warm_up), training.weight_decay, seed, state))
        genes.memory = {f"{name}/{k}": v for name, tensor in genes.tensors.items() for k, v in state[tensor].items()}
