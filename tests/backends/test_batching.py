import asyncio
import random

import pytest

from evoray.backends.batching import batched


def batches_of(items, most):
    batches = []

    async def send(batch):
        batches.append(batch)
        return [-item for item in batch]

    async def call_all():
        return await asyncio.gather(*map(batched(send, most), items))

    assert asyncio.run(call_all()) == [-item for item in items]
    return batches


@pytest.mark.parametrize(("count", "sizes"), [(1, [1]), (128, [128]), (225, [113, 112]), (500, [125] * 4)])
def test_no_batch_is_left_short(count, sizes):
    assert list(map(len, batches_of(range(count), 128))) == sizes


def test_the_batches_that_a_kill_lost_form_again():
    rng = random.Random(0)
    for _ in range(200):
        most = rng.randint(1, 12)
        lost = [batch for batch in batches_of(range(rng.randint(1, 80)), most) if rng.random() < 0.5]
        assert batches_of([item for batch in lost for item in batch], most) == lost


def test_a_cancelled_call_is_not_sent_with_later_ones():
    batches = []

    async def send(batch):
        batches.append(batch)
        return batch

    async def cancel_then_call():
        call = batched(send, 8)
        first = asyncio.create_task(call("dropped"))
        await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first])
        await call("kept")

    asyncio.run(cancel_then_call())
    assert batches == [["kept"]]
