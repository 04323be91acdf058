"""Runs of GEPA and CAPO on the benchmark's cases. Each is a process of `peer.py`, whose calls are answered here."""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from itertools import groupby
from pathlib import Path

import moocore
from bench import Case, Figures
from numpy.random import Generator, default_rng

from evoray.prompts.instruction import fields

PEERS = ("gepa", "capo")
Write = Callable[[str, Generator], Awaitable[str]]
"""The operator model's reply to a peer's own request."""
Scored = list[tuple[str, float]]
"""The prompts that a peer would return, each with its own score, and its choice first."""


async def record(method: str, case: Case, budgets: Sequence[int], python: Path, write: Write, figures: Figures) -> None:
    """One run serves all budgets. As with its own stoppers, a peer finishes the step in which its calls run out."""
    if not (left := sorted(calls for calls in budgets if figures.lacks(method, calls, case))):
        return
    async with aclosing(steps(method, case, python, write)) as run:
        while left:
            spent, scored = await anext(run)
            while left and spent >= left[0]:
                chosen, *front = map(_genome, [scored[0][0], *_front(scored)])
                figures.add(method, left.pop(0), case, case.measured(chosen, front) | {"spent": spent})


async def steps(method: str, case: Case, python: Path, write: Write) -> AsyncIterator[tuple[int, Scored]]:
    """After each step, the calls so far and the peer's prompts. It sees a row's inputs as evoray lays them out."""
    data, pipe, rng, spent = case.data, asyncio.subprocess.PIPE, default_rng(case.seed), 0
    rows = {
        name: {fields(row, data.inputs, data): row for row in data.splits[name]} for name in ("train", "validation")
    }
    reply = {name: [{"text": text, "label": row[data.target]} for text, row in rows[name].items()] for name in rows}
    reply |= {"method": method, "seed": case.seed, "start": case.start["definition"], "labels": data.labels}
    known, script = rows["train"] | rows["validation"], Path(__file__).with_name("peer.py")
    process = await asyncio.create_subprocess_exec(python, script, stdin=pipe, stdout=pipe, limit=2**26)
    try:
        while True:
            process.stdin.write(f"{json.dumps(reply)}\n".encode())
            request, reply = json.loads(await process.stdout.readline()), []
            if asked := request.get("operator"):
                reply = await asyncio.gather(*map(write, asked, rng.spawn(len(asked))))
            for prompt, pairs in groupby(request.get("task", ()), key=lambda pair: pair[0]):
                reply += [each.text for each in case.answer(_genome(prompt), [known[text] for _, text in pairs])]
            spent += len(reply)
            if scored := request.get("scored"):
                yield spent, scored
    finally:
        process.kill()
        await process.wait()


def _front(scored: Scored) -> list[str]:
    """A peer returns no front, so it gets the one that its scores and the prompts' lengths give."""
    kept = moocore.is_nondominated([(score, len(prompt)) for prompt, score in scored], maximise=[True, False])
    return [prompt for (prompt, _), is_kept in zip(scored, kept, strict=True) if is_kept]


def _genome(prompt: str) -> dict:
    return {"definition": prompt, "examples": []}
