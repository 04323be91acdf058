"""Starting what a run needs: endpoints first, which are quick to check, and then models, Ray, servers and actors."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

from evoray.backends.gateway import Recorded
from evoray.backends.server import Served, executable
from evoray.engine.context import Context
from evoray.engine.event_loop import EventLoop
from evoray.engine.memory_estimate import MemoryNeed, demand_of, served_models
from evoray.runtime.placement import Placement
from evoray.spec.common import Spec

if TYPE_CHECKING:
    from evoray.runtime.actors import Pool

REPORT = "evoray.report.page.content"


@dataclass(frozen=True)
class Host:
    build: Callable[[], object]
    """Runs in each individual's actor, and returns the object whose methods the actor is called with."""
    memory: MemoryNeed
    imports: tuple[str, ...] = ()
    """Slow modules that the driver needs later. It imports them while the actors load."""


@dataclass(frozen=True)
class Allocation:
    """The places and the servers that a sweep has arranged for one of its runs."""

    placement: Placement
    servers: Mapping[str, Served] = field(default_factory=dict)


@dataclass(frozen=True)
class Services:
    backends: Mapping[str, Recorded]
    """The backend of each role: the endpoints, the served models and the embedded operator."""
    pool: "Pool | None" = None
    overlap: bool = True

    @property
    def actors(self) -> "Pool":
        """The individuals' actors, of a method that hosts something in them."""
        assert self.pool
        return self.pool

    def workers(self, spec: Spec) -> int:
        """How many blocks of rows are answered at once."""
        model = next(iter(spec.task_models().values()), None)
        if model and not model.embedded:
            return model.concurrency
        return len(self.pool.actors) if self.pool else 1


@contextmanager
def services(
    context: Context[Any], host_of: Callable[..., Any], loop: EventLoop, allocation: Allocation | None, is_restart: bool
) -> Iterator[Services]:
    """Ray is not even imported for a run that loads no model. A restart does not wait for lost nodes to come back."""
    spec, gateway, roles, say = context.spec, context.gateway, context.spec.roles(), context.progress.say
    with ExitStack() as stack:
        stack.callback(lambda: loop.run(gateway.close()))
        for line in dict.fromkeys(model.key_line for model in roles.values() if model.base_url):
            say(line)
        backends = {role: loop.run(gateway.endpoint(role, model)) for role, model in roles.items() if model.base_url}
        for role, model in served_models(spec).values():
            executable(model, role)
        if operator := spec.separate_operator():
            from evoray.models import hub
            from evoray.models.embedded import EmbeddedModel

            say(f"Operator: {operator.name}, {operator.place}.")
            context.progress.preparing_models()
            hub.fetch(operator.name, "operator.name")
        if not (host := host_of(context)) and roles.keys() == backends.keys():
            say("Placement: No actors, since no model is loaded here.")
            yield Services(backends)
            return

        from evoray.engine.allocation import placed, serving
        from evoray.runtime.actors import pool
        from evoray.runtime.cluster import newcomers
        from evoray.runtime.reservations import NodeHold

        settings = spec.ray.model_copy(update={"gpus": 0, "cores": 0}) if is_restart else spec.ray
        demand = demand_of(spec, host.memory if host else MemoryNeed())
        arranged, hold = allocation.placement if allocation else None, NodeHold()
        placement = stack.enter_context(placed(demand, settings, say, arranged, hold))
        may_grow = placement.actors and spec.actors == "auto" and not allocation
        more = newcomers(demand, placement.individual, spec.ray) if may_grow else None
        starting = serving(served_models(spec), placement.servers, spec.ray, context.path, say)
        servers = allocation.servers if allocation else stack.enter_context(starting)
        for role, model in roles.items():
            if server := model.serve and servers[model.name]:
                settings_of_server = model.model_dump(include={"serve", "server"})
                backends[role] = loop.run(
                    gateway.endpoint(role, server.endpoint(model), server.check_alive, settings_of_server)
                )

        # The operator starts first, because its larger share would not fit between scattered small ones.
        build = partial(EmbeddedModel, operator.name, spec.precision, True, spec.fast_paths) if operator else object
        writer = stack.enter_context(pool(build, int(bool(operator)), placement.operator, spec.ray, say))
        if placement.operator.gpus:
            writer.wait_until_ready()
        hosted = host.build if host else object
        individuals = stack.enter_context(pool(hosted, placement.actors, placement.individual, spec.ray, say, more))
        for name in (*(host.imports if host else ()), REPORT):
            import_module(name)
        writer.wait_until_ready()
        individuals.wait_until_ready()
        hold.close()
        if operator:
            backends["operator"] = gateway.embedded("operator", operator, writer.bound(EmbeddedModel.complete))
        yield Services(backends, individuals, placement.overlap)
