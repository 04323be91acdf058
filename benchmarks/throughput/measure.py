"""One way of one workload, timed in a process of its own, and the rate at which this machine multiplies matrices."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from unittest.mock import patch

import psutil
import torch
from workload import Host, OnRay, Outcome, Setting, Workload

from evoray.models import hub
from evoray.models.fast.kernels import speed_up
from evoray.runtime.cluster import connected


@dataclass(frozen=True)
class Measurement:
    startup: float
    """Seconds from the start of the process until its models are loaded."""
    seconds: float
    memory: float
    """Peak GiB of all processes. Pages that they share count once."""
    gpu_memory: float | None
    outcome: Outcome


def measure(kind: type[Workload], setting: Setting, way: str, tuned: Outcome) -> Measurement:
    """A peer's way is its name and its precision, as in `torch bf16`."""
    # An actor sets this for itself. It speeds up the other ways as well.
    with (
        patch.dict(os.environ, THP_MEM_ALLOC_ENABLE="1"),
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor,
    ):
        idle, peaks = _gpu_memory(), [(0.0, 0.0)]
        running = executor.submit(_timed, kind, setting, way, tuned, time.time())
        while not wait([running], timeout=2).done:
            peaks.append((_memory(), _gpu_memory() - idle))
        startup, seconds, outcome = running.result()
    memory, on_gpu = (max(each) / 2**30 for each in zip(*peaks, strict=True))
    return Measurement(startup, seconds, memory, on_gpu or None, outcome)


def matrix_rate(precision: str) -> float:
    """FLOP/s with all cores: the best of two sizes, with the weights as they are and as evoray packs them."""
    rates, sizes = [], (4096, 8192) if torch.cuda.is_available() else (512, 1024)
    for size in sizes:
        layers = [torch.nn.Linear(size, size, bias=False).to(hub.device(), hub.dtype(precision)) for _ in range(2)]
        packed = torch.nn.Sequential(layers[1])
        speed_up(packed, fp32_too=True)
        inputs = torch.randn(1536, size).to(layers[0].weight)
        for layer in [layers[0], packed] * 20:
            with torch.no_grad():
                began = time.perf_counter()
                layer(inputs)[0, 0].item()
            rates.append(2 * inputs.numel() * size / (time.perf_counter() - began))
    return max(rates)


def _timed(
    kind: type[Workload], setting: Setting, way: str, tuned: Outcome, born: float
) -> tuple[float, float, Outcome]:
    hub.silence()
    with ExitStack() as stack:
        workload = kind(setting)
        if way == "plain":
            work = workload.plain(tuned)
        elif way == "evotorch":
            stack.enter_context(connected(None))
            work = workload.evotorch()
        elif way == "raced":
            work = workload.raced(stack)
        elif " " in way:
            work = workload.peer(*way.split(), tuned, stack)
        else:
            work = workload.ours(OnRay(workload.spec, stack) if way == "ray" else Host())
        loaded = time.time()
        workload.warm_up()
        began = time.time()
        outcome = work()
        return loaded - born, outcome.get("seconds", time.time() - began), outcome


def _memory() -> float:
    total = 0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += process.memory_full_info().pss
    return total


def _gpu_memory() -> float:
    free, total = torch.cuda.mem_get_info() if torch.cuda.is_available() else (0, 0)
    return total - free
