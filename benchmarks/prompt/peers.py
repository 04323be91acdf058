"""Runs of GEPA and CAPO on the benchmark's cases. Each is a process of `peer.py`, whose calls are answered here."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from itertools import groupby
from pathlib import Path

import moocore
import numpy as np
from bench import Case
from numpy.random import Generator, default_rng

PEERS = ("gepa", "capo")
Write = Callable[[Case, object, Generator], Awaitable[tuple[str, int]]]
"""The operator's reply to a peer's request, and the calls that it took."""


async def search(method: str, case: Case, calls: int, python: Path, write: Write, short: bool) -> list[dict]:
    """The prompts that a peer has scored on any validation row. It may finish the batch in which its calls run out."""
    pipe, rng, found = asyncio.subprocess.PIPE, default_rng(case.seed), [case.start]
    script = Path(__file__).with_name("peer.py")
    process = await asyncio.create_subprocess_exec(python, script, stdin=pipe, stdout=pipe, limit=2**26)
    reply = {"method": method, "seed": case.seed, "short": short, "start": case.start["definition"]}
    reply |= {"labels": case.data.labels, **case.data.splits}
    validation = {row["text"] for row in case.data.splits["validation"]}
    try:
        while calls > 0:
            process.stdin.write(f"{json.dumps(reply)}\n".encode())
            request = json.loads(await process.stdout.readline())
            if jobs := request.get("operator"):
                written = await asyncio.gather(*map(write, [case] * len(jobs), jobs, rng.spawn(len(jobs))))
                reply, calls = [text for text, _ in written], calls - sum(count for _, count in written)
                continue
            reply = []
            for prompt, pairs in groupby(request["task"], key=lambda pair: pair[0]):
                genome, rows = {"definition": prompt, "examples": []}, [{"text": text} for _, text in pairs]
                if calls > 0:
                    reply, calls = reply + [each.text for each in case.answer(genome, rows)], calls - len(rows)
                    found += [genome] * (rows[0]["text"] in validation and genome not in found)
    finally:
        process.kill()
        await process.wait()
    return found


def front_of(found: list[dict], case: Case) -> list[dict]:
    """The front on validation, the most accurate first. Rows that the peer has not scored are a gift to it.

    A prompt is given up where it falls two standard errors behind a shorter one.
    """
    best, *others = sorted(found, key=lambda genome: len(genome["definition"]))
    kept, rows = [best], case.data.splits["validation"]
    for each in others:
        leads = (case.hits(each, rows[:end]) - case.hits(best, rows[:end]) for end in range(30, len(rows), 30))
        if all(gaps.mean() + 2 * gaps.std() / len(gaps) ** 0.5 >= 0 for gaps in leads):
            kept.append(each)
            best = max(best, each, key=lambda one: case.hits(one, rows).sum())
    points = [case.point(each, "validation") for each in kept]
    places = np.flatnonzero(moocore.is_nondominated(points, maximise=[True, False]))
    return [kept[place] for place in sorted(places, key=lambda place: -points[place][0])]
