"""Servers that truncate a prompt without saying so, and honest ones whose counts look the same at first."""

import asyncio
from itertools import takewhile
from operator import eq

import pytest

from evoray.backends.chat import TOO_LONG, Request
from evoray.spec.language_model import Model
from evoray.storage.journal import Journal
from tests.support import completion, gateway_of

CONTEXT = 4096


def text_of(tokens, word="cat "):
    """The mocks count a token for each word."""
    return word * tokens


def tokens_of(messages):
    return sum(len(each["content"].split()) for each in messages)


@pytest.fixture
def failures(endpoint):
    """Each request's failure, at a server whose usage is `usage(messages)`."""

    async def session(requests):
        gateway = gateway_of(Journal(":memory:"))
        try:
            ask = await gateway.endpoint("model", Model(name="mock", base_url=endpoint.url, concurrency=1))
            return [reply.failure for reply in await asyncio.gather(*map(ask, requests))]
        finally:
            await gateway.close()

    def asked(usage, *requests):
        endpoint.answer = lambda body: (200, completion("yes")[1] | {"usage": usage(body["messages"])})
        return asyncio.run(session([Request((each,), 5) if isinstance(each, str) else each for each in requests]))

    return asked


@pytest.mark.parametrize("word", ["cat ", "7 "], ids=["prose", "a token for two bytes"])
@pytest.mark.parametrize("kept", [CONTEXT, CONTEXT // 2 + 2])
def test_a_truncated_prompt_is_too_long_and_a_whole_one_with_the_same_count_is_not(failures, capsys, kept, word):
    def usage(messages):
        return {"prompt_tokens": kept if tokens_of(messages) > CONTEXT else tokens_of(messages)}

    sizes = [20, CONTEXT + 30, 3 * CONTEXT, CONTEXT // 2 + 2, CONTEXT - 3, CONTEXT + 10]
    found = failures(usage, *(text_of(size, word) for size in sizes))
    assert found == [None, TOO_LONG, TOO_LONG, None, None, TOO_LONG]
    assert capsys.readouterr().out.count("truncates long prompts") == 1


def test_a_count_that_is_known_to_be_truncated_is_not_tested_again(failures, endpoint):
    texts = [text_of(size) for size in range(5000, 5010)]
    assert failures(lambda messages: {"prompt_tokens": min(3333, tokens_of(messages))}, *texts) == [TOO_LONG] * 10
    assert len(endpoint.calls) == 10 + 2


def test_a_chat_whose_oldest_messages_are_dropped_is_too_long(failures):
    def usage(messages):
        while tokens_of(messages) > CONTEXT:
            messages = [messages[0], *messages[2:]]
        return {"prompt_tokens": tokens_of(messages)}

    def chat(examples):
        shown = [("user", text_of(900)), ("assistant", "yes")] * examples
        return Request.of([("system", "Answer."), *shown, ("user", text_of(30))], 5)

    assert failures(usage, chat(4), chat(8)) == [None, TOO_LONG]


def characters(messages):
    return sum(len(each["content"]) for each in messages)


HONEST = {
    "no usage": lambda messages: None,
    "characters over four": lambda messages: {"prompt_tokens": characters(messages) // 4},
    "long tokens": lambda messages: {"prompt_tokens": characters(messages) // 9},
    "a small constant": lambda messages: {"prompt_tokens": 7},
    "a large constant": lambda messages: {"prompt_tokens": 1000},
    "cached tokens apart": lambda messages: {
        "prompt_tokens": 300,
        "prompt_tokens_details": {"cached_tokens": max(0, tokens_of(messages) - 300)},
    },
}


@pytest.mark.parametrize("server", HONEST)
def test_an_honest_server_is_not_accused_and_is_tested_at_most_once_for_its_longest_prompt(failures, endpoint, server):
    texts = [text_of(size) for size in (2 * CONTEXT, CONTEXT, 2050, 2000, 1234)]
    assert failures(HONEST[server], *texts) == [None] * 5
    assert len(endpoint.calls) <= 5 + 2


def test_a_server_that_counts_only_what_its_cache_lacks_is_not_accused(failures):
    seen = []

    def usage(messages):
        words = messages[0]["content"].split()
        cached = max((sum(takewhile(bool, map(eq, words, earlier))) for earlier in seen), default=0)
        seen.append(words)
        return {"prompt_tokens": len(words) - cached}

    texts = [text_of(3000) + text_of(size, f"{size} ") for size in (300, 301, 1024)]
    assert failures(usage, *texts) == [None] * 3
