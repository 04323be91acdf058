"""The `weights` method, as the engine sees it. torch is imported only by the functions that need it."""

from collections import Counter
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, TypeVar

from evoray.engine import (
    Context,
    Definition,
    Evolution,
    Host,
    MemoryNeed,
    Progress,
    Services,
    Sets,
    Workload,
    read_sets,
)
from evoray.errors import InputError
from evoray.formatting import listed, tally
from evoray.methods.weights import strategies
from evoray.methods.weights.archive import WeightArchive
from evoray.methods.weights.kind import are_classifiers, is_language_model
from evoray.methods.weights.method import Weights
from evoray.methods.weights.spec import WeightsSpec
from evoray.methods.weights.view import WeightView
from evoray.search.interfaces import Method
from evoray.spec.weights import DRIFT, WeightSearchSpec
from evoray.storage.result import Member, Result
from evoray.weights.problem import BUILT_IN, checkpoints_of, labels_of, objectives_of

if TYPE_CHECKING:
    from evoray.methods.weights.evolution import MethodOf
    from evoray.methods.weights.weight_store import WeightStore

S = TypeVar("S", bound=WeightSearchSpec)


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
    return checked(spec, sets, progress, int(not names), may_drift=spec.takes_steps and bool(names))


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


def checked(spec: S, sets: Sets, progress: Progress, random_founders: int, may_drift: bool = False) -> S:
    """Check a spec, and say what it will do. By default a single model evolves its head, and several all weights."""
    if unknown := [name for name in spec.metrics if name not in BUILT_IN and ":" not in name]:
        raise InputError(f"objectives: there is no {listed(unknown)}. Give {', '.join(BUILT_IN)} or module:function.")
    if DRIFT in spec.objectives and (not may_drift or spec.evolve == ["head"]):
        raise InputError(
            "objectives: drift needs strategy=adam or es, a model to drift from, and more than its head to evolve."
        )
    labels_of(sets)
    groups, work = Counter(checkpoint.group for checkpoint in checkpoints_of(spec)), workload(spec, sets)
    if groups.total() > spec.population and spec.strategy == "ga":
        raise InputError(f"{groups.total()} founders do not fit a population of {spec.population}.")
    evolve = spec.evolve or ["all" if groups.total() > 1 else "head"]
    progress.say(f"Start: {tally(groups + Counter(random=random_founders))}.")
    steps = f"{spec.adam_steps} gradient steps a child" if spec.adam_steps else "no gradients"
    size = f"{spec.population * (spec.generations + 1):,} candidates on {work.fitness_rows:,} train rows"
    progress.say(f"Search: about {size}, strategy={spec.strategy}, evolve={','.join(evolve)}, {steps}.")
    return spec.model_copy(update={"evolve": evolve})


def workload(spec: WeightSearchSpec, sets: Sets) -> Workload:
    """The confirmation scores two members on validation, and the frozen layers read the test rows once."""
    train = sum(len(data.splits["train"][: spec.fitness_rows]) for data in sets.values())
    validation, test = (sum(len(data.splits[split]) for data in sets.values()) for split in ("validation", "test"))
    return Workload(spec.population, spec.population, train, test_rows=test, final_rows=2 * validation + test)


def evolution(method_of: "MethodOf", context: Context[Any], archive: WeightArchive, services: Services) -> Evolution:
    from evoray.methods.weights.classifier import ClassifierStore
    from evoray.methods.weights.evolution import WeightEvolution

    return WeightEvolution(method_of, context, archive, ClassifierStore(context, services.actors, archive))


def method_of(context: Context[WeightsSpec], store: "WeightStore") -> Method:
    from evoray.methods.weights.hybrid import Hybrid

    if (spec := context.spec).strategy != "ga":
        return strategies.method_of(context, store)
    return Hybrid(spec, store.founders, store) if spec.adam_steps else Weights(spec, store.founders)


def archive(context: Context[WeightsSpec]) -> WeightArchive:
    return WeightArchive(context, fmean(context.spec.beta)) if context.spec.beta else strategies.archive_of(context)


def memory(spec: WeightSearchSpec) -> MemoryNeed:
    from evoray.methods.weights import classifier

    return classifier.memory(spec)


def host(context: Context[WeightsSpec]) -> Host:
    from evoray.methods.weights import classifier, variation
    from evoray.weights.breeder import Breeder
    from evoray.weights.es.walker import Walker
    from evoray.weights.trainer import Trainer

    spec = context.spec
    fits_heads = spec.head == "fitted" and bool(spec.model.name or spec.founders)
    kind = {"adam": Trainer, "es": Walker}.get(str(spec.strategy), Breeder)
    return classifier.host(context, variation.breed, fits_heads, kind)


def export(run: Path, member: Member, result: Result) -> Mapping[str, bytes]:
    from evoray.methods.weights import classifier

    return classifier.model_files(run, member)


DEFINITION: Definition[Any] = Definition(
    spec=WeightsSpec,
    objectives=objectives_of,
    evolution=partial(evolution, method_of),
    archive=archive,
    view=WeightView,
    read_data=lambda spec, progress: read_sets(spec.data.each(), spec.seed, progress),
    resolve=resolve,
    workload=workload,
    memory=memory,
    host=host,
    export=export,
    successor=lambda values: "adapter" if is_language_model(values) else None,
    # New rows belong to none of `data.sets`, so the objectives are the metrics themselves.
    for_new_rows=lambda spec: spec.model_copy(update={"data": spec.data.model_copy(update={"sets": {}})}),
    cure="Check that the objective gives numbers, or start a run with a smaller beta, mutation or learning rate.",
)
