"""What an actor hosts: it makes an individual inside its one model, and scores it there."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from numpy.random import Generator, default_rng
from torch import Tensor

from evoray.runtime.location import located
from evoray.search.candidates import Score
from evoray.spec.weights import DRIFT, WeightSearchSpec
from evoray.weights import adam, heads, models, operators
from evoray.weights.es.utilities import SAMPLE, needs_sample, utilities
from evoray.weights.genome import Genes, Layer, Weights, is_head, output_layer, view
from evoray.weights.judging import MERGE_DETAILS, OVERFLOW, Judge
from evoray.weights.merging import Merged
from evoray.weights.network import FrozenActivations, Network
from evoray.weights.problem import Plan
from evoray.weights.rows import Part, Rows


class Breeder:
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
        self.fitness_split = "validation" if spec.takes_steps else "train"
        self.row_details = MERGE_DETAILS if spec.strategy == "merge" else {}
        model, tensors = self.network.model, self.network.genes.tensors
        body = (name for name in tensors if DRIFT in spec.objectives and not is_head(name, model))
        self._base = {name: tensors[name].detach().clone() for name in body}

    def below(self, splits: Sequence[str], share: int, shares: int) -> tuple[None, FrozenActivations]:
        return None, self.network.below(splits, share, shares)

    def keep(self, shares: Sequence[Sequence[FrozenActivations]]) -> None:
        self.network.keep(share for [share] in shares)

    def make(self, plan: Plan, parents: Sequence[Weights], scored: bool) -> tuple[Score | Layer, ...]:
        """Its fitness, then its layers. Without `scored` it only makes anew the weights of a recorded individual."""
        if plan.groups or plan.soup:
            self._found(plan, parents, default_rng(plan.seed))
        else:
            self._breed(plan, parents, default_rng(plan.seed))
        return self._result(scored)

    def score(self, weights: Weights | Merged, split: str) -> Score:
        self.network.genes.write(weights)
        return self._judged(split)

    def _result(self, scored: bool) -> tuple[Score | Layer, ...]:
        if not (genes := self.network.genes).finite():
            return Score(error=OVERFLOW), *genes.read()
        return self._judged(self.fitness_split) if scored else Score(), *genes.read()

    def _judged(self, split: str) -> Score:
        if split == "train":
            score = self.judge.score(self.network, split, self.spec.fitness_rows, self.row_details)
        else:
            score = self.judge.score(self.network, split)
        return replace(score, values={**score.values, DRIFT: self._drift()}) if self._base and score.values else score

    @torch.no_grad()
    def _drift(self) -> float:
        tensors = self.network.genes.tensors
        moved = sum(_squared_size(tensors[name] - base) for name, base in self._base.items())
        return float(np.sqrt(moved / sum(map(_squared_size, self._base.values()))))

    def _utilities(self, part: Part, plan: Plan) -> Tensor:
        """What each answer is worth to a row of each true label, for the plan's weighting and the current weights."""
        if not needs_sample(self.judge):
            return torch.eye(len(self.judge.labels))
        return utilities(
            self.judge, plan.aim, self.network.predict(part, SAMPLE), self.network.rows[part].targets[:SAMPLE]
        )

    def _breed(self, plan: Plan, parents: Sequence[Weights], rng: Generator) -> None:
        self.breed(self.network.genes, parents[0], parents[1], rng)
        self.network.genes.recall(parents[0])
        if steps := self.spec.adam_steps:
            training = self.spec.training
            losses = adam.label_losses(self.network, training.batch_size, rng)
            rate = training.learning_rate or adam.default_rate(self.network)
            adam.take_steps(self.network.genes, losses, steps, plan, rate, training.weight_decay, rng)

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


def _squared_size(tensor: Tensor) -> float:
    """Each row is summed alone, so that the result does not depend on the number of threads."""
    return float(torch.atleast_2d(tensor).square().sum(dim=-1).cpu().numpy().sum())
