"""What an actor hosts for a classifier under `strategy=es`."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from transformers import PreTrainedModel

from evoray.spec.weights import StrategySpec
from evoray.weights import operators
from evoray.weights.breeder import Breeder
from evoray.weights.es.probe import Probe
from evoray.weights.es.sites import EmbeddingSite, Site, block_outputs
from evoray.weights.es.walk import Walk
from evoray.weights.genome import Weights, is_head
from evoray.weights.problem import ES_BETA, Plan
from evoray.weights.rows import Index, Part


def sites_of(model: PreTrainedModel, evolving: Sequence[str]) -> list[Site]:
    """Of the evolving tensors, those of the token embeddings, of each block's output, and of the head."""
    body = {model.get_input_embeddings(), *block_outputs(model)}
    return [
        (EmbeddingSite if isinstance(module, nn.Embedding) else Site)(f"{name}.weight", module)
        for name, module in model.named_modules()
        if f"{name}.weight" in evolving and (module in body or (is_head(name, model) and isinstance(module, nn.Linear)))
    ]


class EsTrainer(Breeder):
    spec: StrategySpec

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        self.sites = sites_of(self.network.model, list(self.network.genes.tensors))

    @torch.no_grad()
    def _breed(self, plan: Plan, parents: Sequence[Weights], rng: Generator) -> None:
        network, settings = self.network, self.spec.es
        operators.cross(network.genes, parents[0], parents[1], operators.uniform_beta(ES_BETA, "layer", rng))
        network.genes.recall(parents[0])
        walk = Walk(self.sites, network.genes.memory, plan.rate, rng)
        train = {name: rows for (name, split), rows in network.rows.items() if split == "train"}
        worth = {name: self._utilities((name, "train"), plan) for name in train}
        sizes = {name: (len(rows), settings.rows_for(writes=False)) for name, rows in train.items()}
        for name, rows in islice(walk.batches(sizes, plan.aim), settings.steps):
            logits = self._mirrored((name, "train"), rows, probe := walk.probe(name, len(rows)))
            walk.follow_logits(name, probe, logits, worth[name][train[name].targets[rows]].to(logits.device))

    def _mirrored(self, part: Part, rows: Index, probe: Probe) -> Tensor:
        """The logits of each of a probe's passes. Both passes of a row are in one batch."""
        network, places = self.network, {row: place for place, row in enumerate(rows)}
        logits = torch.empty(2 * len(rows), len(self.judge.labels), device=network.model.device)
        for batch in network.batches(part, rows, copies=2):
            twice, own = np.tile(batch, 2), torch.tensor([places[row] for row in batch])
            passes, lengths = torch.cat([own, own + len(rows)]), torch.tensor(network.rows[part].lengths[twice])
            with probe.watching(passes, torch.arange(int(lengths.max())) < lengths[:, None]):
                logits[passes] = network.logits(part, twice)
        return logits
