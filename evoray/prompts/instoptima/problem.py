"""An instruction's objectives, from the actors' models or from an endpoint."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from typing import Any

from evoray.data.dataset import Dataset
from evoray.errors import InputError
from evoray.llm.chat import Ask, Request
from evoray.prompts.instruction import Instruction, describe_task, render, text_of
from evoray.prompts.metrics import answer_tokens, judge, metric_names
from evoray.search.interfaces import Genome, Objective, Score, digest
from evoray.spec.instoptima import InstOptimaSpec
from evoray.words import listed

MINIMIZED = ("performance", "length", "perplexity")
WAITING_CALLS = 4096
"""About how many rows may queue for an endpoint. Beyond that, candidates wait their turn."""


def resolve(spec: InstOptimaSpec, data: Dataset) -> InstOptimaSpec:
    """Check the spec against its data, and write down what was left to be inferred."""
    known = (*MINIMIZED, *metric_names(data))
    task = "classification" if data.labels else "summarization"
    if unknown := [name for name in spec.objectives if name not in known]:
        raise InputError(f"objectives: {task} has no {listed(unknown)}. It has {', '.join(known)}.")
    if spec.scoring == "labels" and not data.labels:
        raise InputError(f"scoring=labels, but {data.target!r} holds free text. Set scoring=generate, or data.task.")
    return spec.model_copy(
        update={
            "data": spec.data.model_copy(update={"inputs": list(data.inputs), "target": data.target, "task": task}),
            "instructions": spec.instructions or [describe_task(data)],
            "scoring": spec.scoring or ("labels" if data.labels and spec.model.embedded else "generate"),
        }
    )


def objectives_of(spec: InstOptimaSpec) -> list[Objective]:
    return [Objective(name, maximize=name not in MINIMIZED) for name in spec.objectives]


class InstOptimaProblem:
    def __init__(
        self,
        spec: InstOptimaSpec,
        data: Dataset,
        endpoint: Ask | None,
        scorer: Callable[..., Awaitable[Any]],
        once: Callable[[str, Callable[[], Awaitable[Score]]], Awaitable[Score]],
    ) -> None:
        """`scorer(method, ...)` calls a `Scorer` on some actor. `once` keeps a score from being computed twice."""
        self.spec, self.data, self.endpoint, self.scorer, self.once = spec, data, endpoint, scorer, once
        self._turns = asyncio.Semaphore(max(2, WAITING_CALLS // len(data.splits["validation"])))

    async def score(self, genome: Genome) -> Score:
        instruction = Instruction.of(genome)
        text = text_of(instruction, self.data)

        async def compute() -> Score:
            score = await self._metrics(instruction, "validation", self.spec.finetune == "every")
            values = {**score.values, "length": len(text)}
            if "perplexity" in self.spec.objectives and text and not score.error:
                values["perplexity"] = await self.scorer("perplexity", text)
            return score if score.error else replace(score, values=values)

        return await self.once(digest(genome, "validation"), compute)

    async def test(self, genome: Genome, keep: Callable[[Mapping[str, bytes]], None] | None = None) -> Score:
        """`keep` is given the files of the fine-tuned model."""
        tuned = self.spec.finetune != "none"
        key = digest(genome, "test", bool(keep))
        return await self.once(key, lambda: self._metrics(Instruction.of(genome), "test", tuned, keep))

    async def _metrics(
        self,
        instruction: Instruction,
        split: str,
        tuned: bool,
        keep: Callable[[Mapping[str, bytes]], None] | None = None,
    ) -> Score:
        if self.endpoint:
            return await self._ask_endpoint(self.endpoint, instruction, split)
        score, files = await self.scorer("score", instruction, split, tuned, bool(keep))
        if keep and files:
            keep(files)
        return score

    async def _ask_endpoint(self, ask: Ask, instruction: Instruction, split: str) -> Score:
        async with self._turns, asyncio.TaskGroup() as tasks:
            limit = answer_tokens(self.data)
            prompts = [render(instruction, row, self.data) for row in self.data.splits[split]]
            calls = {
                prompt: tasks.create_task(ask(Request((prompt,), limit, seed=self.spec.seed)))
                for prompt in dict.fromkeys(prompts)
            }
        return judge([calls[prompt].result() for prompt in prompts], self.data, split, {})
