"""Real actors on Ray's logical GPUs, which need no hardware."""

import asyncio
import os
import signal
import time
from collections import Counter
from contextlib import ExitStack

import pytest
import ray

from evoray.errors import RunError
from evoray.runtime.actors import pool
from evoray.runtime.cluster import connected, free_nodes, private_settings
from evoray.runtime.placement import GIB, Demand, Node, Share, place
from evoray.runtime.reservations import whole_gpus
from evoray.search.candidates import Crashed
from evoray.spec.common import Ray


@pytest.fixture(scope="module", autouse=True)
def two_gpus():
    with private_settings():
        ray.init("local", num_cpus=2, num_gpus=2, include_dashboard=False, log_to_driver=False)
        yield
        ray.shutdown()


def probe():
    class Probe:
        """Local, so that it travels by value: actors cannot import the tests."""

        def where(self):
            import torch

            share = ray.get_runtime_context().get_assigned_resources().get("GPU")
            return os.getpid(), os.environ.get("CUDA_VISIBLE_DEVICES"), share, torch.get_num_threads()

        def die_once(self, mark):
            if not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return "redone"

        def wait(self, seconds):
            time.sleep(seconds)
            return os.getpid()

        def fail(self):
            raise ValueError("no luck")

    return Probe


Probe = probe()


def ask_all(actors, count):
    async def gather():
        return await asyncio.gather(*(actors.call(Probe.where) for _ in range(count)))

    actors.wait_until_ready()
    return asyncio.run(gather())


@pytest.mark.long
def test_six_individuals_get_a_third_of_a_gpu_each_and_give_it_back():
    placement = place(Demand(6, "auto", GIB / 10, 0), free_nodes(Ray()))
    with pool(Probe, placement.actors, placement.individual, Ray(), print) as actors:
        places = set(ask_all(actors, 12))
    assert Counter(place[1:] for place in places) == {("0", 0.3333, 1): 3, ("1", 0.3333, 1): 3}
    assert free_nodes(Ray())[0].gpus == 2


@pytest.mark.long
def test_free_fractions_of_gpus_do_not_add_up_to_a_whole_one():
    with pool(Probe, 1, Share(1, gpus=0.4), Ray(), print) as first, ExitStack() as stack:
        first.wait_until_ready()
        assert whole_gpus(ray.get_runtime_context().get_node_id(), 1.6) == 1
        # Ray packs shares, so the first GPU has to be full while the second gets one.
        with pool(Probe, 1, Share(1, gpus=0.6), Ray(), print) as filler:
            filler.wait_until_ready()
            stack.enter_context(pool(Probe, 1, Share(1, gpus=0.4), Ray(), print)).wait_until_ready()
        assert free_nodes(Ray())[0].gpus == 0
        # The look leaves Ray's own count as it was.
        deadline = time.monotonic() + 10
        while ray.available_resources()["GPU"] != pytest.approx(1.2):
            assert time.monotonic() < deadline
            time.sleep(0.1)


@pytest.mark.long
def test_the_operator_fits_beside_the_individuals():
    placement = place(Demand(3, "auto", GIB, 12 * GIB), [Node(2, 64 * GIB, 2, 24 * GIB)])
    with pool(Probe, 1, placement.operator, Ray(), print) as operator:
        [(_, gpu, share, _)] = ask_all(operator, 1)
        with pool(Probe, placement.actors, placement.individual, Ray(), print) as actors:
            gpus = [place[1] for place in ask_all(actors, 3)]
    assert share * 24 >= 12.5
    assert share + gpus.count(gpu) * placement.individual.gpus <= 1


def test_an_actor_has_its_threads_outlives_errors_and_is_replaced_when_killed(tmp_path):
    with pool(Probe, 1, Share(threads=2, cpus=2), Ray(), print) as actors, asyncio.Runner() as loop:
        assert ask_all(actors, 1)[0][1:] == ("", None, 2)
        with pytest.raises(Crashed, match="no luck"):
            loop.run(actors.call(Probe.fail))
        assert loop.run(actors.call(Probe.die_once, tmp_path / "mark")) == "redone"


def test_a_replacement_that_cannot_load_costs_no_call(tmp_path):
    def build():
        if (tmp_path / "mark").exists():
            raise OSError("the disk is full")
        return Probe()

    async def until_it_is_tried(actors):
        while not any("the disk is full" in each for each in said):
            assert await actors.call(Probe.die_once, tmp_path / "mark") == "redone"

    with pool(build, 2, Share(1), Ray(), (said := []).append) as actors:
        actors.wait_until_ready()
        asyncio.run(until_it_is_tried(actors))


def test_an_actor_that_cannot_start_says_why():
    with pool(lambda: 1 / 0, 1, Share(1), Ray(), print) as actors, pytest.raises(RunError, match="ZeroDivisionError"):
        actors.wait_until_ready()


def test_an_actor_that_never_fits_does_not_hang():
    with (
        pool(Probe, 1, Share(1, gpus=3), Ray(patience=1), print) as actors,
        pytest.raises(RunError, match="not ready after 1 s"),
    ):
        actors.wait_until_ready()


def test_a_ray_that_the_caller_started_is_used_and_left_running():
    with connected(None):
        assert ray.cluster_resources()["GPU"] == 2
    assert ray.is_initialized()


def test_a_call_is_not_blamed_for_cancelled_ones_that_still_hang_in_the_actors():
    async def after_cancelled_calls(actors):
        hanging = [asyncio.create_task(actors.call(Probe.wait, 600)) for _ in range(2)]
        await asyncio.sleep(0.1)
        for task in hanging:
            task.cancel()
        await asyncio.wait(hanging)
        return await actors.call(Probe.wait, 0)

    with pool(Probe, 2, Share(1, cpus=0.5), Ray(timeout=1), print) as actors:
        actors.wait_until_ready()
        assert asyncio.run(after_cancelled_calls(actors))
