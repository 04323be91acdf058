"""The memory that a run's actors need, estimated from the models' configurations. No weights are read."""

from dataclasses import dataclass

from evoray.runtime.placement import GIB, Demand
from evoray.spec.common import Spec
from evoray.spec.custom import CustomSpec
from evoray.spec.instoptima import InstOptimaSpec
from evoray.spec.mopo import MopoSpec
from evoray.spec.prompt import PromptSpec
from evoray.spec.text import Model, TextSpec
from evoray.spec.weights import WeightSearchSpec

ACTIVATIONS = 0.3 * GIB
"""A rough allowance for one batch, beside the part that grows with the model."""


@dataclass(frozen=True)
class Need:
    """In bytes."""

    models: float = 0
    activations: float = 0

    def __add__(self, other: "Need") -> "Need":
        return Need(self.models + other.models, self.activations + other.activations)

    @property
    def total(self) -> float:
        return self.models + self.activations


USER_CODE = Need(activations=0.3 * GIB)
"""A guess, since evoray cannot know what the user's code loads. `actors` overrides what follows from it."""


def demand_of(spec: Spec) -> Demand:
    servers = [model.server.memory * GIB for _, model in served(spec).values()]
    own = of_individual(spec)
    return Demand(spec.population, spec.actors, own.total, of_operator(spec).total, servers, guessed=own is USER_CODE)


def served(spec: Spec) -> dict[str, tuple[str, Model]]:
    """By name, since one server takes all the roles of its model. The first role sets it up."""
    roles = spec.roles() if isinstance(spec, TextSpec) else {}
    return {model.name: (role, model) for role, model in reversed(roles.items()) if model.serve}


def of_operator(spec: Spec) -> Need:
    operator = spec.roles().get("operator") if isinstance(spec, TextSpec) else None
    return _named(operator.name, "operator.name", spec.precision) if operator and operator.embedded else Need()


def of_individual(spec: Spec) -> Need:
    if isinstance(spec, CustomSpec) or (isinstance(spec, PromptSpec) and spec.pipeline):
        return USER_CODE
    if isinstance(spec, WeightSearchSpec):
        return _weights(spec)
    assert isinstance(spec, TextSpec)
    # The embedded judge of a `prompt` run is its operator, which has an actor of its own.
    hosted = ("model", "judge") if isinstance(spec, MopoSpec) else ("model",)
    roles = ((role, model) for role, model in spec.roles().items() if role in hosted and model.embedded)
    trained = isinstance(spec, InstOptimaSpec) and spec.finetune != "none"
    needs = list({m.name: _named(m.name, f"{role}.name", spec.precision, trained) for role, m in roles}.values())
    if isinstance(spec, InstOptimaSpec) and "perplexity" in spec.objectives:
        needs.append(_named(spec.perplexity.model, "perplexity.model", spec.precision))
    if isinstance(spec, MopoSpec):
        needs += [_named(each.model, f"classifiers.{name}", "fp32") for name, each in spec.classifiers.items()]
        needs += [_named(spec.word_model, "word_model", spec.precision)] if "word" in spec.variation else []
    return sum(needs, Need())


def of_parameters(parameters: int, precision: str, trained: bool = False) -> Need:
    """`auto` counts as fp32 unless this machine's own GPU has bf16, since the actors' may lack it."""
    import torch

    from evoray.llm import hub

    half = precision == "bf16" or (torch.cuda.is_available() and hub.dtype(precision) == torch.bfloat16)
    # Weights, gradients and Adam's two moments, all in fp32, and the activations kept for the backward pass.
    training = Need(16 * parameters, 3 * ACTIVATIONS) if trained else Need()
    return Need(1.2 * parameters * (2 if half else 4), ACTIVATIONS) + training


def of_encoder(spec: WeightSearchSpec, parameters: int) -> Need:
    """A second copy is there while rows are scored, or while EGA draws a random founder."""
    return of_parameters(parameters, "fp32", bool(spec.adam_steps)) + Need(1.2 * 4 * parameters)


def _named(name: str, setting: str, precision: str, trained: bool = False) -> Need:
    from evoray.llm import hub

    return of_parameters(hub.size(hub.read_config(name, setting)), precision, trained)


def _weights(spec: WeightSearchSpec) -> Need:
    from evoray.llm import hub
    from evoray.weights import models, problem

    first = next((each.name for each in problem.checkpoints_of(spec)), None)
    return of_encoder(spec, hub.size(models.read_config(first, "founders" if spec.founders else "model.name")))
