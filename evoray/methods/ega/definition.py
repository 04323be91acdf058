"""EGA, as the engine sees it: a classifier's weights with the paper's mating, variation and choice of finalists."""

from collections.abc import Sequence
from typing import Any

from evoray.engine import Context, Definition, Host, Hosting, Progress, Services, Sets
from evoray.methods.common import classifiers
from evoray.methods.common.weight_archive import WeightArchive
from evoray.methods.common.weights import WeightEvolution, WeightView
from evoray.methods.ega.spec import EgaSpec
from evoray.methods.ega.strategy import Ega
from evoray.search.candidates import Candidate
from evoray.weights.problem import checkpoints_of, objectives_of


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
    return classifiers.checked(
        spec.model_copy(update={"evolve": spec.evolve or ["all"]}), sets, progress, random_founders
    )


def host(context: Context[EgaSpec]) -> Host:
    from evoray.evaluators import classifier
    from evoray.methods.ega import racing, variation

    return classifier.host(context, variation.breed, fits_heads=False, kind=racing.RacingBreeder)


def evolution(context: Context[EgaSpec], archive: WeightArchive, services: Services) -> WeightEvolution:
    from evoray.methods.ega.racing import RacingStore

    store = RacingStore(context, services.actors)
    return WeightEvolution(lambda context, store: Ega(context.spec, store.founders), context, archive, store)


DEFINITION: Definition[Any] = Definition(
    spec=EgaSpec,
    objectives=objectives_of,
    evolution=evolution,
    archive=lambda context: EgaArchive(context, context.spec.beta),
    view=WeightView,
    read_data=classifiers.read_data,
    resolve=resolve,
    workload=classifiers.workload,
    hosting=Hosting(classifiers.memory, host),
    export=classifiers.export,
)
