"""The memory that a run's actors need, estimated from the models' configurations. No weights are read."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache, partial
from typing import TYPE_CHECKING

from evoray.runtime.placement import GIB, Demand
from evoray.spec.common import Spec
from evoray.spec.language_model import Model

if TYPE_CHECKING:
    from transformers import PretrainedConfig

ACTIVATIONS = 0.3 * GIB
"""A rough allowance for a small batch, beside the part that grows with the model."""
LARGE_MODEL = 0.15 * GIB
"""On a CPU, an actor whose task models have so many bytes gets two cores, which halves the copies of them in RAM."""


@dataclass(frozen=True)
class MemoryNeed:
    """The bytes that one actor needs."""

    models: float = 0
    activations: float = 0
    waiting: float = 0
    """What each individual takes while it waits in the object store, where all share one frozen base."""
    batches: tuple[Callable[[], float], ...] = ()
    """For each model, a function that measures a full batch on a GPU. Only a plan for a GPU calls them."""

    def __add__(self, other: "MemoryNeed") -> "MemoryNeed":
        return MemoryNeed(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))

    @property
    def total(self) -> float:
        return self.models + self.activations

    def at_full_batches(self) -> float:
        """With less than this a GPU's batches are halved. The models take turns, so the largest batch counts."""
        return self.models + max([self.activations, *(batch() for batch in self.batches)])


USER_CODE = MemoryNeed(activations=0.3 * GIB)
"""A guess, since evoray cannot know what the user's code loads. `actors` overrides what follows from it."""


def demand_of(spec: Spec, individual: MemoryNeed) -> Demand:
    servers, operator = [each.server.memory * GIB for _, each in served_models(spec).values()], operator_memory(spec)
    is_guess = individual is USER_CODE
    return Demand(
        spec.population,
        spec.actors,
        individual.total,
        operator.total,
        servers,
        guessed=is_guess,
        steady=spec.takes_steps,
        cores=2 if spec.task_models() and individual.models >= LARGE_MODEL else 1,
        at_full_batches=individual.at_full_batches,
    )


def served_models(spec: Spec) -> dict[str, tuple[str, Model]]:
    """The role and settings of each served model by its name. Of several roles with one model, the first sets it up."""
    return {model.name: (role, model) for role, model in reversed(spec.roles().items()) if model.serve}


def operator_memory(spec: Spec) -> MemoryNeed:
    if not (operator := spec.separate_operator()):
        return MemoryNeed()
    from evoray.models import hub
    from evoray.models.embedded import writing_cache

    keys = writing_cache(hub.read_config(operator.name, "operator.name"), _bytes_a_value(spec.precision))
    return model_memory(operator.name, "operator.name", spec.precision) + MemoryNeed(activations=keys)


def model_memory(name: str, setting: str, precision: str, trained: bool = False) -> MemoryNeed:
    from evoray.models import hub

    config = hub.read_config(name, setting)
    return parameter_memory(hub.size(config), precision, trained) + batch_memory(config, precision, trained)


def batch_memory(config: "PretrainedConfig", precision: str, trained: bool) -> MemoryNeed:
    import torch

    from evoray.models.peaks import batch_peak

    dtype = torch.float32 if precision == "fp32" else torch.bfloat16
    return MemoryNeed(batches=(cache(partial(batch_peak, config, dtype, trained)),))


def task_memory(name: str, setting: str, precision: str, trained: bool = False) -> MemoryNeed:
    """A task model may have a copy in fp32, for its close calls."""
    from evoray.models import hub
    from evoray.models.precision import needs_fp32

    size = hub.size(config := hub.read_config(name, setting))
    if not needs_fp32(name, precision):
        return parameter_memory(size, precision, trained) + batch_memory(config, precision, trained)
    both = parameter_memory(size, "fp32", trained) + MemoryNeed(parameter_memory(size, "bf16").models)
    return both + batch_memory(config, precision, trained)


def parameter_memory(parameters: int, precision: str, trained: bool = False) -> MemoryNeed:
    # Weights, gradients and Adam's two moments, all in fp32, and the activations kept for the backward pass.
    training = MemoryNeed(16 * parameters, 3 * ACTIVATIONS) if trained else MemoryNeed()
    return MemoryNeed(1.2 * parameters * _bytes_a_value(precision), ACTIVATIONS) + training


def _bytes_a_value(precision: str) -> int:
    """`auto` counts as fp32 unless this machine's own GPU has bf16, since the actors' may lack it."""
    import torch

    from evoray.models import hub

    return 2 if precision == "bf16" or (torch.cuda.is_available() and hub.dtype(precision) == torch.bfloat16) else 4
