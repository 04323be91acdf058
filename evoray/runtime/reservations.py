"""Reservations on single nodes. Ray drops them with the job that made them, even after a kill."""

import time
from collections.abc import Sequence

import ray
from ray.util.placement_group import PlacementGroup

from evoray.runtime import internals

GRANT_SECONDS = 3
"""How long Ray may take to grant what a node has free."""


class NodeHold:
    """Keeps workers from looking idle, so that no autoscaler removes them before the run's actors arrive."""

    def __init__(self) -> None:
        self._groups: dict[str, PlacementGroup] = {}

    def extend(self) -> None:
        """Reserve one byte on each other node that the cluster has by now."""
        others = internals.free_resources_by_node().keys() - {ray.get_runtime_context().get_node_id()}
        for node in others - self._groups.keys():
            self._groups[node] = _reserve(node, memory=1)

    def close(self) -> None:
        while self._groups:
            ray.util.remove_placement_group(self._groups.popitem()[1])


def whole_gpus(node: str, free: float) -> int:
    """How many of a node's GPUs are entirely free. Ray reports only the sum of free fractions, so each is tried."""
    total = next((each["Resources"].get("GPU", 0) for each in ray.nodes() if each["NodeID"] == node), 0)
    if free >= total:
        return int(total)
    whole = _granted([_reserve(node, GPU=1) for _ in range(int(free))])
    if whole < int(free):
        # Ray counts a GPU that it failed to grant as taken, until a change makes the node report again.
        _granted([_reserve(node, memory=1)])
    return whole


def _granted(groups: Sequence[PlacementGroup]) -> int:
    """Count the reservations that Ray grants in a short time, then release them all."""
    deadline = time.monotonic() + GRANT_SECONDS
    try:
        while (granted := sum(map(_is_granted, groups))) < len(groups) and time.monotonic() < deadline:
            time.sleep(0.05)
        return granted
    finally:
        for group in groups:
            ray.util.remove_placement_group(group)


def _reserve(node: str, **resources: float) -> PlacementGroup:
    return ray.util.placement_group([resources], bundle_label_selector=[{"ray.io/node-id": node}])


def _is_granted(group: PlacementGroup) -> bool:
    return ray.util.placement_group_table(group)["state"] == "CREATED"
