"""The `weights` method, as the engine sees it. torch is imported only by the functions that need it."""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

from evoray.engine import Context, Definition, Evolution, Host, MemoryNeed, Progress, Sets, Workload, read_sets
from evoray.errors import InputError
from evoray.formatting import listed, tally
from evoray.methods.weights.archive import WeightArchive
from evoray.methods.weights.method import Weights
from evoray.methods.weights.spec import WeightsSpec
from evoray.methods.weights.view import WeightView
from evoray.search.interfaces import Method
from evoray.spec.weights import WeightSearchSpec
from evoray.storage.result import Member, Result
from evoray.weights.problem import BUILT_IN, checkpoints_of, labels_of, objectives_of

S = TypeVar("S", bound=WeightSearchSpec)


def resolve(spec: S, sets: Sets, progress: Progress, random_founders: int = 0) -> S:
    """By default a single model evolves its head, and several evolve all their weights."""
    if unknown := [name for name in spec.objectives if name not in BUILT_IN and ":" not in name]:
        raise InputError(f"objectives: there is no {listed(unknown)}. Give {', '.join(BUILT_IN)} or module:function.")
    labels_of(sets)
    groups, work = Counter(checkpoint.group for checkpoint in checkpoints_of(spec)), workload(spec, sets)
    evolve = spec.evolve or ["all" if groups.total() > 1 else "head"]
    progress.say(f"Start: {tally(groups + Counter(random=random_founders))}.")
    steps = f"{spec.adam_steps} gradient steps a child" if spec.adam_steps else "no gradients"
    size = f"{spec.population * (spec.generations + 1):,} candidates on {work.fitness_rows:,} train rows"
    progress.say(f"Search: about {size}, evolve={','.join(evolve)}, {steps}.")
    return spec.model_copy(update={"evolve": evolve})


def workload(spec: WeightSearchSpec, sets: Sets) -> Workload:
    """The confirmation scores two members on validation, and the frozen layers read the test rows once."""
    train = sum(len(data.splits["train"][: spec.fitness_rows]) for data in sets.values())
    validation, test = (sum(len(data.splits[split]) for data in sets.values()) for split in ("validation", "test"))
    return Workload(spec.population, spec.population, train, test_rows=test, final_rows=2 * validation + test)


def evolution(kind: Callable[..., Method], *parts: Any) -> Evolution:
    from evoray.methods.weights.evolution import WeightEvolution

    return WeightEvolution(kind, *parts)


def memory(spec: WeightSearchSpec) -> MemoryNeed:
    from evoray.methods.weights import evolution

    return evolution.memory(spec)


def host(context: Context[WeightsSpec]) -> Host:
    from evoray.methods.weights import evolution, variation

    return evolution.host(context, variation.breed, fits_heads=context.spec.head == "fitted")


def export(run: Path, member: Member, result: Result) -> Mapping[str, bytes]:
    from evoray.methods.weights import evolution

    return evolution.model_files(run, member)


DEFINITION: Definition[Any] = Definition(
    spec=WeightsSpec,
    objectives=objectives_of,
    evolution=partial(evolution, Weights),
    archive=lambda context: WeightArchive(context, fmean(context.spec.beta)),
    view=WeightView,
    read_data=lambda spec, progress: read_sets(spec.data.each(), spec.seed, progress),
    resolve=resolve,
    workload=workload,
    memory=memory,
    host=host,
    export=export,
    # New rows belong to none of `data.sets`, so the objectives are the metrics themselves.
    for_new_rows=lambda spec: spec.model_copy(update={"data": spec.data.model_copy(update={"sets": {}})}),
    cure="Check that the objective gives numbers, or start a run with a smaller beta, mutation or learning rate.",
)
