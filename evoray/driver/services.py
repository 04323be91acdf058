"""Everything that a run needs running: endpoints first, which are quick to check, then models, Ray and actors."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from evoray.driver.events import EventLoop
from evoray.llm.chat import Ask
from evoray.llm.gateway import Gateway
from evoray.spec.text import Model, TextSpec

Prepare = Callable[[], tuple[Callable[[], object], float]]
"""Fetches the individuals' models. It returns what builds the object that each hosts, and the bytes that this needs."""


async def _no_actors(method: str, *arguments: object) -> Any:
    raise AssertionError(f"{method} needs an actor, and none was planned")


@dataclass(frozen=True)
class Services:
    asks: Mapping[str, Ask]
    """By role: the endpoints, and the embedded operator."""
    scorer: Callable[..., Awaitable[Any]] = _no_actors
    overlap: bool = True


@contextmanager
def services(
    spec: TextSpec, roles: Mapping[str, Model], prepare: Prepare | None, gateway: Gateway, loop: EventLoop
) -> Iterator[Services]:
    """Without `prepare`, scoring loads no model."""
    with ExitStack() as stack:
        stack.callback(lambda: loop.run(gateway.close()))
        asks = {role: loop.run(gateway.endpoint(role, model)) for role, model in roles.items() if model.base_url}
        embedded = "operator" in roles and "operator" not in asks
        if not (embedded or prepare):
            gateway.say("Placement: No actors, since no model is loaded here.")
            yield Services(asks)
            return

        from evoray.llm import hub
        from evoray.llm.embedded import EmbeddedModel
        from evoray.runtime.actors import pool
        from evoray.runtime.cluster import connected, free_nodes
        from evoray.runtime.placement import Demand, place

        gateway.say("Preparing the models. Any that is not here yet is downloaded.")
        operator = hub.memory(hub.fetch(spec.operator.name, "operator.name"), spec.precision) if embedded else 0
        build, individual = prepare() if prepare else (object, 0)
        stack.enter_context(connected(spec.ray.address))
        placement = place(Demand(spec.population, spec.actors, individual, operator), free_nodes())
        gateway.say(f"Placement: {placement.reason}")

        # The operator starts first, because its larger share would not fit between scattered small ones.
        build_writer = partial(EmbeddedModel, spec.operator.name, spec.precision, few_rows=True)
        writer = stack.enter_context(pool(build_writer, int(embedded), placement.operator))
        if placement.operator.gpus:
            writer.wait_until_ready()
        scorers = stack.enter_context(pool(build, placement.actors, placement.individual))
        writer.wait_until_ready()
        scorers.wait_until_ready()
        if embedded:
            asks["operator"] = gateway.embedded("operator", spec.operator, partial(writer.call, "complete"))
        yield Services(asks, scorers.call, placement.overlap)
