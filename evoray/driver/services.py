"""Everything that a run needs running: endpoints first, which are quick to check, then models, Ray and actors."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from evoray.data.dataset import Dataset
from evoray.driver.events import EventLoop
from evoray.llm.chat import Ask
from evoray.llm.gateway import Gateway
from evoray.spec.prompts import PromptSpec


async def _no_actors(method: str, *arguments: object) -> Any:
    raise AssertionError(f"{method} needs an actor, and none was planned")


@dataclass(frozen=True)
class Services:
    operator: Ask
    endpoint: Ask | None
    """The task model, where it is an endpoint."""
    scorer: Callable[..., Awaitable[Any]] = _no_actors
    overlap: bool = True


@contextmanager
def services(spec: PromptSpec, data: Dataset, gateway: Gateway, loop: EventLoop) -> Iterator[Services]:
    with ExitStack() as stack:
        stack.callback(lambda: loop.run(gateway.close()))
        roles = {"model": spec.model, "operator": spec.operator}
        asks = {role: loop.run(gateway.endpoint(role, model)) for role, model in roles.items() if model.base_url}
        if len(asks) == len(roles) and "perplexity" not in spec.objectives:
            gateway.say("Placement: No actors, since no model is loaded here.")
            yield Services(asks["operator"], asks["model"])
            return

        from evoray.llm import hub
        from evoray.llm.embedded import EmbeddedModel
        from evoray.prompts.scorer import Scorer, prepare
        from evoray.runtime.actors import pool
        from evoray.runtime.cluster import connected, free_nodes
        from evoray.runtime.placement import Demand, place

        gateway.say("Preparing the models. Any that is not here yet is downloaded.")
        individual, embedded = prepare(spec, data), "operator" not in asks
        operator = hub.memory(hub.fetch(spec.operator.name, "operator.name"), spec.precision) if embedded else 0
        stack.enter_context(connected(spec.ray.address))
        placement = place(Demand(spec.population, spec.actors, individual, operator), free_nodes())
        gateway.say(f"Placement: {placement.reason}")

        # The operator starts first, because its larger share would not fit between scattered small ones.
        build = partial(EmbeddedModel, spec.operator.name, spec.precision, few_rows=True)
        writer = stack.enter_context(pool(build, int(embedded), placement.operator))
        if placement.operator.gpus:
            writer.wait_until_ready()
        scorers = stack.enter_context(pool(partial(Scorer, spec, data), placement.actors, placement.individual))
        writer.wait_until_ready()
        scorers.wait_until_ready()
        if embedded:
            asks["operator"] = gateway.embedded("operator", spec.operator, partial(writer.call, "complete"))
        yield Services(asks["operator"], asks.get("model"), scorers.call, placement.overlap)
