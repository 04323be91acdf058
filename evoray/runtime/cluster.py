"""Joining a Ray cluster or starting a private one on loopback, and finding its free resources."""

import os
import secrets
import signal
import socket
import time
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from logging import ERROR
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import joblib
import ray
from ray.exceptions import GetTimeoutError, RayError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from evoray.errors import InputError, RunError
from evoray.formatting import counted
from evoray.runtime import internals
from evoray.runtime.gpu import usable_gpus
from evoray.runtime.placement import GIB, Demand, Node, Share, shares_on
from evoray.runtime.reservations import NodeHold, whole_gpus
from evoray.spec.common import Ray

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On Linux too, this keeps every listener on 127.0.0.1.
}
LOOK_SECONDS = 120
"""How long a node may take to start a process and report on its GPUs."""


@contextmanager
def connected(address: str | None) -> Iterator[bool]:
    """Use the caller's own connection, else the given or the job's cluster, else a private Ray that ends with us.

    Yields whether it is a private one.
    """
    if ray.is_initialized():
        yield False
        return
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if address.startswith("ray://"):
        raise InputError(f"ray.address: {address} is for Ray Client. Run on a node of the cluster, with HOST:6379.")
    with ExitStack() as stack:
        # A call's failure is in each of its results. We handle the first, and Ray would print the others.
        stack.enter_context(internals.environment(RAY_IGNORE_UNHANDLED_ERRORS="1"))
        if address == "local":
            stack.enter_context(private_settings())
            stack.enter_context(internals.without_cluster_services())
        # Ray would also count the cores that Slurm or taskset do not let this process use.
        cores = joblib.cpu_count() if address == "local" else None
        stack.callback(ray.shutdown)
        try:
            _check_listening(address)
            sigint = _sigint_blocked() if address == "local" else nullcontext()
            with warnings.catch_warnings(action="ignore"), internals.unobtrusive(), sigint:
                ray.init(address, num_cpus=cores, include_dashboard=False, log_to_driver=False, logging_level=ERROR)
        except (OSError, ValueError) as error:
            raise InputError(f"ray.address: cannot use Ray at {address}: {error}") from error
        yield address == "local"


@contextmanager
def private_settings() -> Iterator[None]:
    """Settings under which a Ray head listens on loopback and contacts nothing.

    Even with usage statistics off, a head asks the cloud metadata addresses where it runs, unless its home has a
    ray_bootstrap_config.yaml. So it gets a home that has one, with links to all that the real home has.
    """
    with ExitStack() as stack:
        home = stack.enter_context(TemporaryDirectory(prefix="evoray-home-"))
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        for entry in Path.home().glob("*"):
            if entry.name != "ray_bootstrap_config.yaml":
                (Path(home) / entry.name).symlink_to(entry)
        stack.enter_context(internals.environment(**PRIVATE, HOME=home, RAY_AUTH_TOKEN=secrets.token_hex(32)))
        stack.enter_context(internals.on_loopback_with_a_new_token())
        yield


@contextmanager
def _sigint_blocked() -> Iterator[None]:
    """Each of Ray's processes starts as a fork of this thread, in which Ctrl-C would print a traceback."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def nodes_for(settings: Ray, private: bool, say: Callable[[str], None], hold: NodeHold) -> list[Node]:
    """The free nodes, once they have what the run needs. A private Ray never grows, so there is no wait for it.

    The nodes stay in the cluster until the caller closes `hold`.
    """
    hold.extend()
    nodes = free_nodes(settings, say)
    gpus, cores = sum(node.gpus for node in nodes), sum(node.cores for node in nodes)
    if private or ((gpus or cores) and gpus >= settings.gpus and cores >= settings.cores):
        return nodes
    wanted = {"GPU": settings.gpus, "CPU": settings.cores or int(not settings.gpus)}
    words = " and ".join(counted(count, name) for name, count in wanted.items() if count)
    free = f"{counted(gpus, 'GPU')} and {counted(cores, 'CPU')}"
    say(f"Waiting up to {settings.patience:g} s for {words}. The cluster has {free} free.")
    # The autoscaler sees a group that is pending, and Ray drops it with this job, also after a kill.
    group = ray.util.placement_group([{name: 1} for name, count in wanted.items() for _ in range(count)])
    try:
        deadline = time.monotonic() + settings.patience
        while not group.wait(1):
            if time.monotonic() > deadline:
                raise RunError(
                    f"The cluster did not have {words} free after {settings.patience:g} s. "
                    "Raise ray.patience, or lower ray.gpus or ray.cores."
                )
        hold.extend()
    finally:
        ray.util.remove_placement_group(group)
    return free_nodes(settings, say)


def free_nodes(settings: Ray, say: Callable[[str], None] = lambda _: None) -> list[Node]:
    # Ray frees the shares of a run that has just ended a moment later.
    deadline = time.monotonic() + 3
    while time.monotonic() < deadline and _in_use():
        time.sleep(0.05)
    return [_node(*each, settings, say) for each in internals.free_resources_by_node().items()]


def newcomers(demand: Demand, like: Share, settings: Ray) -> Callable[[int], list[Share]]:
    """A function that finds room on nodes that have joined since its last call, up to one actor per individual."""
    known = set(internals.free_resources_by_node())

    def shares(actors: int) -> list[Share]:
        found = list[Share]()
        for name, free in internals.free_resources_by_node().items():
            # A node that leaves while it is being inspected is not an error.
            with suppress(RayError, RunError):
                if free and name not in known and actors + len(found) < demand.population:
                    known.add(name)
                    found += shares_on(_node(name, free, settings, lambda _: None), like, demand)
        return found[: demand.population - actors]

    return shares


def _node(name: str, free: Mapping[str, float], settings: Ray, say: Callable[[str], None]) -> Node:
    # The object store's part is only reserved, and takes no RAM until it is filled. KubeRay has it in `memory`.
    is_kuberay = "KUBERNETES_SERVICE_HOST" in os.environ and (settings.address or "RAY_ADDRESS" in os.environ)
    ram = free.get("memory", 0) + (0 if is_kuberay else free.get("object_store_memory", 0))
    is_here = name == ray.get_runtime_context().get_node_id()
    node = Node(int(free.get("CPU", 0)), ram, whole_gpus(name, free.get("GPU", 0)), None, is_here, name)
    return _with_gpus(node, settings, say) if node.gpus else node


def has_gpus() -> bool:
    return bool(ray.cluster_resources().get("GPU"))


def _in_use() -> bool:
    free, total = ray.available_resources(), ray.cluster_resources()
    return any(free.get(name, 0) < total.get(name, 0) for name in ("CPU", "GPU"))


def _with_gpus(node: Node, settings: Ray, say: Callable[[str], None]) -> Node:
    """Ray ignores drivers and other programs, so torch measures, in a process that exits and frees its context.

    GPUs that were only declared to Ray are logical ones, which is an error only if `ray.gpus` asks for GPUs.
    """
    here = NodeAffinitySchedulingStrategy(str(node.name), soft=False)
    probe = ray.remote(num_cpus=0, max_calls=1)(usable_gpus).options(num_gpus=node.gpus, scheduling_strategy=here)
    try:
        gpus = ray.get(pending := probe.remote(), timeout=LOOK_SECONDS)
    except GetTimeoutError:
        ray.cancel(pending)
        raise RunError(
            f"A node had {counted(node.gpus, 'GPU')} free, but could not start a process there in {LOOK_SECONDS} s. "
            "Another job may have taken them. Try again."
        ) from None
    if gpus.free:
        return replace(node, gpu_memory=min(gpus.free))
    if not (fault := gpus.fault if gpus.is_installed or settings.gpus else None):
        say(f"Note: Ray counts {counted(node.gpus, 'GPU')} on a node that has none, so models run on its CPU.")
    return replace(node, gpu_memory=settings.gpu_memory and settings.gpu_memory * GIB, gpu_fault=fault)


def _check_listening(address: str) -> None:
    """Fail quickly where nothing listens, since Ray itself tries a dead address for many minutes."""
    parts = urlsplit(address if "//" in address else f"//{address}")
    if parts.port:
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
