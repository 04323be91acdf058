import asyncio

import pytest
from numpy.random import default_rng

from evoray.backends.chat import Reply
from evoray.evaluators.prompt.task_model import in_parts, parts_of
from evoray.runtime.dispatch import Dispatcher
from evoray.search.trials import FEWEST_ROWS


@pytest.mark.parametrize("seed", range(20))
def test_each_row_is_in_one_part_and_no_part_is_larger_than_its_share_and_a_row(seed):
    rng = default_rng(seed)
    sizes = rng.lognormal(rng.uniform(0, 7), 1, rng.integers(1, 600)).astype(int).tolist()
    parts = parts_of(sizes)
    assert sorted(place for part in parts for place in part) == list(range(len(sizes)))
    assert len(parts) <= max(1, len(sizes) // FEWEST_ROWS)
    assert max(sum(sizes[place] for place in part) for part in parts) <= sum(sizes) / len(parts) + max(sizes)


def test_the_replies_of_the_parts_come_back_in_the_order_of_the_rows():
    rows, sizes = [{"text": f"{n:03} " * (20 + 7 * n % 11), "label": "a"} for n in range(256)], []

    async def answer(size, part):
        sizes.append(size)
        await asyncio.sleep(0.01 / len(sizes))
        return [Reply(row["text"]) for row in part], 1

    replies, shortened = asyncio.run(in_parts(answer, rows, ["text"], "Sort it."))
    assert [each.text for each in replies] == [row["text"] for row in rows] and shortened == len(sizes) == 4
    assert set(sizes) == {sum(len(f"Sort it.{row['text']}") for row in rows)}


def test_candidates_are_finished_one_after_another_so_that_a_kill_loses_little():
    rows, dispatcher, events = [{"text": "word " * (20 + n % 11)} for n in range(256)], Dispatcher(1), []

    async def candidate(instruction):
        async def answer(size, part):
            place = await dispatcher.take(size, lambda place: 0)
            events.append(len(instruction))
            dispatcher.release(place)
            return [Reply()] * len(part), 0

        await in_parts(answer, rows, ["text"], instruction)

    async def generation():
        await asyncio.gather(*map(candidate, ["ab", "abc", "a"]))

    asyncio.run(generation())
    assert events == [3] * 4 + [2] * 4 + [1] * 4
