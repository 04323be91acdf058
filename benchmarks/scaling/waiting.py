"""Efficiency from 1 to 64 actors, with simulated evaluations that only wait.

    python benchmarks/scaling/waiting.py

It is the time spent in evaluations over the time that the actors had, after the founders.
"""

import argparse
import asyncio
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from numpy.random import Generator, default_rng

import evoray
from evoray.backends.chat import Reply
from evoray.evaluators.prompt.task_model import in_parts
from evoray.report.progress import Progress
from evoray.runtime.actors import pool
from evoray.runtime.cluster import connected
from evoray.runtime.placement import Share
from evoray.search.candidates import Genome, Score
from evoray.search.loop import Search
from evoray.search.operators import Proposal
from evoray.spec.common import Ray
from evoray.storage.journal import Journal

SECONDS, GENERATIONS, UNEVEN = 1.0, 3, 0.5
"""`UNEVEN` is the deviation of the logarithm: one evaluation in 20 then takes twice the mean or more."""
ROWS, ROW, PROMPT, SURPRISE = 256, 120, 500, 0.1
"""The rows of a candidate, the characters of a row and of a mean prompt, and the deviation of a part from its size."""


class Even:
    objectives: ClassVar = {"value": "max"}
    deviation = 0.0

    def score(self, genome: int) -> dict[str, float]:
        began = time.time()
        time.sleep(SECONDS * default_rng(genome).lognormal(-(self.deviation**2) / 2, self.deviation))
        return {"value": genome, "began": began, "ended": time.time()}


class Uneven(Even):
    deviation = UNEVEN


def draw(rng: Generator) -> int:
    return rng.integers(2**48)


def redraw(parent: int, rng: Generator) -> int:
    return draw(rng)


def efficiency(problem: type[Even], actors: int, each: int) -> float:
    spec = {"method": "custom", "problem": problem, "variation": [draw, redraw], "generations": GENERATIONS}
    with TemporaryDirectory() as folder:
        evoray.run(spec, {"actors": actors, "population": max(2, each * actors)}, out=folder, quiet=True)
        past = Journal(Path(folder, "journal.sqlite")).generations()
    founders, *later = ([child.score.values for child in generation.children] for generation in past)
    busy = sum(child["ended"] - child["began"] for children in later for child in children)
    return busy / actors / (max(each["ended"] for each in later[-1]) - max(each["ended"] for each in founders))


class Reader:
    """A model that takes time for each character. The size of a part foretells that time only roughly."""

    def answer(self, seconds: float, rows: list[dict]) -> tuple[list[Reply], float]:
        began = time.time()
        time.sleep(seconds * default_rng().lognormal(-(SURPRISE**2) / 2, SURPRISE))
        return [Reply()] * len(rows), time.time() - began


def efficiency_in_parts(actors: int) -> float:
    """A child for each actor, as uneven as `Uneven`. Its rows are shared out as those of an instruction are."""
    rows, busy = [{"text": "x" * ROW} for _ in range(ROWS)], []

    async def make(rng: Generator) -> Genome:
        prompt = PROMPT * rng.lognormal(-(UNEVEN**2) / 2, UNEVEN)
        return {"text": "x" * max(0, round(prompt) - ROW), "draw": int(draw(rng))}

    async def score(genome: Genome) -> Score:
        size = (ROW + len(genome["text"])) * ROWS

        async def answer(part: list[int]) -> list[Reply]:
            expected = SECONDS * size / (PROMPT * ROWS) * len(part) / ROWS
            replies, seconds = await readers.call_of_size(size, Reader.answer, expected, [rows[each] for each in part])
            busy.append(seconds)
            return replies

        await in_parts(answer, [ROW] * ROWS)
        return Score({"value": 0})

    async def generations() -> float:
        search, births = Search(score, None, 0, Progress(quiet=True)), [Proposal("", (), make)] * actors
        await search.breed(births, 0, set())
        began, busy[:] = time.time(), []
        for number in range(1, GENERATIONS + 1):
            await search.breed(births, number, set())
        return sum(busy) / actors / (time.time() - began)

    with pool(Reader, actors, Share(1, cpus=0.01), Ray(), print) as readers:
        readers.wait_until_ready()
        return asyncio.run(generations())


async def generation_seconds(overlap: bool, children: int = 32, at_once: int = 4) -> float:
    """An operator call and an evaluation each wait a quarter of `SECONDS`, and so many of each go at once."""
    calls, actors = asyncio.Semaphore(at_once), asyncio.Semaphore(at_once)

    async def make(rng: Generator) -> Genome:
        async with calls:
            return await asyncio.sleep(SECONDS / 4, {"value": rng.random()})

    class Waits:
        async def score(self, genome: Genome) -> Score:
            async with actors:
                return await asyncio.sleep(SECONDS / 4, Score(genome))

    began = time.perf_counter()
    await Search(Waits().score, None, 0, Progress(quiet=True), overlap).breed(
        [Proposal("", (), make)] * children, 1, set()
    )
    return time.perf_counter() - began


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--actors", nargs="+", type=int, default=[1, 4, 16, 64])
    parser.add_argument("--seconds", type=float, default=SECONDS, help="that an evaluation waits on average")
    arguments = parser.parse_args()
    SECONDS = arguments.seconds
    print("| Actors | Even | Uneven | Uneven, 4 children an actor | Uneven, in parts |")
    with connected(None):
        for count in arguments.actors:
            shares = [efficiency(problem, count, each) for problem, each in ((Even, 1), (Uneven, 1), (Uneven, 4))]
            shares.append(efficiency_in_parts(count))
            print(f"| {count} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)
    together, in_turn = (asyncio.run(generation_seconds(overlap)) for overlap in (True, False))
    print(f"Operator calls and evaluations take {together:.2f} s overlapped, and {in_turn:.2f} s in turn.")
