import asyncio
from types import SimpleNamespace

import pytest
from numpy.random import default_rng

from evoray.backends.chat import Reply
from evoray.engine.specs import read_spec
from evoray.evaluators.prompt.task_model import PART_ROWS, InActors, in_parts, parts_of, requests_for
from evoray.prompts.instruction import Instruction
from evoray.runtime.dispatch import Dispatcher
from evoray.storage.journal import Journal
from tests.support import SMALL_SEARCH, gateway_of, tickets


@pytest.mark.parametrize("seed", range(20))
def test_each_row_is_in_one_part_and_no_part_is_larger_than_its_share_and_a_row(seed):
    rng = default_rng(seed)
    sizes = rng.lognormal(rng.uniform(0, 7), 1, rng.integers(1, 600)).astype(int).tolist()
    parts = parts_of(sizes)
    assert sorted(place for part in parts for place in part) == list(range(len(sizes)))
    assert len(parts) <= max(1, len(sizes) // PART_ROWS)
    assert max(sum(sizes[place] for place in part) for part in parts) <= sum(sizes) / len(parts) + max(sizes)


def test_the_replies_of_the_parts_come_back_in_the_order_of_the_rows():
    texts, asked = [f"{n:03} " * (20 + 7 * n % 11) for n in range(256)], []

    async def answer(part):
        asked.append(part)
        await asyncio.sleep(0.01 / len(asked))
        return [Reply(texts[place]) for place in part]

    replies = asyncio.run(in_parts(answer, list(map(len, texts))))
    assert [each.text for each in replies] == texts and len(asked) == 4


def test_candidates_are_finished_one_after_another_so_that_a_kill_loses_little():
    rows, dispatcher, events = [{"ticket": "word " * (20 + n % 11)} for n in range(256)], Dispatcher(1), []
    spec = read_spec(SMALL_SEARCH, {"data.inputs": ["ticket"], "scoring": "labels", "model.cache": False})

    async def call_of_size(size, method, role, prompt, part, *settings):
        place = await dispatcher.take(size, lambda place: 0)
        events.append(len(prompt.definition))
        dispatcher.release(place)
        return [Reply()] * len(part)

    async def generation():
        actors = SimpleNamespace(call_of_size=call_of_size)
        backend, data = InActors(spec, "model", gateway_of(Journal(":memory:")), actors, False), tickets()
        asked = (requests_for(spec, data, Instruction(text), rows, {}) for text in ("ab", "abc", "a"))
        await asyncio.gather(*map(backend.complete, asked))

    asyncio.run(generation())
    assert events == [3] * 4 + [2] * 4 + [1] * 4
