import asyncio
import time
from contextlib import suppress
from itertools import pairwise

import pytest
from numpy.random import default_rng

from evoray.backends import meter
from evoray.backends.chat import Reply, Request
from evoray.search.budget import Budget, Exhausted, Spend
from evoray.spec.language_model import Model
from evoray.storage.journal import Journal
from tests.support import gateway_of


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal.sqlite")


@pytest.mark.parametrize("seed", range(5))
def test_calls_in_flight_never_overshoot_and_what_they_leave_is_used(journal, seed):
    rng, budget, paid = default_rng(seed), Budget({"tokens": 1000}, journal), []
    budget.keep(Spend(tokens=100))

    async def call():
        with suppress(Exhausted):
            async with budget.hold(Spend(1, 50)) as settle:
                assert budget.spent.tokens <= 900
                await asyncio.sleep(rng.random() / 1000)
                paid.append(int(rng.integers(51)))
                settle(Spend(1, paid[-1]))

    async def all_calls():
        await asyncio.gather(*(call() for _ in range(200)))

    asyncio.run(all_calls())
    assert 850 < sum(paid) == journal.usage()["tokens"] <= 900


def test_a_call_in_flight_at_a_kill_stays_charged_at_its_worst(journal):
    async def killed():
        async with Budget({}, journal).hold(Spend(1, 50, 0.5)):
            return Budget({"usd": 0.6}, journal).lacks(Spend(usd=0.2))

    assert asyncio.run(killed()) == "usd"


def sent(journal, count, **limits):
    """When each call left, where two roles share one model."""
    gateway, times = gateway_of(journal), []
    meters = [gateway.meter(Model(name="m", base_url="http://127.0.0.1:1/v1", **limits)) for _ in range(2)]

    async def call(place):
        async with meters[place % 2].calls([Request(("hi",), 70)]) as bill:
            times.append(time.monotonic())
            bill([Reply(input_tokens=10, output_tokens=40)])

    async def all_calls():
        await asyncio.gather(*map(call, range(count)))

    asyncio.run(all_calls())
    return times


def test_requests_are_spaced_over_all_roles(journal, monkeypatch):
    monkeypatch.setattr(meter, "MINUTE", 0.2)
    assert min(later - earlier for earlier, later in pairwise(sent(journal, 8, requests_per_minute=10))) > 0.015


def test_no_minute_has_too_many_tokens_even_across_a_resume(journal, monkeypatch):
    monkeypatch.setattr(meter, "MINUTE", 0.2)
    times = [each for _ in range(2) for each in sent(journal, 10, tokens_per_minute=400)]
    assert all(50 * sum(start <= each < start + 0.19 for each in times) <= 400 for start in times)
