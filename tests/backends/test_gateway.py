"""The gateway against a local mock, for the faults that a real server does not show on demand."""

import asyncio
import json
import time

import pytest

from evoray.backends.chat import TOO_LONG, Reply, Request
from evoray.errors import InputError, RunError
from evoray.spec.language_model import Model
from evoray.storage.journal import Journal
from tests.support import KEY, completion, error, gateway_of, is_probe, last_turn, steady


def stall(body):
    time.sleep(0.7)
    return completion("too late")


FAULTS = {
    "HTTP 500": lambda body: error(500),
    "HTTP 503": lambda body: error(503),
    "null reply": lambda body: completion(None),
    "malformed reply": lambda body: (200, "<html>Welcome</html>"),
    "no connection": lambda body: None,
    "timeout": stall,
}
NAMED_KEY = {"api_key_env": "OPENAI_API_KEY"}
LIMITED = {"rate limit": lambda body: error(429)}


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal.sqlite")


@pytest.fixture
def ask(endpoint, journal):
    async def session(texts, **settings):
        gateway = gateway_of(journal)
        try:
            model = Model(**{"name": "mock", "base_url": endpoint.url, "patience": 2} | NAMED_KEY | settings)
            one = await gateway.endpoint("model", model)
            return await asyncio.gather(*(one(Request((text,), 5)) for text in texts))
        finally:
            await gateway.close()

    return lambda *texts, **settings: asyncio.run(session(texts, **settings))


def test_a_call_carries_the_key_and_is_never_made_twice(ask, endpoint, journal):
    endpoint.answer = lambda body: completion("yes")
    assert ask("hi", extra_body={"top_k": 3}) == ask("hi", extra_body={"top_k": 3}) == [Reply("yes", False, None, 7, 3)]
    sent = {"model": "mock", "messages": [{"role": "user", "content": "hi"}], "max_completion_tokens": 5}
    assert endpoint.calls == [sent | {"temperature": 0, "seed": 0, "top_k": 3}]
    assert endpoint.keys == {KEY}
    assert (journal.usage()["calls"], journal.usage()["tokens"]) == (1, 10)


def test_calls_run_at_once_up_to_the_concurrency(ask, endpoint):
    endpoint.delay = 0.2
    ask(*"abcdefgh", concurrency=3)
    assert endpoint.most_in_flight == 3


@pytest.mark.long
@pytest.mark.parametrize("fault", FAULTS | LIMITED)
def test_an_outage_costs_no_answer(ask, endpoint, fault):
    count = 2 if fault == "timeout" else 9
    endpoint.answer = lambda body: (
        (FAULTS | LIMITED)[fault](body) if len(endpoint.calls) <= count else completion("yes")
    )
    assert [reply.text for reply in ask("a", timeout=0.5, patience=5)] == ["yes"]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_call_that_always_fails_is_given_up_with_its_reason(ask, endpoint, fault):
    endpoint.answer = lambda body: FAULTS[fault](body) if last_turn(body) == "poison" else completion("yes")
    assert [reply.failure for reply in ask("poison", "fine", timeout=0.5)] == [fault, None]


@pytest.mark.parametrize("fault", FAULTS | LIMITED)
def test_an_endpoint_that_stays_down_ends_the_run_and_records_no_answer(ask, endpoint, fault):
    endpoint.answer = (FAULTS | LIMITED)[fault]
    with pytest.raises(RunError, match=f"{endpoint.url} is still unavailable.*{fault}"):
        ask("a", "b", patience=0.3, timeout=0.5)
    endpoint.answer = steady
    assert [reply.failure for reply in ask("a", "b")] == [None, None]


def test_billed_null_replies_and_probes_count_as_spent(ask, endpoint, journal):
    endpoint.answer = lambda body: completion(None if len(endpoint.calls) == 1 else "yes")
    ask("a")
    assert journal.usage()["tokens"] == 10 * len(endpoint.calls) == 30


def test_retry_after_is_honoured(ask, endpoint):
    times = []

    def limited(body):
        times.append(time.monotonic())
        return (*error(429), {"Retry-After": "1"}) if len(times) == 1 else completion("yes")

    endpoint.answer = limited
    ask("a")
    assert times[1] - times[0] >= 1


@pytest.mark.parametrize(
    ("response", "message"),
    [
        (error(401, f"Incorrect API key: {KEY}"), "refused the key in OPENAI_API_KEY"),
        (error(429, f"No credit for {KEY}", code="insufficient_quota"), "quota .* is used up"),
    ],
)
def test_a_bad_key_or_an_empty_account_ends_the_run_at_once(ask, endpoint, response, message):
    endpoint.answer = lambda body: response
    with pytest.raises(RunError, match=message) as raised:
        ask("a")
    assert len(endpoint.calls) == 1
    assert KEY not in str(raised.value)


def test_a_server_that_refuses_everything_ends_the_run_in_its_own_words(ask, endpoint):
    endpoint.answer = lambda body: error(400, "Your balance is too low")
    with pytest.raises(RunError, match="balance is too low"):
        ask("a")


@pytest.mark.parametrize(
    ("response", "failure"),
    [
        (error(400, "This model's maximum context length is 9 tokens", code=400), TOO_LONG),
        (error(400, "the request exceeds the available context size, try increasing it"), TOO_LONG),
        (error(400, "prompt is too long: 208310 tokens > 200000 maximum"), TOO_LONG),
        (error(400, "The input token count (1200293) exceeds the maximum number of tokens allowed"), TOO_LONG),
        (error(400, "Input is too long for requested model."), TOO_LONG),
        (error(429, "Request too large for gpt-4o: Limit 30000, Requested 31538."), TOO_LONG),
        (error(400, "Flagged"), "HTTP 400: Flagged"),
        (completion(None, "content_filter"), "refusal"),
        (completion(None, "content_filter: PROHIBITED_CONTENT"), "refusal"),
        (completion("Half an ans", "RECITATION"), "refusal"),
        ((200, {"choices": [{"message": None, "finish_reason": "SAFETY"}]}), "refusal"),
    ],
)
def test_a_request_that_can_never_work_is_not_repeated(ask, endpoint, response, failure):
    endpoint.answer = lambda body: completion("OK") if is_probe(body) else response
    assert ask("a")[0].failure == ask("a")[0].failure == failure
    assert sum(not is_probe(body) for body in endpoint.calls) == 1


def test_a_rate_limit_that_speaks_of_tokens_is_still_waited_out(ask, endpoint):
    limited = error(429, "Too many tokens, please wait before trying again. Limit 30000, Used 29000, Requested 2000.")
    endpoint.answer = lambda body: limited if len(endpoint.calls) < 3 else completion("yes")
    assert ask("a")[0].text == "yes"


@pytest.mark.parametrize("finish", ["MAX_TOKENS", "model_length"])
def test_other_names_for_a_reply_that_ran_out_of_room(ask, endpoint, finish):
    endpoint.answer = lambda body: completion("The answer is", finish)
    assert ask("a", max_tokens=5)[0].cut_off


@pytest.mark.parametrize(
    ("refusal", "allowed"),
    [
        ("Invalid value for 'top_logprobs': must be less than or equal to 5.", 5),
        ("Requested sample logprobs of 20, which is greater than max allowed: 8", 8),
        ("top_logprobs is out of range for gpt-4.1", 5),
    ],
)
def test_a_server_is_asked_for_as_many_logprobs_as_it_allows(endpoint, journal, refusal, allowed):
    def answer(body):
        if body["top_logprobs"] > allowed:
            return error(400, refusal)
        status, reply = completion("yes")
        token = {"token": "yes", "logprob": -0.5}
        reply["choices"][0]["logprobs"] = {"content": [token | {"top_logprobs": [token]}]}
        return status, reply

    async def session():
        gateway = gateway_of(journal)
        try:
            one = await gateway.endpoint("model", Model(name="mock", base_url=endpoint.url, concurrency=2))
            return await asyncio.gather(*(one(Request((text,), 5, logprobs=True)) for text in "abcd"))
        finally:
            await gateway.close()

    endpoint.answer = answer
    assert [reply.logprobs for reply in asyncio.run(session())] == [{"yes": -0.5}] * 4
    assert sorted(body["top_logprobs"] for body in endpoint.calls) == [allowed] * 4 + [20] * 2
    assert gateway_of(journal).logprobs("model") == {"logprobs": True, "top_logprobs": allowed}


def test_a_model_that_takes_no_temperature_is_asked_without(ask, endpoint, capsys):
    refusal = error(400, "Unsupported value", param="temperature", code="unsupported_value")
    endpoint.answer = lambda body: refusal if "temperature" in body else completion("yes")
    assert [reply.text for reply in ask("a", "b", concurrency=1)] == ["yes", "yes"]
    assert len(endpoint.calls) == 3
    assert capsys.readouterr().out == "mock does not accept temperature, so it is not sent.\n"


@pytest.mark.parametrize(
    ("content", "text"),
    [("half \ud83d", "half ?"), ([{"type": "thinking"}, {"type": "text", "text": "yes"}], "yes")],
)
def test_odd_but_real_replies_become_text(ask, endpoint, content, text):
    endpoint.answer = lambda body: completion(content)
    assert ask("a")[0].text == text


def calling(message, finish="tool_calls"):
    status, body = completion(None, finish)
    body["choices"][0]["message"] |= message
    return status, body


def tool_call(arguments, name="refund"):
    return {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    ("message", "arguments"),
    [
        ({"tool_calls": [tool_call('{"item": "café"}'), tool_call("")]}, [{"item": "café"}, {}]),
        ({"content": "\n", "tool_calls": [tool_call({"item": "lamp"})]}, [{"item": "lamp"}]),
        ({"tool_calls": [tool_call('{"item": lamp')]}, ['{"item": lamp']),
        ({"tool_calls": [{"type": "custom", "custom": {"name": "refund", "input": "the lamp"}}]}, ["the lamp"]),
        ({"function_call": {"name": "refund", "arguments": '{"item": "lamp"}'}}, [{"item": "lamp"}]),
    ],
)
def test_a_reply_that_only_calls_tools_is_an_answer(ask, endpoint, message, arguments):
    endpoint.answer = lambda body: calling(message)
    [reply] = ask("a")
    assert json.loads(reply.text) == [{"name": "refund", "arguments": each} for each in arguments]
    assert reply.failure is None and len(endpoint.calls) == 1


def test_a_tool_call_that_is_cut_off_gets_more_room(ask, endpoint):
    def answer(body):
        if body["max_completion_tokens"] < 100:
            return calling({"tool_calls": [tool_call('{"it')]}, "length")
        return calling({"tool_calls": [tool_call('{"item": "lamp"}')]})

    endpoint.answer = answer
    assert ask("a")[0].text == '[{"name": "refund", "arguments": {"item": "lamp"}}]'


def test_a_model_that_is_not_served_is_refused_with_those_that_are(ask, endpoint):
    endpoint.answer = lambda body: error(404, "no such model")
    with pytest.raises(InputError, match=r"(?s)does not serve 'other'.*It lists mock"):
        ask(name="other")


@pytest.mark.parametrize("status", [404, 403])
def test_a_server_that_gives_no_list_of_models_works(ask, endpoint, status):
    endpoint.listing = error(status)
    assert ask("a")[0].failure is None


def test_a_local_server_needs_no_key(ask, endpoint, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    assert ask("a")[0].failure is None


def test_embedded_requests_made_together_are_one_batch_and_are_remembered(journal):
    batches = []

    async def complete(requests):
        batches.append([request.turns[0] for request in requests])
        return [Reply(request.turns[0].upper()) for request in requests]

    async def session():
        one = gateway_of(journal).embedded("operator", Model(name="small"), complete)
        return [await asyncio.gather(*(one(Request((text,), 5)) for text in texts)) for texts in ("abc", "cde")]

    assert ["".join(reply.text for reply in replies) for replies in asyncio.run(session())] == ["ABC", "CDE"]
    assert batches == [["a", "b", "c"], ["d", "e"]]


@pytest.mark.parametrize("response", [completion("bil", "error"), completion("", "abort"), error(424)])
def test_a_reply_that_the_server_broke_off_is_no_answer(ask, endpoint, response):
    endpoint.answer = lambda body: response if last_turn(body) == "hi" else completion("OK")
    assert ask("hi")[0].unanswered


@pytest.mark.parametrize("takes_a_seed", [True, False])
def test_a_refusal_that_quotes_its_row_drops_no_parameter(ask, endpoint, takes_a_seed):
    def answer(body):
        if "seed" in body and not takes_a_seed:
            return error(400, "seed is not supported")
        return error(400, f"Flagged: {last_turn(body)}") if "bad" in last_turn(body) else completion("OK")

    endpoint.answer = answer
    flagged, *others = ask("a bad seed", "a good seed", "next", concurrency=1)
    assert "Flagged" in flagged.failure and [each.text for each in others] == ["OK", "OK"]
    assert ("seed" in endpoint.calls[-1]) == takes_a_seed


def test_a_refused_operator_request_is_told_at_once_and_only_once(endpoint, journal):
    async def session():
        gateway = gateway_of(journal, say=said.append)
        operator = await gateway.endpoint("operator", Model(name="mock", base_url=endpoint.url))
        endpoint.answer = lambda body: steady(body) if is_probe(body) else error(400, "System role not supported")
        for text in ("one", "two"):
            await operator(Request((text,), 5))
            assert len(said) == 1 and "refused the operator (HTTP 400: System role not supported" in said[0]
        await gateway.close()

    said = []
    asyncio.run(session())
