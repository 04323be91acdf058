"""Where a run's actors and servers go: on what it finds free in Ray, or on what a sweep has arranged for it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

from evoray.backends.server import Served, Server, executable
from evoray.errors import InputError, RunError
from evoray.formatting import Say
from evoray.runtime.actors import Pool, pool
from evoray.runtime.cluster import connected, has_gpus, nodes_for
from evoray.runtime.placement import Demand, Placement, Share, place
from evoray.runtime.reservations import NodeHold
from evoray.spec.common import Ray
from evoray.spec.language_model import Model


@contextmanager
def placed(
    demand: Demand, settings: Ray, say: Say, arranged: Placement | None = None, hold: NodeHold | None = None
) -> Iterator[Placement]:
    """A caller whose actors do not start at once gives a `hold`, and closes it when they have."""
    with connected(settings.address) as private, closing(hold or NodeHold()) as held:
        placement = arranged or place(demand, nodes_for(settings, private, say, held))
        if not hold:
            held.close()
        say(f"Placement: {placement.reason}")
        yield placement


@contextmanager
def serving(
    models: Mapping[str, tuple[str, Model]], shares: Sequence[Share], settings: Ray, folder: Path, say: Say
) -> Iterator[dict[str, Served]]:
    """One after another, and before any other actor: vLLM measures its GPU as it starts."""
    with ExitStack() as stack:
        servers = {}
        for (name, (role, model)), share in zip(models.items(), shares, strict=True):
            if model.serve == "vllm" and not share.gpus and has_gpus():
                raise InputError(f"{role}.serve: vLLM needs a free GPU on the driver's node, and there is none.")
            log = folder.absolute() / f"server-{re.sub(r'[^A-Za-z0-9.]+', '-', name[-100:]).strip('-')}.log"
            say(f"Starting {model.serve} for {name}. Its log is {log}.")
            build = partial(Server, model, executable(model, role), log)
            host = stack.enter_context(pool(build, 1, share, settings, say))
            servers[name] = host.ask(Server.healthy)
            stack.callback(_stop, host)
        yield servers


def _stop(host: Pool) -> None:
    """Stop the server, unless its actor is gone, in which case it has stopped itself."""
    with suppress(RunError):
        host.ask(Server.stop)
