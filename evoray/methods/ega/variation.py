"""How EGA makes a child (section 3.1). This runs in an actor."""

from numpy.random import Generator

from evoray.methods.ega.spec import EgaSpec
from evoray.weights.genome import Genes, Weights
from evoray.weights.operators import add_uniform, cross


def breed(spec: EgaSpec, genes: Genes, near: Weights, far: Weights, rng: Generator) -> None:
    cross(genes, near, far, lambda: lambda tensor: spec.beta)
    if rng.random() < spec.mutation.probability:
        embeddings = genes.model.get_input_embeddings().weight
        is_narrow = spec.mutation.reach == "embeddings" and embeddings.requires_grad
        add_uniform([embeddings] if is_narrow else list(genes.tensors.values()), spec.mutation.share, rng)
