"""The actor: it hosts a plain object for the whole run, and holds nothing that a restart would lose."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import ray

from evoray.errors import InputError, RunError
from evoray.runtime.batch_size import within_memory
from evoray.runtime.collector import own_this_process
from evoray.runtime.location import DRIVER_NODE
from evoray.runtime.placement import Share


class ActorLoadError(Exception):
    """An actor could not be set up, which is no candidate's fault."""


class Individual:
    """Scores whichever genome a call carries, on its share of a GPU or of the cores.

    Each call also carries references to the steps that set the actor up, so that a new one can take them too.
    They come inside a list, where Ray does not fetch them. The first builds what it hosts, and the others act on that.
    """

    def __init__(self, share: Share, driver_node: str, variables: Mapping[str, str]) -> None:
        os.environ.update(variables, OMP_NUM_THREADS=str(share.threads), MKL_NUM_THREADS=str(share.threads))
        # Use huge pages, or large tensors spend longer on page faults than on arithmetic.
        os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
        # On a busy core, a thread that spins for long keeps the one that it waits for from running.
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
        if not share.gpus:
            # Ray would show it all GPUs, including those of other runs.
            os.environ["CUDA_VISIBLE_DEVICES"] = ""
        os.environ[DRIVER_NODE] = driver_node
        own_this_process()
        if share.memory:
            cap_allocator(share.memory)
        self.hosted: object = None
        self.steps_taken, self.node = 0, ray.get_runtime_context().get_node_id()

    def load(self, steps: list[ray.ObjectRef]) -> str:
        """Take the steps that are new to this actor, and return the id of its node."""
        for step in steps[self.steps_taken :]:
            try:
                if self.steps_taken:
                    within_memory(partial(ray.get(step), self.hosted))
                else:
                    self.hosted = within_memory(ray.get(step))
            except (RunError, InputError):
                raise
            except Exception as error:
                raise ActorLoadError(f"could not load, with {type(error).__name__}: {str(error)[:300]}") from error
            self.steps_taken += 1
        return self.node

    def call(self, steps: list[ray.ObjectRef], method: str, /, *arguments: object, **keywords: object) -> Any:
        self.load(steps)
        return within_memory(partial(getattr(self.hosted, method), *arguments, **keywords))


def cap_allocator(size: float) -> None:
    """Ray does not enforce its shares. With a cap, an actor that needs too much fails without harming the others."""
    import torch

    if torch.cuda.is_available():
        fraction = min(1.0, size / torch.cuda.get_device_properties(0).total_memory)
        torch.cuda.set_per_process_memory_fraction(fraction)
        # The user's function runs in a process that this one starts.
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", f"per_process_memory_fraction:{fraction:.4f}")
