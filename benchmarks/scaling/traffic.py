"""Crossover through the object store, with the parents on the child's node and on another. The weights are random.

    python benchmarks/scaling/traffic.py

Both nodes are on this machine, so their network is loopback. A child moves three models: two parents and itself.
"""

import argparse
import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from statistics import median

import ray
import transformers
from ray.cluster_utils import Cluster

from evoray.runtime.actors import Pool, pool
from evoray.runtime.cluster import private_settings
from evoray.runtime.placement import GIB, Share
from evoray.spec.common import Ray
from evoray.weights import genome, models, operators

SHAPES = {
    "EGA": models.paper_config(),
    "MiniLM": transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536),
    "BERT-base": transformers.BertConfig(),
}
ROUNDS = 7


class Crosser:
    def __init__(self, config: transformers.BertConfig) -> None:
        model = transformers.BertModel(config, add_pooling_layer=False)
        self.genes = genome.Genes(model, genome.choose(model, ["all"]))

    def size(self) -> tuple[int, int]:
        return len(self.genes.layers), sum(tensor.nbytes for tensor in self.genes.tensors.values())

    def node(self) -> str:
        return ray.get_runtime_context().get_node_id()

    def child(self, *parents: genome.Weights) -> tuple:
        if parents:
            operators.cross(self.genes, *parents, lambda: lambda tensor: 1.2)
        return None, *self.genes.read()


@contextmanager
def two_nodes() -> Iterator[list[str]]:
    with private_settings():
        head = {"num_cpus": 0, "object_store_memory": GIB // 4, "include_dashboard": False}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            ray.init(cluster.address, log_to_driver=False)
            yield [cluster.add_node(num_cpus=1, object_store_memory=3 * GIB).node_id for _ in range(2)]
        finally:
            ray.shutdown()
            cluster.shutdown()


async def seconds(home: Pool, breeder: Pool, layers: int) -> float:
    """Each child has new parents, so no node has a copy from before."""
    times = []
    for _ in range(ROUNDS):
        parents = [(await home.produce(layers, Crosser.child))[1] for _ in range(2)]
        stored = partial(ray.wait, fetch_local=False)
        stored([each.references[-1] for each in parents], num_returns=2)
        began = time.perf_counter()
        stored((await breeder.produce(layers, Crosser.child, *parents))[1].references[-1:])
        times.append(time.perf_counter() - began)
    return median(times)


async def row(name: str, nodes: list[str]) -> str:
    host = partial(pool, partial(Crosser, SHAPES[name]), 1, settings=Ray(), say=print)
    with host(Share(1, near=nodes[0])) as first, host(Share(1, near=nodes[1])) as second:
        if await asyncio.gather(first.call(Crosser.node), second.call(Crosser.node)) != nodes:
            raise RuntimeError("Ray did not put the actors on the two nodes.")
        layers, size = await first.call(Crosser.size)
        times = [await seconds(first, breeder, layers) for breeder in (first, second)]
    cells = (f"{3 * size / each / 1e9:.1f} GB/s, {1000 * each:.0f} ms" for each in times)
    return f"| {name} | {size / 4e6:.0f}M | {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    shapes = parser.parse_args().shapes
    print("| Shape | Parameters | One node | Across nodes |")
    with two_nodes() as names:
        for shape in shapes:
            print(asyncio.run(row(shape, names)), flush=True)
