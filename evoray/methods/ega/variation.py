"""How EGA makes a child (section 3.1). This runs in an actor."""

from numpy.random import Generator

from evoray.methods.ega.spec import EgaSpec
from evoray.weights.genome import Genes, Weights
from evoray.weights.operators import add_uniform, cross


def breed(spec: EgaSpec, genes: Genes, near: Weights, far: Weights, rng: Generator) -> None:
    cross(genes, near, far, lambda: lambda tensor: spec.beta)
    if rng.random() < spec.mutation.probability:
        add_uniform(genes, spec.mutation.share, rng)
