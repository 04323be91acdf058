"""Every use of Ray's private API, so that a Ray release that changes it can break only this file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ray._private import ray_constants, utils
from ray._private.node import Node
from ray._private.state import available_resources_per_node
from ray._raylet import AuthenticationTokenLoader  # type: ignore[attr-defined]

HEAD_NODE = "node:__internal_head__"
"""The resource that only a cluster's head node has."""


def free_resources_by_node() -> dict[str, dict[str, float]]:
    return available_resources_per_node()


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set variables temporarily. Afterwards the whole environment is restored, including whatever Ray has set."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def unobtrusive() -> Iterator[None]:
    """Keep Ray from replacing the caller's handler of SIGTERM, and from uploading the directory under `uv run`."""
    keeps_handler = _replaced(utils, "set_sigterm_handler", lambda handler: None)
    with keeps_handler, _replaced(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False):
        yield


@contextmanager
def on_loopback_with_a_new_token() -> Iterator[None]:
    """Ray reads its switch for loopback on import and its token on first use, which may have been long ago."""
    with _replaced(ray_constants, "ENABLE_RAY_CLUSTER", False):
        AuthenticationTokenLoader.instance().reset_cache()
        try:
            yield
        finally:
            AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def without_cluster_services() -> Iterator[None]:
    """Start a head without the autoscaler, the dashboard and the log relay, which a private Ray does not need.

    Its agent is the minimal one. The full one loads slowly, and waits 4 s for a port that another Ray may hold.
    """
    with ExitStack() as stack:
        stack.enter_context(_replaced(utils, "get_dashboard_dependency_error", ImportError))
        for start in ("start_monitor", "start_api_server", "start_log_monitor"):
            stack.enter_context(_replaced(Node, start, lambda *_, **__: None))
        yield


@contextmanager
def _replaced(module: object, name: str, value: object) -> Iterator[None]:
    before = getattr(module, name)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
