"""The client against real OpenAI-compatible servers: `transformers serve` and llama.cpp."""

import asyncio
import runpy
import shutil

import pytest

import evoray
from evoray.backends.chat import TOO_LONG, Request
from evoray.backends.client import Client
from evoray.backends.faults import Fault
from evoray.backends.server import SAMPLING, Server, executable
from evoray.spec.language_model import Model
from tests.backends.gguf_file import write_gguf
from tests.support import CHAT, SMALL_SEARCH, tickets

pytestmark = pytest.mark.long
ROWS = {"data.path": "recipe:tickets", "data.limit": {"validation": 8, "test": 16}}


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    if not shutil.which("llama-server"):
        pytest.skip("llama.cpp is not installed")
    return write_gguf(CHAT, tmp_path_factory.mktemp("gguf") / "chat.gguf")


@pytest.fixture(scope="module", params=["transformers", "llama.cpp"])
def served(request, tmp_path_factory):
    """The settings with which a run reaches the server."""
    if request.param == "llama.cpp":
        model = Model(name=request.getfixturevalue("gguf"), serve="llama.cpp")
    else:
        model = Model(name=CHAT, serve="transformers", server={"arguments": ["--device", "cpu", "--dtype", "float32"]})
    server = Server(model, executable(model, "model"), tmp_path_factory.mktemp("server") / "log")
    try:
        yield server.healthy().endpoint(model).model_dump(include={"name", "base_url", "api_key_env"})
    finally:
        server.stop()


async def ask(served, request):
    client = Client(Model(**served), "model")
    try:
        return await client.send(request)
    finally:
        await client.close()


def test_the_server_and_the_embedded_model_give_the_same_reply(served, models):
    request = Request(("Name a colour.", "Blue.", "What is the capital of France?"), max_tokens=20)
    reply = asyncio.run(ask(served, request))
    assert "Paris" in reply.text
    assert reply == models[CHAT].complete([request])[0]


def test_a_run_with_the_server_in_both_roles(served, tmp_path):
    overrides = {
        "model": served | {"max_tokens": 6, "concurrency": 1},
        "operator": {"max_tokens": 30, "extra_body": SAMPLING},
        "data.limit": {"validation": 3, "test": 2},
        "population": 2,
        "generations": 1,
        "examples": 0,
        "objectives": ["rouge1", "length"],
        "match": "exact",
    }
    result = evoray.run(SMALL_SEARCH, overrides, out=tmp_path)
    assert result.status == "finished"
    assert result.usage.candidates >= 2
    assert result.usage.tokens > 40 * result.usage.rows_scored


@pytest.mark.parametrize("served", ["transformers"], indirect=True)
def test_a_model_that_the_server_lacks_is_refused(served, tmp_path):
    """llama.cpp answers with its one model, whatever the name."""
    with pytest.raises(evoray.InputError, match="does not serve 'other'"):
        evoray.run(SMALL_SEARCH, {"model": served | {"name": "other"}}, out=tmp_path)


def test_llama_cpp_is_started_as_the_operator_of_an_embedded_model(gguf, tmp_path):
    settings = {"operator": {"name": gguf, "serve": "llama.cpp", "max_tokens": 40}, "population": 3, "generations": 1}
    result = evoray.run("prompt", ROWS | settings | {"brief": "short", "examples": 0}, out=tmp_path)
    assert result.status == "finished" and result.usage.candidates > 1
    assert "eval time" in next(tmp_path.glob("server-*.log")).read_text()


@pytest.mark.parametrize("served", ["llama.cpp"], indirect=True)
def test_labels_are_scored_at_llama_cpp_from_one_token_and_the_export_agrees(served, tmp_path):
    result = evoray.run("prompt", ROWS | {"model": served, "calibrate": True, "generations": 0}, out=tmp_path / "run")
    calibrated = result.baselines["calibrated"]
    assert len(set(calibrated.label_bias.values())) == 4 and not calibrated.caveats
    evoray.export(tmp_path / "run", to=tmp_path / "export", member=calibrated.id)
    send = runpy.run_path(str(tmp_path / "export" / "send.py"))["send"]
    right = [send(row) == row["team"] for row in tickets(test=16).splits["test"]]
    assert sum(right) / 16 == calibrated.test["accuracy"]


@pytest.mark.parametrize("served", ["llama.cpp"], indirect=True)
def test_a_request_beyond_the_context_of_llama_cpp_is_too_long(served):
    with pytest.raises(Fault) as raised:
        asyncio.run(ask(served, Request(("word " * 5000,), max_tokens=1)))
    assert raised.value.as_reply().failure == TOO_LONG
