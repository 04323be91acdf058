"""The memory that a run's actors need, estimated from the models' configurations. No weights are read."""

from dataclasses import dataclass

from evoray.runtime.placement import GIB, Demand
from evoray.spec.common import Spec
from evoray.spec.language_model import Model

ACTIVATIONS = 0.3 * GIB
"""A rough allowance for one batch, beside the part that grows with the model."""
LARGE_MODEL = 0.15 * GIB
"""On a CPU, an actor whose task models have so many bytes gets two cores, which halves the copies of them in RAM."""


@dataclass(frozen=True)
class MemoryNeed:
    """The bytes that one actor needs."""

    models: float = 0
    activations: float = 0
    waiting: float = 0
    """What each individual takes while it waits in the object store, where all share one frozen base."""

    def __add__(self, other: "MemoryNeed") -> "MemoryNeed":
        return MemoryNeed(
            self.models + other.models, self.activations + other.activations, self.waiting + other.waiting
        )

    @property
    def total(self) -> float:
        return self.models + self.activations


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
    )


def served_models(spec: Spec) -> dict[str, tuple[str, Model]]:
    """The role and settings of each served model by its name. Of several roles with one model, the first sets it up."""
    return {model.name: (role, model) for role, model in reversed(spec.roles().items()) if model.serve}


def operator_memory(spec: Spec) -> MemoryNeed:
    if not (operator := spec.separate_operator()):
        return MemoryNeed()
    from evoray.models import hub
    from evoray.models.embedded import writing_cache

    cache = writing_cache(hub.read_config(operator.name, "operator.name"), _bytes_a_value(spec.precision))
    return model_memory(operator.name, "operator.name", spec.precision) + MemoryNeed(activations=cache)


def model_memory(name: str, setting: str, precision: str, trained: bool = False) -> MemoryNeed:
    from evoray.models import hub

    return parameter_memory(hub.size(hub.read_config(name, setting)), precision, trained)


def task_memory(name: str, setting: str, precision: str, trained: bool = False) -> MemoryNeed:
    """A task model may have a copy in fp32, for its close calls."""
    from evoray.models import hub
    from evoray.models.precision import needs_fp32

    size = hub.size(hub.read_config(name, setting))
    if not needs_fp32(name, precision):
        return parameter_memory(size, precision, trained)
    return parameter_memory(size, "fp32", trained) + MemoryNeed(parameter_memory(size, "bf16").models)


def parameter_memory(parameters: int, precision: str, trained: bool = False) -> MemoryNeed:
    # Weights, gradients and Adam's two moments, all in fp32, and the activations kept for the backward pass.
    training = MemoryNeed(16 * parameters, 3 * ACTIVATIONS) if trained else MemoryNeed()
    return MemoryNeed(1.2 * parameters * _bytes_a_value(precision), ACTIVATIONS) + training


def _bytes_a_value(precision: str) -> int:
    """`auto` counts as fp32 unless this machine's own GPU has bf16, since the actors' may lack it."""
    import torch

    from evoray.models import hub

    return 2 if precision == "bf16" or (torch.cuda.is_available() and hub.dtype(precision) == torch.bfloat16) else 4
