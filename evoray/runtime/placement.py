"""How many actors to start, and which share of a GPU or of the cores each gets."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from evoray.errors import InputError
from evoray.formatting import counted

GIB = 2**30
PROCESS = 0.6 * GIB
"""RAM of a process that has imported torch and transformers."""
BARE_PROCESS = 0.1 * GIB
CUDA_PROCESS = 1.5 * GIB
CUDA_CONTEXT = 0.5 * GIB
ACTORS_A_GPU = 4
"""Processes take turns on a GPU. A few fill each other's idle time, and more only cost memory and start-up time."""
STEP = 10_000
"""Ray counts shares in steps of 1/10,000."""


@dataclass(frozen=True)
class Node:
    """What is free on one machine."""

    cores: int
    ram: float
    gpus: int = 0
    gpu_memory: float | None = None
    """The free memory of its fullest GPU. None if the GPUs are only logical, so that models run on the CPU."""
    here: bool = True
    """Whether the driver runs on it."""
    name: str | None = None
    gpu_fault: str | None = None
    """Why torch cannot use its GPUs, and the fix."""


@dataclass(frozen=True)
class Demand:
    population: int
    actors: Literal["auto"] | int
    individual: float
    """Bytes for an individual's models and activations, or 0 where scoring loads no model."""
    operator: float
    """The bytes for the embedded operator, or 0 where there is none."""
    servers: Sequence[float] = ()
    """The GPU memory of each served model."""
    runs: int = 1
    """How many such runs are in parallel, sharing the same servers."""
    guessed: bool = False
    """`individual` is a guess, so a given number of actors needs only the RAM of bare processes."""
    steady: bool = False
    """An actor's thread count must not depend on the number of actors, since it changes how sums are rounded."""
    cores: int = 1
    """The cores that an actor can keep busy where there is no GPU."""
    at_full_batches: Callable[[], float] = field(default=lambda: 0, compare=False)
    """The GPU bytes that an actor needs for full batches. With less room each, `actors=auto` starts fewer actors."""


@dataclass(frozen=True)
class Share:
    threads: int
    cpus: float = 0
    gpus: float = 0
    memory: float | None = None
    """The bytes of its GPU that the actor's allocator may take."""
    here: bool = False
    """Whether the actor has to run on the driver's node."""
    near: str | None = None
    """The node to prefer. Ray would put an actor that reserves nothing even on a head without cores."""
    bundle: int | None = None
    """In a trial of Ray Tune, the first of the reserved places that are meant for these actors."""


@dataclass(frozen=True)
class Placement:
    actors: int
    individual: Share
    operator: Share
    reason: str
    overlap: bool
    """False if the operator and the individuals would compete for cores. They then take turns using all of them."""
    servers: Sequence[Share] = ()


def place(demand: Demand, nodes: Sequence[Node]) -> Placement:
    """The placement, or an error with demand and supply, since Ray would wait forever for an actor that cannot fit."""
    nodes = [node for node in nodes if node.gpus] or [node for node in nodes if node.cores]
    nodes.sort(key=lambda node: not node.here)
    if not nodes:
        raise InputError("The run needs 1 core or more, and the Ray cluster has 0 free. Wait for other jobs to end.")
    loads_models = demand.operator or (demand.individual and not demand.guessed)
    if loads_models and (faults := [node.gpu_fault for node in nodes if node.gpu_fault]):
        raise InputError(
            f"Ray has GPUs on {counted(len(faults), 'node')} where torch cannot use them. {faults[0]}\n"
            "To run on the CPU, start Ray or evoray with CUDA_VISIBLE_DEVICES set to nothing, and without ray.gpus."
        )
    on_gpu = bool(nodes[0].gpus)
    useful = (_useful_on_gpus if on_gpu else _useful_on_cores)(demand, nodes)
    wanted = min(demand.population, max(1, useful // demand.runs))
    counts = range(wanted, 0, -1) if demand.actors == "auto" else [demand.actors]
    for count in counts if demand.individual else [0]:
        if placement := (_on_gpus if on_gpu else _on_cores)(count, demand, nodes):
            return placement
    raise InputError(_shortage(count, demand, nodes))


def shares_on(node: Node, like: Share, demand: Demand) -> list[Share]:
    """The shares for as many more actors as fit on a new node. They have the same size as the existing ones."""
    memory = node.gpu_memory and like.gpus and node.gpu_memory * like.gpus - CUDA_CONTEXT
    if like.gpus and (node.gpu_fault or (memory and memory < demand.individual)):
        return []
    most = STEP // round(STEP * like.gpus) * node.gpus if like.gpus else int(node.cores / like.cpus)
    count = max(count for count in range(most + 1) if not count or _ram(count, demand, bool(memory)) <= node.ram)
    return [replace(like, memory=memory or None, near=node.name)] * count


def _useful_on_gpus(demand: Demand, nodes: Sequence[Node]) -> int:
    """Each actor needs a core to feed its GPU. The user's own code may mostly wait, so it gets all that fit."""
    if demand.guessed or not _gpu_memory(nodes):
        return demand.population * demand.runs
    return sum(node.gpus * max(1, min(ACTORS_A_GPU, node.cores // node.gpus)) for node in nodes)


def _useful_on_cores(demand: Demand, nodes: Sequence[Node]) -> int:
    return sum(node.cores // min(demand.cores, _fewest_cores(nodes)) for node in nodes)


def _on_gpus(count: int, demand: Demand, nodes: Sequence[Node]) -> Placement | None:
    """Servers and operators get the memory they need, and individuals the largest share that fits them all.

    Ray packs shares, so smaller ones would crowd one GPU and leave another idle.
    """
    memory, total = _gpu_memory(nodes), count * demand.runs
    local = nodes[0].gpus * nodes[0].here

    def steps_for(need: float) -> int:
        return math.ceil(STEP * (need + CUDA_CONTEXT) / memory) if memory and need else 0

    def share_of(steps: int) -> Share:
        return Share(threads, gpus=steps / STEP, memory=memory and memory * steps / STEP - CUDA_CONTEXT)

    served, taken = [steps_for(each) if local else 0 for each in demand.servers], steps_for(demand.operator)
    free = [STEP] * sum(node.gpus for node in nodes)
    if not (_fit(served, free, local) and _fit([taken] * demand.runs, free, len(free))):
        return None
    steps = bisect_left(range(1, STEP + 1), True, key=lambda s: sum(left // s for left in free) < total)
    if not steps or (count and steps < steps_for(demand.individual)):
        return None
    is_capped = demand.actors == "auto" and count > 1 and memory and not demand.guessed
    if is_capped and min(total, max(free) // steps) > ACTORS_A_GPU:
        return None
    if is_capped and total > len(free) and steps < steps_for(demand.at_full_batches()):
        return None
    held = {node: min(total, STEP // steps * node.gpus) for node in nodes}
    if any(_ram(actors, demand, bool(memory)) > node.ram for node, actors in held.items()):
        return None
    threads = max(1, min(node.cores // (actors + bool(taken) or 1) for node, actors in held.items()))
    share = f"{steps / STEP:g}" if taken or any(served) else f"1/{STEP // steps}"
    limit = (
        "enough to keep a GPU busy"
        if total + demand.runs > _useful_on_gpus(demand, nodes)
        else "as many as fit in memory"
    )
    reason = _reason(count, f"{share} of a {'GPU' if memory else 'logical GPU'}", demand, limit)
    reason += "".join(f" A server gets {each / STEP:g} of a GPU." for each in served if each)
    servers = [Share(max(1, nodes[0].cores), gpus=each / STEP, here=True) for each in served]
    if not taken:
        return replace(_taking_turns(count, share_of(steps), reason, demand, nodes), servers=servers)
    reason += f" The operator gets {taken / STEP:g} of a GPU."
    return Placement(count, share_of(steps), share_of(taken), reason, True, servers)


def _fit(needs: Sequence[int], free: list[int], gpus: int) -> bool:
    """Take each need from the first GPU with room, among the first `gpus`."""
    for need in filter(None, needs):
        if (gpu := next((gpu for gpu in range(gpus) if free[gpu] >= need), None)) is None:
            return False
        free[gpu] -= need
    return True


def _on_cores(count: int, demand: Demand, nodes: Sequence[Node]) -> Placement | None:
    cores, total = sum(node.cores for node in nodes), count * demand.runs
    crowd = max(1, math.ceil(total / cores))
    places = max(total, demand.population * demand.runs * demand.steady)
    fitting = (t for t in range(1, _fewest_cores(nodes) + 1) if sum(node.cores // t for node in nodes) >= places)
    threads = max(fitting, default=1)
    if any(_ram(min(total, crowd * node.cores // threads), demand, False) > node.ram for node in nodes):
        return None
    is_full = total + demand.runs > _useful_on_cores(demand, nodes)
    limit = "no GPU is free, so they share the cores" if is_full else "as many as fit in RAM"
    reason = _reason(count, f"{threads if crowd == 1 else f'1/{crowd}'} of {counted(cores, 'core')}", demand, limit)
    return _taking_turns(count, Share(threads, cpus=threads * (STEP // crowd) / STEP), reason, demand, nodes)


def _taking_turns(count: int, individual: Share, reason: str, demand: Demand, nodes: Sequence[Node]) -> Placement:
    """An operator on the CPU gets a node's cores, and the individuals wait meanwhile."""
    threads = max(1, _fewest_cores(nodes) // demand.runs)
    if demand.operator:
        reason += f" The operator takes its turns with {counted(threads, 'core')}."
    servers = [Share(max(1, nodes[0].cores), here=True)] * len(demand.servers)
    operator = Share(threads, near=nodes[0].name)
    return Placement(count, individual, operator, reason, not (demand.operator and count), servers)


def _reason(count: int, share: str, demand: Demand, limit: str) -> str:
    if not count:
        return "No actors score, since scoring loads no model."
    if demand.actors != "auto":
        why = f"actors={count}"
    else:
        why = "one for each individual" if count == demand.population else f"{limit}, and individuals take turns"
    return f"{counted(count, 'actor')} with {share} each: {why}."


def _ram(actors: int, demand: Demand, cuda: bool) -> float:
    """The RAM that one node needs. Each must have room for the operator, since Ray chooses where that goes."""
    bare = actors if demand.guessed and demand.actors != "auto" else 0
    needs = [demand.individual] * (actors - bare)
    if demand.operator:
        needs += [demand.operator] * demand.runs
    return BARE_PROCESS * bare + (CUDA_PROCESS * len(needs) if cuda else sum(needs) + PROCESS * len(needs))


def _gpu_memory(nodes: Sequence[Node]) -> float | None:
    return min((node.gpu_memory for node in nodes if node.gpu_memory), default=None)


def _fewest_cores(nodes: Sequence[Node]) -> int:
    return min(node.cores for node in nodes)


def _shortage(count: int, demand: Demand, nodes: Sequence[Node]) -> str:
    memory = _gpu_memory(nodes)
    need = f"{_ram(count * demand.runs, demand, bool(memory)) / GIB:.1f} GiB of RAM"
    have = f"{sum(node.ram for node in nodes) / GIB:.1f} GiB of RAM on {counted(len(nodes), 'node')}"
    if memory:
        total = count * (demand.individual + CUDA_CONTEXT) + (demand.operator and demand.operator + CUDA_CONTEXT)
        total = total * demand.runs + sum(each + CUDA_CONTEXT for each in demand.servers)
        need += f" and {total / GIB:.1f} GiB of GPU memory"
        have += f" and {counted(sum(node.gpus for node in nodes), 'GPU')} with {memory / GIB:.1f} GiB each"
    who = counted(count, "actor") + (" and the embedded operator" if demand.operator else "")
    remedies = []
    if demand.runs > 1:
        who += f" in each of {demand.runs} trials"
        remedies.append("a lower --parallel")
    if demand.servers:
        who += ", with the servers"
    if demand.servers and memory:
        remedies.append("less server.memory")
    if count > 1:
        remedies.append("fewer actors")
    remedies += ["precision=bf16", "a smaller model", "an endpoint"]
    if memory:
        remedies.append("CUDA_VISIBLE_DEVICES with only the free GPUs (with none for the CPU)")
    return f"Demand: {need}, for {who}.\nSupply: {have}.\nTry {', '.join(remedies[:-1])} or {remedies[-1]}."
