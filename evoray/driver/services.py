"""Everything that a run needs running: endpoints first, which are quick to check, then models, Ray and actors."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from evoray.driver.capped import CappedRun
from evoray.driver.events import EventLoop
from evoray.llm.chat import Ask
from evoray.llm.keys import key_lines
from evoray.llm.server import executable

Prepare = Callable[[], Callable[[], object]]
"""Fetches the individuals' models, and returns what builds the object that each hosts."""


async def _no_actors(method: str, *arguments: object) -> Any:
    raise AssertionError(f"{method} needs an actor, and none was planned")


@dataclass(frozen=True)
class Services:
    asks: Mapping[str, Ask]
    """By role: the endpoints, the served models and the embedded operator."""
    scorer: Callable[..., Awaitable[Any]] = _no_actors
    overlap: bool = True


@contextmanager
def services(run: CappedRun, prepare: Prepare | None, loop: EventLoop) -> Iterator[Services]:
    """Without `prepare`, scoring loads no model."""
    spec, gateway, roles, say = run.spec, run.gateway, run.spec.roles(), run.progress.say
    with ExitStack() as stack:
        stack.callback(lambda: loop.run(gateway.close()))
        for line in key_lines(roles.values()):
            say(line)
        asks = {role: loop.run(gateway.endpoint(role, model)) for role, model in roles.items() if model.base_url}
        if roles.keys() == asks.keys() and not prepare:
            say("Placement: No actors, since no model is loaded here.")
            yield Services(asks)
            return

        from evoray.driver.needs import demand_of, served
        from evoray.driver.site import placed, serving
        from evoray.runtime.actors import pool

        for role, model in served(spec).values():
            executable(model, role)
        say("Preparing the models. Any that is not here yet is downloaded.")
        embedded = "operator" in roles and spec.operator.embedded
        build_writer = _prepare_writer(spec.operator.name, spec.precision) if embedded else object
        build = prepare() if prepare else object
        placement = stack.enter_context(placed(demand_of(spec), spec.ray, say, run.site))
        starting = serving(served(spec), placement.servers, spec.ray, run.folder.path, say)
        servers = run.site.servers if run.site else stack.enter_context(starting)
        for role, model in roles.items():
            if model.serve:
                server = servers[model.name]
                asks[role] = loop.run(gateway.endpoint(role, server.endpoint(model), server.check_alive))

        # The operator starts first, because its larger share would not fit between scattered small ones.
        writer = stack.enter_context(pool(build_writer, int(embedded), placement.operator, spec.ray, say))
        if placement.operator.gpus:
            writer.wait_until_ready()
        scorers = stack.enter_context(pool(build, placement.actors, placement.individual, spec.ray, say))
        writer.wait_until_ready()
        scorers.wait_until_ready()
        if embedded:
            asks["operator"] = gateway.embedded("operator", spec.operator, partial(writer.call, "complete"))
        yield Services(asks, scorers.call, placement.overlap)


def _prepare_writer(name: str, precision: str) -> Callable[[], object]:
    from evoray.llm import hub
    from evoray.llm.embedded import EmbeddedModel

    hub.fetch(name, "operator.name")
    return partial(EmbeddedModel, name, precision, few_rows=True)
