"""A real cluster of three nodes on this machine: a head without cores, and two workers."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest
import ray
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.cluster_utils import Cluster

import evoray
from evoray.engine import allocation
from evoray.engine.run import Run
from evoray.evaluators.weight_store import WeightStore
from evoray.methods.common.weights import WeightEvolution
from evoray.runtime import folders
from evoray.runtime.actors import Pool, pool
from evoray.runtime.cluster import private_settings
from evoray.runtime.placement import Share
from evoray.spec.common import Ray
from evoray.weights.problem import key_of
from tests.support import outcome
from tests.toys import spec_of

pytestmark = pytest.mark.long
HEAD = {"num_cpus": 0, "object_store_memory": 10**9, "include_dashboard": False}
WORKER = {"num_cpus": 1, "object_store_memory": 10**9}


@pytest.fixture
def cluster():
    with private_settings():
        nodes = Cluster(initialize_head=True, head_node_args=HEAD)
        try:
            ray.init(nodes.address, log_to_driver=False)
            yield nodes
        finally:
            ray.shutdown()
            nodes.shutdown()


def holders(stored):
    return set(ray.experimental.get_object_locations(stored.references[:1])[stored.references[0]]["node_ids"])


def test_parents_on_two_nodes_are_crossed_and_a_lost_node_changes_nothing(cluster, tmp_path, monkeypatch, capsys):
    workers = [cluster.add_node(**WORKER) for _ in range(2)]
    spec = {"data.path": "recipe:tickets", "data.limit": {"validation": 20, "test": 20}, "precision": "fp32"}
    spec |= {"population": 4, "generations": 4, "objectives": "loss"}
    undisturbed = evoray.run("ega", spec, out=tmp_path / "undisturbed")
    make, record, born, apart, read_again, lost = WeightStore._make, WeightEvolution.before_commit, {}, [], set(), []

    async def watched(store, genome, scored):
        apart.append(len({born[key] for key in genome["weights"]["parents"]}) == 2)
        read_again.update(key for key in genome["weights"]["parents"] if key not in store._held)
        score = await make(store, genome, scored)
        [born[key_of(genome)]] = holders(store._held[key_of(genome)])
        return score

    async def lose_the_only_copy_of_a_new_parent(evolution, generation):
        if generation.number >= 2 and not lost and (new := evolution.archive.unvalidated(generation)):
            [node] = holders(evolution.store._held[key_of(new[0].genome)])
            lost.append(next(each for each in workers if each.node_id == node))
            cluster.remove_node(lost[0], allow_graceful=False)
        await record(evolution, generation)

    monkeypatch.setattr(WeightStore, "_make", watched)
    monkeypatch.setattr(WeightEvolution, "before_commit", lose_the_only_copy_of_a_new_parent)
    assert outcome(evoray.run("ega", spec, out=tmp_path / "disturbed")) == outcome(undisturbed)
    assert any(apart) and lost and read_again and "an actor died" in capsys.readouterr().err


def test_nodes_are_waited_for_within_a_limit_and_get_the_drivers_folders(cluster, tmp_path, capsys, monkeypatch):
    with pytest.raises(evoray.RunError, match=r"did not have 2 CPUs free after 1 s"):
        evoray.run(spec_of(ray={"cores": 2, "patience": 1}), out=tmp_path / "run")
    with ThreadPoolExecutor() as threads:
        resumed = threads.submit(evoray.resume, tmp_path / "run", {"ray.patience": 120})
        while "PENDING" not in {group["state"] for group in ray.util.placement_group_table().values()}:
            assert not resumed.done()
        for _ in range(2):
            cluster.add_node(**WORKER)
        assert resumed.result().status == "finished"
    said = capsys.readouterr().err
    assert "Waiting up to 120 s for 2 CPUs" in said and "Placement: 2 actors" in said
    assert {group["state"] for group in ray.util.placement_group_table().values()} == {"REMOVED"}

    (model := tmp_path / "model").mkdir()
    (model / "weights").write_bytes(content := bytes(range(250)))
    monkeypatch.setattr(folders, "CHUNK", 100)
    worker = next(iter(cluster.worker_nodes)).node_id
    assert folders.from_node(worker, str(model)) == str(model)
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *_: model)
    assert Path(folders.copy(worker, str(model), folders._listing(str(model))), "weights").read_bytes() == content


def test_a_worker_is_not_idle_while_servers_start_and_is_let_go_once_the_actors_run(cluster, tmp_path, monkeypatch):
    def becomes_idle(seconds):
        """Whether Ray tells its autoscaler that the worker is idle, within so many seconds."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if worker in {node.node_id for node in get_cluster_status(cluster.gcs_address).idle_nodes}:
                return True
            time.sleep(0.1)
        return False

    def slowly_serving(*arguments):
        time.sleep(2)
        seen["idle while servers start"] = becomes_idle(3)
        return serving(*arguments)

    def watched_commit(run, generation):
        seen["reservations in the search"] = {group["state"] for group in ray.util.placement_group_table().values()}
        commit(run, generation)

    worker, serving, commit, seen = cluster.add_node(**WORKER).node_id, allocation.serving, Run.commit, {}
    monkeypatch.setattr(allocation, "serving", slowly_serving)
    monkeypatch.setattr(Run, "commit", watched_commit)
    assert becomes_idle(30)
    evoray.run(spec_of(ray={"cores": 1}), out=tmp_path / "run")
    assert seen == {"idle while servers start": False, "reservations in the search": {"REMOVED"}}
    assert becomes_idle(30)


def test_actors_that_reserve_no_core_go_to_the_preferred_node_while_it_lives(cluster):
    def homes(count):
        with pool(ray.get_runtime_context, count, Share(1, near=workers[1].node_id), Ray(), print) as actors:
            return set(ray.get([each.call.remote(actors._steps, "get_node_id") for each in actors.actors]))

    workers = [cluster.add_node(**WORKER) for _ in range(2)]
    assert homes(6) == {workers[1].node_id}
    cluster.remove_node(workers[1])
    assert workers[1].node_id not in homes(1)


def test_a_node_that_joins_during_a_run_gets_work_and_changes_no_result(cluster, tmp_path, monkeypatch, capsys):
    cluster.add_node(**WORKER)
    alone = evoray.run(spec := spec_of(population=4, generations=6), out=tmp_path / "alone")
    commit, take, meeting, places = Run.commit, Pool._take, Barrier(2, timeout=120), set()

    def wait_for_a_node(run, generation):
        commit(run, generation)
        for _ in range(2 * (generation.number == 0)):
            meeting.wait()

    async def taken_once_all_have_loaded(pool, *wishes):
        places.add(place := await take(pool, *wishes))
        await asyncio.gather(*(each.load.remote(pool._steps) for each in pool.actors))
        return place

    monkeypatch.setattr(Run, "commit", wait_for_a_node)
    monkeypatch.setattr(Pool, "_take", taken_once_all_have_loaded)
    monkeypatch.setattr("evoray.runtime.actors.LOOK_SECONDS", 0.001)
    with ThreadPoolExecutor() as threads:
        joined = threads.submit(evoray.run, spec, out=tmp_path / "joined")
        meeting.wait()
        cluster.add_node(**WORKER)
        while ray.available_resources().get("CPU", 0) < 1:
            time.sleep(0.1)
        meeting.wait()
        assert outcome(joined.result()) == outcome(alone)
    assert places == {0, 1} and "1 more actor on nodes that have joined" in capsys.readouterr().err


def test_a_call_goes_to_the_node_that_made_its_stored_values(cluster):
    class Maker:
        def make(self, parents):
            return ray.get_runtime_context().get_node_id(), bytes(10**6)

    async def breed(actors):
        founders = await asyncio.gather(*(actors.produce(1, Maker.make, []) for _ in range(2)))
        for node, stored in [founders[1], founders[1], founders[0], founders[0]]:
            assert (await actors.produce(1, Maker.make, [stored]))[0] == node
        return {node for node, _ in founders}

    workers = {cluster.add_node(**WORKER).node_id for _ in range(2)}
    with pool(Maker, 2, Share(1, cpus=1), Ray(), print) as actors:
        actors.wait_until_ready()
        assert asyncio.run(breed(actors)) == workers
