"""What the searches for a classifier's weights share. torch is imported only by the functions that need it."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from evoray.data.dataset import Sets
from evoray.engine import Context, Evolution, MemoryNeed, Services, Workload
from evoray.engine.data_sets import read_sets
from evoray.errors import InputError
from evoray.formatting import listed, tally
from evoray.methods.common.weight_archive import WeightArchive
from evoray.methods.common.weights import StrategyOf, WeightEvolution
from evoray.report.progress import Progress
from evoray.spec.weights import DRIFT, WeightSearchSpec
from evoray.storage.result import Member, Result
from evoray.weights.problem import BUILT_IN, checkpoints_of, labels_of

S = TypeVar("S", bound=WeightSearchSpec)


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


def evolution(strategy_of: StrategyOf, context: Context[Any], archive: WeightArchive, services: Services) -> Evolution:
    from evoray.evaluators.classifier import ClassifierStore

    return WeightEvolution(strategy_of, context, archive, ClassifierStore(context, services.actors))


def memory(spec: WeightSearchSpec) -> MemoryNeed:
    from evoray.evaluators import classifier

    return classifier.memory(spec)


def export(run: Path, member: Member, result: Result, merged: bool) -> Mapping[str, bytes]:
    from evoray.evaluators import classifier

    return classifier.model_files(run, member)


def read_data(spec: WeightSearchSpec, progress: Progress) -> Sets:
    return read_sets(spec.data.each(), spec.seed, progress)
