import asyncio
import gc

import pytest

from evoray.runtime.collector import lasting_objects
from evoray.runtime.dispatch import Dispatcher


def indifferent(place):
    return 0


def test_the_largest_call_goes_first_and_equal_ones_keep_their_order():
    dispatcher, served = Dispatcher(1), []

    async def call(name, size):
        place = await dispatcher.take(size, indifferent)
        served.append(name)
        dispatcher.release(place)

    async def together():
        await asyncio.gather(*map(call, "abcde", [1, 5, 1, 9, 5]))

    asyncio.run(together())
    assert "".join(served) == "dbeac"


def test_a_call_gets_the_place_that_it_likes_and_else_the_one_that_has_been_idle_longest():
    dispatcher = Dispatcher(3)
    assert asyncio.run(dispatcher.take(0, lambda place: place == 1)) == 1
    dispatcher.release(1)
    assert [asyncio.run(dispatcher.take(0, indifferent)) for _ in range(3)] == [0, 2, 1]


@pytest.mark.parametrize("turns", range(4))
def test_no_place_is_lost_whenever_a_call_is_cancelled(turns):
    dispatcher = Dispatcher(1)

    async def call():
        dispatcher.release(await dispatcher.take(0, indifferent))

    async def cancel_one():
        task = asyncio.create_task(call())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel_one())
    assert dispatcher.idle == [0]


def test_a_users_process_keeps_its_collector_as_it_was():
    frozen = gc.get_freeze_count()
    with lasting_objects():
        assert not gc.isenabled()
    assert gc.isenabled() and gc.get_freeze_count() == frozen


def test_a_freed_actor_takes_the_waiting_call_that_likes_it():
    dispatcher, homes = Dispatcher(2), [0, 0, 0, 1, 0, 1, 1, 1]

    async def call(home):
        place = await dispatcher.take(0, lambda place: place == home)
        await asyncio.sleep(0)
        dispatcher.release(place)
        return place

    async def together():
        return await asyncio.gather(*map(call, homes))

    assert asyncio.run(together()) == homes
