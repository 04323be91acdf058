"""How `strategy=ga` makes a child. This runs in an actor."""

from numpy.random import Generator

from evoray.methods.weights.spec import WeightsSpec
from evoray.weights.genome import Genes, Weights
from evoray.weights.operators import add_scaled, cross, uniform_beta


def breed(spec: WeightsSpec, genes: Genes, near: Weights, far: Weights, rng: Generator) -> None:
    assert spec.beta and spec.mutation.probability is not None
    cross(genes, near, far, uniform_beta(spec.beta, rng.choice(spec.beta_per), rng))
    if rng.random() < spec.mutation.probability:
        add_scaled(genes, spec.mutation.scale, rng)
