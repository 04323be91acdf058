"""EGA, as the engine sees it: the `weights` method with the paper's mating, variation and choice of finalists."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from evoray.engine import Context, Host, Progress, Sets
from evoray.methods.ega.method import Ega
from evoray.methods.ega.spec import EgaSpec
from evoray.methods.weights import definition as weights
from evoray.methods.weights.archive import WeightArchive
from evoray.search.interfaces import Candidate
from evoray.weights.problem import checkpoints_of


class EgaArchive(WeightArchive):
    """Only each generation's fittest competes on validation, and the last one stands beside the winner."""

    def entrants(self, new: list[Candidate]) -> list[Candidate]:
        return [each for each in self.population if not self.validation[each.id].error][:1]

    def non_dominated(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        best = super().non_dominated(candidates)
        return best + [each for each in self.entrants([]) if each not in best]


def resolve(spec: EgaSpec, sets: Sets, progress: Progress) -> EgaSpec:
    given = len(checkpoints_of(spec))
    random_founders = spec.population - given if spec.founders or not given else 0
    return weights.checked(spec.model_copy(update={"evolve": spec.evolve or ["all"]}), sets, progress, random_founders)


def host(context: Context[EgaSpec]) -> Host:
    from evoray.methods.ega import variation
    from evoray.methods.weights import classifier

    return classifier.host(context, variation.breed, fits_heads=False)


DEFINITION = replace(
    weights.DEFINITION,
    spec=EgaSpec,
    evolution=partial(weights.evolution, lambda context, store: Ega(context.spec, store.founders)),
    archive=lambda context: EgaArchive(context, context.spec.beta),
    resolve=resolve,
    host=host,
    successor=lambda values: None,
)
