"""The client against a real OpenAI-compatible server: `transformers serve`."""

import asyncio

import pytest

import evoray
from evoray.backends.chat import Request
from evoray.backends.client import Client
from evoray.backends.server import SAMPLING, Server, executable
from evoray.spec.language_model import Model
from tests.support import CHAT, SMALL_SEARCH

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    model = Model(name=CHAT, serve="transformers", server={"arguments": ["--device", "cpu", "--dtype", "float32"]})
    server = Server(model, executable(model, "model"), tmp_path_factory.mktemp("server") / "log")
    try:
        yield f"http://127.0.0.1:{server.healthy().port}/v1"
    finally:
        server.stop()


def test_the_server_and_the_embedded_model_give_the_same_reply(url, models):
    request = Request(("Name a colour.", "Blue.", "What is the capital of France?"), max_tokens=20)

    async def ask():
        client = Client(Model(name=CHAT, base_url=url), "model")
        try:
            return await client.send(request)
        finally:
            await client.close()

    reply = asyncio.run(ask())
    assert "Paris" in reply.text
    assert reply == models[CHAT].complete([request])[0]


def test_a_run_with_the_server_in_both_roles(url, tmp_path):
    overrides = {
        "model": {"name": CHAT, "base_url": url, "max_tokens": 6, "concurrency": 1},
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


def test_a_model_that_the_server_lacks_is_refused(url, tmp_path):
    with pytest.raises(evoray.InputError, match="does not serve 'other'"):
        evoray.run(SMALL_SEARCH, {"model": {"name": "other", "base_url": url}}, out=tmp_path)
