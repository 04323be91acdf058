import os
import signal

import pytest
from typer.testing import CliRunner

from evoray.cli import app
from tests.support import CHAT, KEY, T5, served

# A shell's background job ignores Ctrl-C, and the runs that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# Ray lowers the priority of its actors, which would then starve beside another process of tests.
os.environ["RAY_worker_niceness"] = "0"  # noqa: SIM112
# Two processes of tests share the cores, where a thread that spins only keeps another from running.
os.environ["GOMP_SPINCOUNT"] = "0"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path_factory):
    """No test sends a real key anywhere, joins a real cluster, shares a cache, or starts a Ray by accident."""
    monkeypatch.setenv("EVORAY_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setattr("ray._private.auto_init_hook.enable_auto_connect", False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("RAY_ADDRESS", raising=False)


@pytest.fixture
def endpoint():
    with served() as server:
        yield server


@pytest.fixture
def cli():
    return lambda *words: CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="session")
def models():
    """One of each family, loaded once."""
    from evoray.models.embedded import EmbeddedModel

    return {name: EmbeddedModel(name, "fp32") for name in (T5, CHAT)}
