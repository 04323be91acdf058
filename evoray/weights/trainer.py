"""What an actor hosts for a classifier under `strategy=adam`."""

from collections.abc import Sequence

from numpy.random import Generator

from evoray.weights import adam, operators
from evoray.weights.breeder import Breeder
from evoray.weights.genome import Weights
from evoray.weights.problem import ES_BETA, Plan, shares_of

RATE_TIMES_WIDTH = 0.06
"""A wider encoder needs a lower learning rate. This gives MiniLM 1.6e-4, BERT-base 7.8e-5 and BERT-large 5.9e-5."""
SCRATCH_RATE = 1e-3
"""The learning rate of the random encoder, which has nothing to forget."""


class Trainer(Breeder):
    def _breed(self, plan: Plan, parents: Sequence[Weights], rng: Generator) -> None:
        network, spec = self.network, self.spec
        operators.cross(network.genes, parents[0], parents[1], operators.uniform_beta(ES_BETA, "layer", rng))
        network.genes.recall(parents[0])
        shares = shares_of(plan.aim, [name for name, split in network.rows if split == "train"])
        worth = {name: share * self._utilities((name, "train"), plan) for name, share in shares.items() if share}
        losses = adam.label_losses(network, spec.training.batch_size, adam.row_order(spec.seed, plan), worth)
        rate = spec.training.learning_rate or self._usual_rate()
        adam.take_steps(network.genes, losses, spec.adam_steps, plan, rate, spec.training.weight_decay, rng)

    def _usual_rate(self) -> float:
        if adam.only_head(self.network):
            return adam.HEAD_RATE
        is_pretrained = self.spec.model.name or self.spec.founders
        return RATE_TIMES_WIDTH / self.network.model.config.hidden_size if is_pretrained else SCRATCH_RATE
