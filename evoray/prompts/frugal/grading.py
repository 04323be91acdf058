"""Asking the task's model about a block of rows, and grading its answers."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean, mode
from typing import Any

from evoray.data.dataset import Dataset, Row
from evoray.llm.chat import Ask, Reply
from evoray.llm.meter import cost
from evoray.prompts.frugal.outcomes import Outcome
from evoray.prompts.instruction import Instruction, fields
from evoray.prompts.judge import rate
from evoray.prompts.matching import match_label, number_in, plain
from evoray.prompts.metrics import TEXT_METRICS, rouge, unless_empty
from evoray.prompts.replies import without_thoughts
from evoray.spec.functions import tried
from evoray.spec.prompt import PromptSpec

Answers = Callable[[Instruction, Sequence[Row]], Awaitable[tuple[list[Reply], int]]]
"""The replies, and how many rows were shortened."""
UNMATCHED = {"label": "answered with no label", "number": "answered with no number"}


class Unscorable(Exception):
    """A block of rows has no outcomes, and so its candidate gets no score. The message says why."""


def functions_of(spec: PromptSpec, data: Dataset) -> dict[str, Callable[..., Any]]:
    row = data.splits["train"][0]
    expected = "an answer and its row to a number, or to a number and a text of feedback"
    trial = partial(_called, answer=row[data.target], row=row)
    return {name: tried(name, trial, expected) for name in spec.measured() if ":" in name and not spec.pipeline}


class Grader:
    def __init__(self, spec: PromptSpec, data: Dataset, answers: Answers, judge: Ask | None) -> None:
        self.spec, self.data, self.answers, self.judge = spec, data, answers, judge
        self.functions = functions_of(spec, data)
        self.rubrics = {name: text for name, text in spec.rubrics.items() if name in spec.measured()}
        self._calling = asyncio.Lock()

    async def __call__(self, instruction: Instruction, rows: Sequence[Row]) -> list[Outcome]:
        """A row with no answer counts as wrong: leaving it out would let a prompt win on the few that remain."""
        given, shortened = await self.answers(instruction, rows)
        replies = [unless_empty(reply, self.data) for reply in given]
        if all(reply.failure for reply in replies):
            raise Unscorable(f"no row of a block was answered: {mode(reply.failure for reply in replies)}")
        async with asyncio.TaskGroup() as tasks:
            grading = [tasks.create_task(self._graded(*pair)) for pair in zip(replies, rows, strict=True)]
        outcomes = [task.result() for task in grading]
        # A call that failed was not billed, which must not make its prompt look cheap.
        costs = [self._costs(reply) if reply.input_tokens else {} for reply in given]
        usual = {name: fmean([each[name] for each in costs if each] or [0]) for name in ("tokens", "cost")}
        for name in (*self.rubrics, *self.functions):
            if not (known := [each.values[name] for each in outcomes if name in each.values]):
                raise Unscorable(mode(caveat for each in outcomes for caveat in each.caveats if name in caveat))
            usual[name] = min(0, *known)
        return [
            replace(
                each,
                values=usual | costs[place] | dict(each.values),
                caveats=[*each.caveats, *["input shortened to fit"] * (place < shortened)],
            )
            for place, each in enumerate(outcomes)
        ]

    def _costs(self, reply: Reply) -> dict[str, float]:
        spend = cost(self.spec.model, reply.input_tokens, reply.output_tokens)
        return {"tokens": spend.tokens, "cost": spend.usd if self.spec.model.price.paid else spend.tokens}

    async def _graded(self, reply: Reply, row: Row) -> Outcome:
        spec, truth = self.spec, row[self.data.target]
        answer = "" if reply.failure else without_thoughts(reply.text)
        read = self._read(answer)
        values, feedback = {"accuracy": float(read == (truth if spec.match == "label" else self._read(truth)))}, []
        caveats = [f"unanswered: {reply.failure}"] if reply.failure else []
        if not reply.failure and read is None:
            caveats.append(UNMATCHED[str(spec.match)])
            feedback.append(f"The answer has to give one {spec.match}.")
        if not reply.failure and reply.cut_off and spec.match != "label":
            caveats.append("answer cut off")
            feedback.append("The answer was too long, and was cut off.")
        if set(TEXT_METRICS).intersection(spec.measured()):
            values |= rouge(truth, answer)
        for name, rubric in self.rubrics.items():
            assert self.judge
            shown = f"{answer}\n\nIt answers:\n{fields(row, self.data.inputs)}\n\nA good answer: {truth}"
            rating = await rate(self.judge, rubric, shown) if answer else 1
            if isinstance(rating, str):
                caveats.append(f"not rated for {name}: {rating}")
            else:
                values[name] = (rating - 1) / 4
                feedback.append(f"Rated {rating} of 5 for this: {rubric}")
        for name, function in self.functions.items():
            try:
                async with self._calling:
                    values[name], remark = await asyncio.to_thread(_called, function, answer, row)
            except Exception as error:
                remark = f"{type(error).__name__}: {error}"
                caveats.append(f"{name} failed with {type(error).__name__}")
            feedback.append(remark)
        labels = (truth, str(read or "")) if spec.match == "label" else ()
        return Outcome(answer, values, " ".join(filter(None, feedback)), labels, caveats)

    def _read(self, answer: str) -> object:
        if self.spec.match == "label":
            return match_label(answer, self.data.labels)
        return number_in(answer) if self.spec.match == "number" else plain(answer)


def _called(function: Callable[..., Any], answer: str, row: Row) -> tuple[float, str]:
    returned = function(answer, dict(row))
    value, feedback = returned if isinstance(returned, tuple) else (returned, "")
    if not math.isfinite(value):
        raise ValueError(f"it returned {value}")
    return float(value), str(feedback or "")
