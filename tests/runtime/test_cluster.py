import os
import signal
import socket
from pathlib import Path

import psutil
import pytest
import ray

from evoray.errors import InputError
from evoray.runtime.cluster import connected

LOOPBACK = {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


def test_a_private_ray_keeps_to_loopback_asks_no_cloud_and_leaves_nothing_behind():
    home, before = os.environ["HOME"], set(psutil.Process().children(recursive=True))
    with connected(None):
        ray.get(ray.remote(lambda: None).remote())
        started = set(psutil.Process().children(recursive=True)) - before
        sockets = [each for process in started for each in process.net_connections()]
        assert (
            sockets
            and {each.laddr.ip for each in sockets} | {each.raddr.ip for each in sockets if each.raddr} <= LOOPBACK
        )
        # A worker has the environment that the head's processes were started with.
        inherited = ray.get(ray.remote(lambda: dict(os.environ)).remote())
        assert (Path(inherited["HOME"]) / "ray_bootstrap_config.yaml").is_file()
        assert (inherited["RAY_USAGE_STATS_ENABLED"], inherited["RAY_USAGE_STATS_REPORT_URL"]) == ("0", "disabled")
    assert os.environ["HOME"] == home
    assert not [each for each in psutil.wait_procs(started, timeout=20)[1] if each.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.long
def test_a_private_ray_has_no_autoscaler_dashboard_or_relay_of_logs():
    with connected(None):
        programs = {Path(word).name for each in psutil.Process().children() for word in each.cmdline()[:3]}
    assert "raylet" in programs and programs.isdisjoint({"monitor.py", "dashboard.py", "log_monitor.py"})


@pytest.mark.long
def test_a_private_ray_has_only_the_cores_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        with connected(None):
            assert ray.cluster_resources()["CPU"] == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_a_dead_address_is_refused_at_once():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(InputError, match=f"cannot use Ray at {address}"), connected(address):
            pass


def test_ray_client_is_refused_with_the_cure():
    with pytest.raises(InputError, match="Run on a node of the cluster"), connected("ray://127.0.0.1:10001"):
        pass


def test_a_private_ray_is_started_with_ctrl_c_blocked_in_its_forks_and_not_afterwards(monkeypatch):
    def is_blocked():
        return signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, ())

    seen = []
    monkeypatch.setattr(ray, "is_initialized", lambda: False)
    monkeypatch.setattr(ray, "init", lambda *_, **__: seen.append(is_blocked()))
    monkeypatch.setattr(ray, "shutdown", lambda: None)
    with connected("local"):
        assert seen == [True] and not is_blocked()
