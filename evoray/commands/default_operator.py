"""The default operator model: the most capable one that fits on the GPU next to an individual."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from evoray.commands.memory_plan import machine_with
from evoray.engine.memory_estimate import demand_of
from evoray.engine.specs import definition_of, given_values, read_spec
from evoray.errors import InputError
from evoray.runtime import gpu
from evoray.runtime.placement import GIB, Node, place
from evoray.spec.common import Ray
from evoray.spec.reading import Source

Values = Mapping[str, Any]
LARGER_OPERATORS = ("Qwen/Qwen3-4B-Instruct-2507", "HuggingFaceTB/SmolLM2-1.7B-Instruct")
"""The most capable first. Both are Apache-licensed and ungated, and answer without thinking."""
USABLE = 0.9
"""The fraction of a GPU's free memory to plan with, since the estimates are rough."""


def read_for_the_gpu(source: Source, overrides: Values | None, is_plan: bool = False) -> Any:
    overrides = overrides or {}
    spec = read_spec(source, overrides)
    chosen = larger_operator(source, [overrides], spec, is_plan=is_plan)
    return read_spec(source, {**overrides, **chosen}) if chosen else spec


def larger_operator(
    source: Source, trials: Sequence[Values], spec: Any, runs: int = 1, is_plan: bool = False
) -> Values:
    """The override that names an operator model which fits all `trials`. `spec` is the spec of one of them.

    It is empty if no larger model fits or is available.
    """
    if not _embeds_its_operator(spec):
        return {}
    given = (given_values(source, each).get("operator") or {} for each in trials)
    if any(each.keys() & {"name", "base_url", "serve"} for each in given) or not (node := _node(spec.ray, is_plan)):
        return {}
    if not all(_embeds_its_operator(read_spec(source, each)) for each in trials):
        return {}
    from evoray.models import hub

    for chosen in ({"operator.name": name} for name in LARGER_OPERATORS if hub.may_be_had(name)):
        with suppress(InputError):
            if all(_fits(read_spec(source, {**each, **chosen}), node, runs) for each in trials):
                return chosen
    return {}


def _embeds_its_operator(spec: Any) -> bool:
    return "operator" in type(spec).model_fields and "operator" in spec.roles() and spec.operator.embedded


def _fits(spec: Any, node: Node, runs: int) -> bool:
    """The user's own code may load anything, so it keeps all the memory that the small operator leaves free."""
    demand = replace(demand_of(spec, definition_of(spec.method).hosting.memory(spec)), runs=runs)
    return not demand.guessed and bool(place(demand, [node]))


def _node(settings: Ray, is_plan: bool) -> Node | None:
    """A cluster's GPUs cannot be measured yet, so their size comes from `ray.gpu_memory`."""
    is_cluster = (settings.address or os.environ.get("RAY_ADDRESS", "local")) != "local"
    free = gpu.free_memory() if gpu.is_installed() and not is_cluster else ()
    if not free and settings.gpu_memory and (is_plan or (is_cluster and settings.gpus)):
        free = (settings.gpu_memory * GIB,) * max(1, settings.gpus)
    return machine_with([USABLE * each for each in free]) if free else None
