"""What the strategies `es` and `merge` are made of, for classifiers and for language models alike."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from evoray.engine import Context, Sets
from evoray.methods.weights.archive import WeightArchive
from evoray.methods.weights.lines import Lines, aims_of
from evoray.methods.weights.merges import Merges
from evoray.methods.weights.method import founder_births
from evoray.search.interfaces import Method, Objective
from evoray.weights.problem import ES_BETA

if TYPE_CHECKING:
    from evoray.methods.weights.weight_store import WeightStore

FRONT = 20
"""The members that a front has room for, however small the population is."""
PASSES, FEWEST, MOST = 6, 8, 20
"""By default, `es` has the generations in which a line meets each train row so many times, within these limits."""


def sizes_of(spec: Any, objectives: list[Objective], sets: Sets, writes: bool = False) -> dict[str, int | None]:
    """The population, the generations and the fitness rows of a spec's strategy, where it gives none."""
    rows = PASSES * sum(len(data.splits["train"]) for data in sets.values())
    generations = min(max(math.ceil(rows / spec.es.steps / spec.es.rows_for(writes)), FEWEST), MOST)
    usual = {"ga": (20, 100, None), "es": (2 * len(aims_of(objectives)), generations, None), "merge": (12, 8, 256)}
    sizes = zip(("population", "generations", "fitness_rows"), usual[spec.strategy], strict=True)
    return {key: size for key, size in sizes if getattr(spec, key) is None}


def archive_of(context: Context[Any]) -> WeightArchive:
    """`es` learns from the train rows, so they cannot tell it how far to step."""
    return WeightArchive(context, sum(ES_BETA) / 2, "validation" if context.spec.strategy == "es" else "train", FRONT)


def method_of(context: Context[Any], store: "WeightStore") -> Method:
    spec, past = context.spec, context.journal.generations()
    if spec.strategy == "es":
        founding = partial(founder_births, store.founders, 0)
        return Lines(founding, context.objectives, spec.population, spec.es.rate, past[-1].state if past else None)
    size = (spec.population, spec.generations, spec.merge.groups)
    return Merges(store.founders, context.objectives, *size, bool(spec.model.name), past)
