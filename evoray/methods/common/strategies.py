"""What the strategies `adam`, `es` and `merge` are made of, for classifiers and for language models alike."""

import math
from functools import partial
from typing import TYPE_CHECKING, Any

from evoray.engine import Context, Sets
from evoray.methods.common.weight_archive import TrainedArchive, WeightArchive
from evoray.operators.weights.descent import Descent
from evoray.operators.weights.lines import Lines, weightings_of
from evoray.operators.weights.merges import Merges
from evoray.operators.weights.plans import founder_proposals
from evoray.search.candidates import Objective
from evoray.search.loop import Strategy
from evoray.weights.problem import EPOCHS, ES_BETA, HEAD_EPOCHS

if TYPE_CHECKING:
    from evoray.evaluators.weight_store import WeightStore

FRONT = 20
"""The members that a front has room for, however small the population is."""
PASSES, FEWEST, MOST = 6, 8, 20
"""By default, `es` has the generations in which a line meets each train row so many times, within these limits."""
ROUNDS = 6
"""By default, `adam` divides its epochs among at least so many generations."""
FEWEST_BATCHES = 32
"""An epoch counts as at least so many steps, since a few steps teach a model nothing."""
HEADS = 20
"""How many heads `adam` begins with on a frozen encoder, where they cost next to nothing."""


def sizes_of(spec: Any, objectives: list[Objective], sets: Sets, writes: bool = False) -> dict[str, int]:
    """The sizes of a spec's strategy, where it gives none."""
    train, validation = (sum(len(data.splits[split]) for data in sets.values()) for split in ("train", "validation"))
    lines = 2 * len(weightings_of(objectives))
    of_es = min(max(math.ceil(PASSES * train / spec.es.steps / spec.es.rows_for(writes)), FEWEST), MOST)
    if spec.strategy == "adam":
        steps, generations = _rounds(spec, train, validation)
        # A reward of replies may leave most of the work to `es`.
        usual = {"population": lines, "adam_steps": steps, "generations": max(generations, of_es if writes else 0)}
    elif spec.strategy == "es":
        usual = {"population": lines, "generations": of_es}
    elif spec.strategy == "merge":
        usual = {"population": 12, "generations": 8, "fitness_rows": 256}
    else:
        usual = {"population": 20, "generations": 100}
    return {key: size for key, size in usual.items() if getattr(spec, key) == type(spec).model_fields[key].default}


def _rounds(spec: Any, train: int, validation: int) -> tuple[int, int]:
    """A child's steps, and the generations in which a line then takes the epochs of `evoray train`.

    A generation is short, so that a cap loses little, but its steps take several times as long as its validation.
    """
    epochs, batch = HEAD_EPOCHS if _is_head_alone(spec) else EPOCHS, spec.training.batch_size
    total = epochs * max(FEWEST_BATCHES, math.ceil(train / batch))
    worthwhile = max(FEWEST_BATCHES, math.ceil(2 * validation / batch)) * epochs // EPOCHS
    steps = spec.adam_steps or min(math.ceil(total / ROUNDS), worthwhile)
    return steps, math.ceil(total / steps)


def _is_head_alone(spec: Any) -> bool:
    return getattr(spec, "evolve", None) == ["head"]


def archive_of(context: Context[Any]) -> WeightArchive:
    kind = TrainedArchive if context.spec.strategy == "adam" else WeightArchive
    return kind(context, sum(ES_BETA) / 2, FRONT)


def strategy_of(context: Context[Any], store: "WeightStore") -> Strategy:
    spec, past = context.spec, context.journal.generations()
    state = past[-1].state if past else None
    founding = partial(founder_proposals, store.founders, HEADS if _is_head_alone(spec) and spec.adam_steps else 0)
    if spec.strategy == "adam":
        return Descent(founding, context.objectives, spec.population, store, state)
    if spec.strategy == "es":
        return Lines(founding, context.objectives, spec.population, spec.es.rate, state)
    size = (spec.population, spec.generations, spec.merge.groups)
    return Merges(store.founders, context.objectives, *size, bool(spec.model.name), past)
