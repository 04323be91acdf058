"""Replies that are cut off, servers with their own parameters, and what a call may take in time and money."""

import asyncio
import random
import time

import pytest

from evoray.backends.chat import NO_ROOM, Request
from evoray.errors import RunError
from evoray.spec.language_model import Model
from evoray.storage.journal import Journal
from tests.support import KEY, completion, error, gateway_of, is_probe, last_turn


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal.sqlite")


@pytest.fixture
def ask(endpoint, journal):
    async def session(texts, caps=None, has_answer=None, **settings):
        gateway = gateway_of(journal, **caps or {})
        try:
            model = Model(**{"name": "mock", "base_url": endpoint.url, "patience": 1, "concurrency": 1} | settings)
            one = await gateway.endpoint("model", model)
            return await asyncio.gather(*(one(Request((text,), 20, has_answer=has_answer)) for text in texts))
        finally:
            await gateway.close()

    return lambda *texts, **settings: asyncio.run(session(texts, **settings))


def limits(endpoint):
    return [body.get("max_completion_tokens", body.get("max_tokens")) for body in endpoint.calls]


def thinker(needed, cut=None):
    cut = cut or completion("", "length")
    return lambda body: completion("yes") if body["max_completion_tokens"] >= needed else cut


@pytest.mark.parametrize(
    "cut",
    [
        completion("", "length"),
        completion("<think>Let me", "length"),
        completion("First I count the", "length"),
        error(400, "The model could not finish: its output limit was reached. Try a higher max_tokens."),
    ],
)
def test_the_limit_that_a_model_needs_is_found_once_and_kept_across_a_resume(ask, endpoint, cut):
    endpoint.answer = thinker(600, cut)
    assert [reply.text for reply in [*ask("a", "b"), *ask("a", "c")]] == ["yes"] * 4
    assert limits(endpoint) == [20, 256, 1024, 1024, 1024]


def test_a_limit_that_the_server_refuses_is_halved(ask, endpoint):
    too_high = error(400, "max_completion_tokens is too large: it may be at most 3000")
    endpoint.answer = lambda body: too_high if body["max_completion_tokens"] > 3000 else thinker(2000)(body)
    assert ask("a")[0].text == "yes" and limits(endpoint)[-1] == 2560


def test_a_reply_that_has_its_answer_or_repeats_itself_gets_no_more_room(ask, endpoint):
    endpoint.answer = lambda body: completion({"a": "yes, because", "b": "and so " * 200}[last_turn(body)], "length")
    ask("a", "b", has_answer=lambda text: text.startswith("yes"))
    assert limits(endpoint) == [20, 20]


def test_the_users_limit_and_the_budget_bound_the_search(ask, endpoint):
    endpoint.answer = thinker(5000)
    assert ask("a", max_tokens=30)[0].failure == NO_ROOM and limits(endpoint) == [30]
    [reply] = ask("b", caps={"tokens": 20_000})
    assert reply.unanswered and "budget" in reply.failure and max(limits(endpoint)) == 1024


def test_a_model_that_is_not_listed_passes_the_probe_though_its_limit_runs_out(ask, endpoint):
    endpoint.answer = thinker(100, error(400, "The output limit was reached."))
    assert ask("a", name="deployment")[0].text == "yes"


@pytest.mark.parametrize(
    "refusal",
    [
        (422, {"message": {"detail": [{"loc": ["body", "max_completion_tokens"]}, {"loc": ["body", "seed"]}]}}),
        error(400, "Bad request"),
    ],
)
def test_a_server_that_takes_only_max_tokens_works(ask, endpoint, refusal):
    endpoint.answer = lambda body: refusal if {"max_completion_tokens", "seed"} & body.keys() else completion("yes")
    assert [reply.text for reply in ask("a", "b")] == ["yes", "yes"] and endpoint.calls[-1]["max_tokens"] == 20


def test_a_server_that_ignores_the_newer_name_is_sent_the_older(ask, endpoint):
    endpoint.answer = lambda body: (200, completion("yes")[1] | {"usage": {"completion_tokens": 900}})
    ask("a", "b")
    assert "max_completion_tokens" not in endpoint.calls[-1] and endpoint.calls[-1]["max_tokens"] == 20


@pytest.mark.parametrize("status", [400, 403])
def test_a_refusal_of_one_row_is_that_rows_in_the_servers_words(ask, endpoint, status):
    endpoint.answer = lambda body: error(status, f"Flagged for {KEY}") if last_turn(body) == "a" else completion("yes")
    refused, fine = ask("a", "b", api_key_env="OPENAI_API_KEY")
    assert (refused.failure, refused.unanswered, fine.text) == (f"HTTP {status}: Flagged for ***", False, "yes")


def test_a_403_for_every_call_is_the_keys(ask, endpoint):
    endpoint.answer = lambda body: error(403, "This region is closed")
    with pytest.raises(RunError, match=r"refused the key in OPENAI_API_KEY \(HTTP 403: This region is closed"):
        ask("a", api_key_env="OPENAI_API_KEY")


def test_a_call_that_a_server_failed_on_is_made_again_by_a_later_process(ask, endpoint):
    endpoint.answer = lambda body: completion("OK") if is_probe(body) else error(503)
    assert ask("a")[0].unanswered
    endpoint.answer = lambda body: completion("yes")
    assert ask("a")[0].text == "yes"


def test_the_timeout_bounds_a_reply_that_trickles(ask, endpoint):
    def trickle():
        for _ in range(10_000):
            time.sleep(0.02)
            yield b" "

    endpoint.answer = lambda body: completion("OK") if is_probe(body) else (200, trickle())
    assert ask("a", timeout=0.3)[0].failure == "timeout"


@pytest.mark.parametrize(
    ("price", "usd"), [({}, 200 + 300 + 500 * 1.25), ({"cached_input": 0.1, "cache_write": 2}, 200 + 30 + 1000)]
)
def test_cached_and_cache_write_tokens_are_priced(ask, endpoint, journal, price, usd):
    usage = {"prompt_tokens": 1000, "prompt_tokens_details": {"cached_tokens": 300, "cache_write_tokens": 500}}
    endpoint.answer = lambda body: (200, completion("yes")[1] | {"usage": usage})
    ask(random.Random(0).randbytes(600).hex(), price={"input": 1, "output": 0} | price)
    assert journal.usage()["usd"] == pytest.approx(usd / 1e6)
