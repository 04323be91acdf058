"""How many actors to start, and which share of a GPU or of the cores each gets."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from evoray.errors import InputError

GIB = 2**30
PROCESS = 0.6 * GIB
"""RAM of a process that has imported torch and transformers."""
CUDA_PROCESS = 1.5 * GIB
CUDA_CONTEXT = 0.5 * GIB
STEP = 10_000
"""Ray counts shares in steps of 1/10,000."""


@dataclass(frozen=True)
class Node:
    """What is free on one machine."""

    cores: int
    ram: float
    gpus: int = 0
    gpu_memory: float | None = None
    """Free on its fullest GPU. None where the GPUs are only logical, so that models run on the CPU."""


@dataclass(frozen=True)
class Demand:
    population: int
    actors: Literal["auto"] | int
    individual: float
    """Bytes for an individual's models and activations, or 0 where scoring loads no model."""
    operator: float
    """The same for the embedded operator."""


@dataclass(frozen=True)
class Share:
    threads: int
    cpus: float = 0
    gpus: float = 0


@dataclass(frozen=True)
class Placement:
    actors: int
    individual: Share
    operator: Share
    reason: str
    overlap: bool
    """False where the operator and the individuals would compete for cores. They then take turns with all of them."""


def place(demand: Demand, nodes: Sequence[Node]) -> Placement:
    """The placement, or an error with demand and supply: Ray would wait for ever for an actor that cannot fit."""
    nodes = [node for node in nodes if node.gpus] or [node for node in nodes if node.cores]
    if not nodes:
        raise InputError(
            "The run needs 1 core or more, and the Ray cluster has 0 free. Wait for its other jobs to end."
        )
    on_gpu = bool(nodes[0].gpus)
    wanted = demand.population if on_gpu else min(demand.population, sum(node.cores for node in nodes))
    counts = range(wanted, 0, -1) if demand.actors == "auto" else [demand.actors]
    for count in counts if demand.individual else [0]:
        if placement := (_on_gpus if on_gpu else _on_cores)(count, demand, nodes):
            return placement
    raise InputError(_shortage(count, demand, nodes))


def _on_gpus(count: int, demand: Demand, nodes: Sequence[Node]) -> Placement | None:
    """Each GPU is cut into k slots, with k as small as it can be. The operator takes as many as its memory needs."""
    gpus, memory = sum(node.gpus for node in nodes), _gpu_memory(nodes)
    for k in range(max(1, math.ceil(count / gpus)), STEP + 1):
        slots = math.ceil(k * (demand.operator + CUDA_CONTEXT) / memory) if memory and demand.operator else 0
        if slots <= k and count + slots <= k * gpus:
            break
    else:
        return None
    held = [min(count, k * node.gpus) for node in nodes]
    if memory and count and demand.individual + CUDA_CONTEXT > memory / k:
        return None
    if any(_ram(actors, demand, bool(memory)) > node.ram for actors, node in zip(held, nodes, strict=True)):
        return None
    threads = max(1, min(node.cores // max(1, actors + bool(slots)) for actors, node in zip(held, nodes, strict=True)))
    operator = Share(threads, gpus=slots * (STEP // k) / STEP) if slots else Share(max(1, _fewest_cores(nodes)))
    why = "one for each individual" if count >= demand.population else "as many as fit, so individuals take turns"
    kind = "GPU" if memory else "logical GPU"
    reason = f"{_actors(count)} with 1/{k} of a {kind} each: {_why(demand, why)}."
    if demand.operator:
        reason += f" The operator gets {slots}/{k} of a GPU." if slots else " The operator runs on the CPU."
    return Placement(count, Share(threads, gpus=STEP // k / STEP), operator, reason, bool(slots or not demand.operator))


def _on_cores(count: int, demand: Demand, nodes: Sequence[Node]) -> Placement | None:
    cores = sum(node.cores for node in nodes)
    crowd = max(1, math.ceil(count / cores))
    threads = max(t for t in range(1, _fewest_cores(nodes) + 1) if t == 1 or sum(n.cores // t for n in nodes) >= count)
    if any(_ram(min(count, crowd * node.cores // threads), demand, False) > node.ram for node in nodes):
        return None
    why = (
        "one a core"
        if count == cores
        else "one for each individual"
        if count == demand.population
        else "as many as fit in RAM"
    )
    reason = f"{_actors(count)} with {threads} of {cores} cores each: {_why(demand, f'no GPU is free, so {why}')}."
    if demand.operator:
        reason += f" The operator takes its turns with {_fewest_cores(nodes)} cores."
    share = Share(threads, cpus=threads * (STEP // crowd) / STEP)
    return Placement(count, share, Share(_fewest_cores(nodes)), reason, not (demand.operator and count))


def _ram(actors: int, demand: Demand, cuda: bool) -> float:
    """On any one node. Each has to have room for the operator, since Ray chooses where it goes."""
    needs = [demand.individual] * actors + [demand.operator] * bool(demand.operator)
    return CUDA_PROCESS * len(needs) if cuda else sum(needs) + PROCESS * len(needs)


def _gpu_memory(nodes: Sequence[Node]) -> float | None:
    return min((node.gpu_memory for node in nodes if node.gpu_memory), default=None)


def _fewest_cores(nodes: Sequence[Node]) -> int:
    return min(node.cores for node in nodes)


def _actors(count: int) -> str:
    return "1 actor" if count == 1 else f"{count} actors"


def _why(demand: Demand, automatic: str) -> str:
    if not demand.individual:
        return "scoring loads no model"
    return automatic if demand.actors == "auto" else f"actors={demand.actors}"


def _shortage(count: int, demand: Demand, nodes: Sequence[Node]) -> str:
    memory = _gpu_memory(nodes)
    need = f"{_ram(count, demand, bool(memory)) / GIB:.1f} GiB of RAM"
    have = f"{sum(node.ram for node in nodes) / GIB:.1f} GiB of RAM on {len(nodes)} node(s)"
    if memory:
        total = count * (demand.individual + CUDA_CONTEXT) + (demand.operator and demand.operator + CUDA_CONTEXT)
        need += f" and {total / GIB:.1f} GiB of GPU memory"
        have += f" and {sum(node.gpus for node in nodes)} GPU(s) with {memory / GIB:.1f} GiB each"
    who = _actors(count) + (" and the embedded operator" if demand.operator else "")
    return f"Demand: {need}, for {who}.\nSupply: {have}.\nLower actors, or choose a smaller model or an endpoint."
