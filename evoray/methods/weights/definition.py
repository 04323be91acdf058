"""The `weights` method, as the engine sees it. torch is imported only by the functions that need it."""

from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

from evoray.engine import (
    Context,
    Definition,
    Host,
    Hosting,
    Progress,
    Sets,
)
from evoray.errors import InputError
from evoray.methods.common import classifiers, strategies
from evoray.methods.common.weight_archive import WeightArchive
from evoray.methods.common.weights import WeightView
from evoray.methods.weights.kind import are_classifiers
from evoray.methods.weights.spec import WeightsSpec
from evoray.operators.weights.genetic import Genetic
from evoray.search.loop import Strategy
from evoray.spec.weights import DRIFT
from evoray.weights.problem import BUILT_IN, checkpoints_of, objectives_of

if TYPE_CHECKING:
    from evoray.evaluators.weight_store import WeightStore


def resolve(spec: WeightsSpec, sets: Sets, progress: Progress) -> WeightsSpec:
    names = [each.name for each in checkpoints_of(spec)]
    spec = spec.model_copy(update={"strategy": spec.strategy or _strategy_for(spec, names)})
    if spec.takes_steps and not spec.evolve:
        spec = spec.model_copy(update={"evolve": _moved_by_steps(spec, names)})
    inferred: dict[str, Any] = strategies.sizes_of(spec, objectives_of(spec), sets)
    if spec.strategy == "ga":
        chance, usual = spec.mutation.probability, 0.0 if spec.adam_steps else 0.5
        mutation = spec.mutation.model_copy(update={"probability": usual if chance is None else chance})
        inferred |= {"beta": spec.beta or [0.0, 0.5 if spec.adam_steps else 1.5], "mutation": mutation}
    elif spec.strategy == "merge" and (len(names) < 2 or not are_classifiers(spec, names)):
        raise InputError("strategy=merge expects founders=[...] with two or more fine-tuned classifiers.")
    spec = spec.model_copy(update=inferred)
    return classifiers.checked(spec, sets, progress, int(not names), may_drift=spec.takes_steps and bool(names))


def _strategy_for(spec: WeightsSpec, names: list[str]) -> str:
    """Gradient steps, unless the founders are there to be merged, or `ga` can search the user's metric directly."""
    if DRIFT in spec.objectives or not names:
        return "adam"
    if len(names) > 1 and are_classifiers(spec, names):
        return "merge"
    is_head_alone = spec.evolve == ["head"] or (not spec.evolve and len(names) == 1)
    return "ga" if spec.fitness_rows or (is_head_alone and not {*spec.metrics} <= {*BUILT_IN}) else "adam"


def _moved_by_steps(spec: WeightsSpec, names: list[str]) -> list[str]:
    if not names:
        return ["*.word_embeddings", "head"]
    return ["all" if spec.strategy == "es" or DRIFT in spec.objectives or len(names) > 1 else "head"]


def strategy_of(context: Context[WeightsSpec], store: "WeightStore") -> Strategy:
    from evoray.operators.weights.hybrid import Hybrid

    if (spec := context.spec).strategy != "ga":
        return strategies.strategy_of(context, store)
    return Hybrid(spec, store.founders, store) if spec.adam_steps else Genetic(spec, store.founders)


def archive(context: Context[WeightsSpec]) -> WeightArchive:
    return WeightArchive(context, fmean(context.spec.beta)) if context.spec.beta else strategies.archive_of(context)


def host(context: Context[WeightsSpec]) -> Host:
    from evoray.evaluators import classifier
    from evoray.methods.weights import variation
    from evoray.weights.breeder import Breeder
    from evoray.weights.es.trainer import EsTrainer
    from evoray.weights.trainer import Trainer

    spec = context.spec
    fits_heads = spec.head == "fitted" and bool(spec.model.name or spec.founders)
    kind = {"adam": Trainer, "es": EsTrainer}.get(str(spec.strategy), Breeder)
    return classifier.host(context, variation.breed, fits_heads, kind)


DEFINITION: Definition[Any] = Definition(
    spec=WeightsSpec,
    objectives=objectives_of,
    evolution=partial(classifiers.evolution, strategy_of),
    archive=archive,
    view=WeightView,
    read_data=classifiers.read_data,
    resolve=resolve,
    workload=classifiers.workload,
    hosting=Hosting(classifiers.memory, host),
    export=classifiers.export,
)
