"""A head and three workers with a slow network between them. One worker is killed, and another is cut off.

    python benchmarks/scaling/hosts.py OUT

It needs root and iproute2. Each search runs undisturbed and then disturbed: `ega` while parents are crossed, and
`prompt` during a race. The exit code is 1 if the two results differ.
"""

import argparse
import asyncio
import os
import secrets
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from network import Network, address, isolate

import evoray
from evoray.evaluators.classifier import ClassifierStore
from evoray.methods.prompt.race import Race
from evoray.runtime.cluster import PRIVATE
from evoray.weights.problem import Plan

WORKERS, HEAD = (1, 2, 3), f"{address(0)}:6379"
KILLED, CUT_OFF = 1, 2
OPERATOR = {"name": "HuggingFaceTB/SmolLM2-135M-Instruct", "max_tokens": 24}
SEARCHES = {
    "ega": {"population": 6, "generations": 3, "objectives": "loss"},
    "prompt": {"population": 6, "generations": 2, "operator": OPERATOR, "model.cache": False},
}
MOMENTS = {
    "ega": (ClassifierStore, "produce", lambda store, genome, *_: not Plan.of(genome).groups),
    "prompt": (Race, "_first_rung", lambda race, genome: race.number > 0),
}
"""For each search, a method that sends work to the actors, and whether a call of it is a crossover or a race."""


class Cluster:
    """The workers share the head's disk, apart from Ray's own folders."""

    def __init__(self, network: Network) -> None:
        self.network, self.nodes = network, {0: self._node(network, 0, "--head --include-dashboard=false --num-cpus=0")}
        while os.system(f"ss --listening --tcp --numeric | grep -q :{HEAD.partition(':')[2]}"):
            if self.nodes[0].poll() is not None:
                sys.exit("The head did not start.")
            time.sleep(0.5)
        self._start_workers()
        ray.init(HEAD, log_to_driver=False)

    def restore(self) -> None:
        """Wait until three workers are alive, after starting those again that have ended."""
        while self._start_workers() or ray.available_resources().get("CPU") != len(WORKERS):
            time.sleep(1)

    def _start_workers(self) -> None:
        for host in WORKERS:
            if host not in self.nodes or self.nodes[host].poll() is not None:
                self.nodes[host] = self._node(self.network, host, f"--address={HEAD} --num-cpus=1")

    @staticmethod
    def _node(network: Network, host: int, role: str) -> Any:
        own = "mount -t tmpfs none /run && mount -t tmpfs none /dev/shm && " if host else ""
        options = f"--node-ip-address={address(host)} --object-store-memory={2**30} --disable-usage-stats --block"
        return network.start(host, f"{own}ray start {role} {options}")


@contextmanager
def disturbed(search: str, disturb: Callable[[], None]) -> Iterator[None]:
    """Disturb the cluster when the fourth such call begins, by which time each worker has one."""
    (owner, name, is_due), calls = MOMENTS[search], count(1)
    method = getattr(owner, name)

    def watched(*arguments: Any) -> Any:
        if is_due(*arguments) and next(calls) == len(WORKERS) + 1:
            asyncio.get_running_loop().call_later(0.1, disturb)
        return method(*arguments)

    with patch.object(owner, name, watched):
        yield
    assert next(calls) > len(WORKERS) + 1, "The search was too short to be disturbed."


def rehearse(cluster: Cluster, search: str, out: Path, partition: float) -> bool:
    def disturb() -> None:
        cluster.nodes[KILLED].kill()
        cluster.network.cut_off(CUT_OFF, partition)

    results, carried = [], cluster.network.carried
    for way, faults in {"undisturbed": nullcontext(), "disturbed": disturbed(search, disturb)}.items():
        cluster.restore()
        marks: list[tuple[int, int]] = []
        settings = SEARCHES[search] | {"data.path": "recipe:tickets"}
        with faults:
            mark = [lambda result, marks=marks: marks.append((carried.value, result.usage.candidates))]
            result = evoray.run(search, settings, out=out / f"{search}-{way}", callbacks=mark)
        # The first mark follows the founders, and the last follows the test.
        size, children = (last - first for first, last in zip(marks[0], marks[-2], strict=True))
        print(f"| {search} | {way} | {result.usage.seconds:.0f} s | {size / children / 1e6:.2f} MB a child |")
        results.append(result.model_dump(exclude={"usage"}))
    print(f"The results of {search} are {'equal' if results[0] == results[1] else 'NOT equal'}.", flush=True)
    return results[0] == results[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--searches", nargs="+", choices=SEARCHES, default=list(SEARCHES))
    parser.add_argument("--delay", type=float, default=0.02, help="seconds in each direction")
    parser.add_argument("--loss", type=float, default=0.001, help="the share of packets that are lost")
    parser.add_argument("--partition", type=float, default=30, help="seconds")
    arguments = parser.parse_args()
    # The models have to be downloaded already. Ray listens on the hosts' own addresses, which nothing else can reach.
    os.environ |= PRIVATE | {"HF_HUB_OFFLINE": "1", "RAY_TMPDIR": "/run", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    isolate()
    cluster = Cluster(Network(1 + len(WORKERS), arguments.delay, arguments.loss))
    are_equal = [rehearse(cluster, each, arguments.out, arguments.partition) for each in arguments.searches]
    sys.exit(not all(are_equal))
