"""Where a run's actors would go, and how they would divide a GPU's memory, for a dry run. It starts no Ray."""

from collections.abc import Sequence

import joblib
import psutil

from evoray.engine.memory_estimate import MemoryNeed, demand_of, operator_memory, served_models
from evoray.errors import InputError
from evoray.formatting import counted
from evoray.runtime.gpu import usable_gpus
from evoray.runtime.placement import CUDA_CONTEXT, GIB, Node, place
from evoray.spec.common import Spec


def memory_plan(spec: Spec, individual: MemoryNeed) -> str:
    demand = demand_of(spec, individual)
    if not (demand.individual or demand.operator or demand.servers):
        return "Placement: No actors, since no model is loaded here."
    node = machine_with(usable_gpus().free or ([spec.ray.gpu_memory * GIB] if spec.ray.gpu_memory else []))
    try:
        placement = place(demand, [node])
    except InputError as error:
        if spec.ray.gpu_memory:
            raise
        return f"Placement: it does not fit this machine, though a cluster may have room.\n{error}"
    lines = [f"Placement, with this machine's cores and RAM: {placement.reason}"]
    if not node.gpu_memory:
        return f"{lines[0]}\nThere is no GPU here that torch can use. Set ray.gpu_memory=GIB to plan for one."
    lines.append(f"Memory plan for {counted(node.gpus, 'GPU')} of {node.gpu_memory / GIB:.1f} GiB:")
    for name, (_, model) in served_models(spec).items():
        size = f"{model.server.memory:.1f} GiB, and {_gib(CUDA_CONTEXT)} of CUDA context"
        lines.append(f"  {model.serve} for {name}: {size}")
    if (operator := operator_memory(spec)).total:
        lines.append(f"  the operator: {_parts(operator, placement.operator.memory)}")
    if placement.actors:
        parts = _parts(individual, placement.individual.memory)
        lines.append(f"  {counted(placement.actors, 'actor')}, each: {parts}")
    if individual.waiting:
        size = f"{individual.waiting / 2**20:.1f} MiB"
        lines.append(
            f"  {spec.population} individuals: each an adapter of {size}, which takes its turn on an actor's base"
        )
    return "\n".join(lines)


def machine_with(free: Sequence[float]) -> Node:
    """This machine's cores and RAM, with one GPU for each entry of `free`, which is in bytes."""
    return Node(joblib.cpu_count(), psutil.virtual_memory().available, len(free), min(free, default=None))


def _parts(need: MemoryNeed, cap: float | None) -> str:
    return (
        f"{_gib(CUDA_CONTEXT)} of CUDA context, {_gib(need.models)} of models and {_gib(need.activations)} of "
        f"activations; its allocator is capped at {_gib(cap or 0)}"
    )


def _gib(size: float) -> str:
    return f"{size / GIB:.2f} GiB"
