"""How many actors to start, and which share of a GPU or of the cores each gets."""

import math
from bisect import bisect_left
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
    """The operator takes the share that its memory needs, and the individuals the largest that leaves each a place.

    Ray packs shares, so smaller ones would crowd one GPU and leave another idle.
    """
    gpus, memory = sum(node.gpus for node in nodes), _gpu_memory(nodes)
    taken = math.ceil(STEP * (demand.operator + CUDA_CONTEXT) / memory) if memory and demand.operator else 0
    steps = bisect_left(range(1, STEP + 1), True, key=lambda s: (STEP - taken) // s + STEP // s * (gpus - 1) < count)
    if taken > STEP or not steps or (memory and count and demand.individual + CUDA_CONTEXT > memory * steps / STEP):
        return None
    held = {node: min(count, STEP // steps * node.gpus) for node in nodes}
    if any(_ram(actors, demand, bool(memory)) > node.ram for node, actors in held.items()):
        return None
    threads = max(1, min(node.cores // (actors + bool(taken) or 1) for node, actors in held.items()))
    share = f"{steps / STEP:g}" if taken else f"1/{STEP // steps}"
    reason = _reason(count, f"{share} of a {'GPU' if memory else 'logical GPU'}", demand, "as many as fit in memory")
    individual = Share(threads, gpus=steps / STEP)
    if not taken:
        return _taking_turns(count, individual, reason, demand, nodes)
    reason += f" The operator gets {taken / STEP:g} of a GPU."
    return Placement(count, individual, Share(threads, gpus=taken / STEP), reason, overlap=True)


def _on_cores(count: int, demand: Demand, nodes: Sequence[Node]) -> Placement | None:
    cores = sum(node.cores for node in nodes)
    crowd = max(1, math.ceil(count / cores))
    fitting = (t for t in range(1, _fewest_cores(nodes) + 1) if sum(node.cores // t for node in nodes) >= count)
    threads = max(fitting, default=1)
    if any(_ram(min(count, crowd * node.cores // threads), demand, False) > node.ram for node in nodes):
        return None
    limit = "no GPU is free, so one a core" if count == cores else "as many as fit in RAM"
    reason = _reason(count, f"{threads if crowd == 1 else f'1/{crowd}'} of {cores} cores", demand, limit)
    return _taking_turns(count, Share(threads, cpus=threads * (STEP // crowd) / STEP), reason, demand, nodes)


def _taking_turns(count: int, individual: Share, reason: str, demand: Demand, nodes: Sequence[Node]) -> Placement:
    """An operator on the CPU gets a node's cores, and the individuals wait meanwhile."""
    threads = max(1, _fewest_cores(nodes))
    if demand.operator:
        reason += f" The operator takes its turns with {threads} cores."
    return Placement(count, individual, Share(threads), reason, overlap=not (demand.operator and count))


def _reason(count: int, share: str, demand: Demand, limit: str) -> str:
    if not count:
        return "No actors score, since scoring loads no model."
    if demand.actors != "auto":
        why = f"actors={count}"
    else:
        why = "one for each individual" if count == demand.population else f"{limit}, and individuals take turns"
    return f"{_actors(count)} with {share} each: {why}."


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


def _shortage(count: int, demand: Demand, nodes: Sequence[Node]) -> str:
    memory = _gpu_memory(nodes)
    need = f"{_ram(count, demand, bool(memory)) / GIB:.1f} GiB of RAM"
    have = f"{sum(node.ram for node in nodes) / GIB:.1f} GiB of RAM on {len(nodes)} node(s)"
    if memory:
        total = count * (demand.individual + CUDA_CONTEXT) + (demand.operator and demand.operator + CUDA_CONTEXT)
        need += f" and {total / GIB:.1f} GiB of GPU memory"
        have += f" and {sum(node.gpus for node in nodes)} GPU(s) with {memory / GIB:.1f} GiB each"
    who = _actors(count) + (" and the embedded operator" if demand.operator else "")
    cures = ["fewer actors"] * (count > 1) + ["precision=bf16", "a smaller model", "an endpoint"]
    cures += ["the CPU (set CUDA_VISIBLE_DEVICES to nothing)"] * bool(memory)
    return f"Demand: {need}, for {who}.\nSupply: {have}.\nTry {', '.join(cures[:-1])} or {cures[-1]}."
