"""Where the answers to a task's rows come from: an endpoint, the actors' model, or the user's pipeline."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from evoray.data.dataset import Dataset, Row
from evoray.driver.services import Services
from evoray.llm.chat import MIN_P, Reply, Request
from evoray.llm.gateway import Gateway
from evoray.prompts.frugal.grading import Grader, Unscorable
from evoray.prompts.frugal.outcomes import Outcome
from evoray.prompts.frugal.pipeline import Pipeline
from evoray.prompts.instruction import Instruction, render, text_of
from evoray.prompts.metrics import answer_tokens
from evoray.runs.journal import Journal
from evoray.spec.functions import imported
from evoray.spec.prompt import PromptSpec
from evoray.spec.text import Model, TaskSpec


def prepare(spec: PromptSpec, data: Dataset, journal: Journal) -> Callable[[], object]:
    if spec.pipeline:
        from evoray.runtime.code import carry_code

        carry_code([function := imported(spec.pipeline, "pipeline")])
        return partial(Pipeline, function, [name for name in spec.measured() if name != "length"])
    from evoray.prompts.prompter import Answerer, Prompter, fetch

    fetch(spec, data)
    journal.set_fact("max_tokens", Prompter(spec, data).max_tokens)
    return partial(Answerer, spec, data)


def grader(
    spec: PromptSpec, data: Dataset, up: Services, gateway: Gateway
) -> Callable[[Instruction, Sequence[Row]], Awaitable[list[Outcome]]]:
    limit, meter = spec.model.max_tokens or answer_tokens(data), gateway.meter(spec.model)

    def requests(instruction: Instruction, rows: Sequence[Row]) -> list[Request]:
        return [Request((render(instruction, row, data),), limit, seed=spec.seed) for row in rows]

    async def pipeline(instruction: Instruction, rows: Sequence[Row]) -> list[Outcome]:
        outcomes = await up.scorer("grade", text_of(instruction, data), rows)
        if isinstance(outcomes, str):
            raise Unscorable(outcomes)
        return outcomes

    async def endpoint(instruction: Instruction, rows: Sequence[Row]) -> tuple[list[Reply], int]:
        asked = requests(instruction, rows)
        async with asyncio.TaskGroup() as tasks:
            calls = {request: tasks.create_task(up.asks["model"](request)) for request in dict.fromkeys(asked)}
        return [calls[request].result() for request in asked], 0

    async def embedded(instruction: Instruction, rows: Sequence[Row]) -> tuple[list[Reply], int]:
        async with meter.calls(requests(instruction, rows)) as bill:
            replies, shortened = await up.scorer("answer", instruction, rows)
            bill(replies)
        return replies, shortened

    if spec.pipeline:
        return pipeline
    judge = up.asks.get("judge") or up.asks.get("operator")
    return Grader(spec, data, embedded if spec.model.embedded else endpoint, judge)


def decoding(spec: TaskSpec, data: Dataset, gateway: Gateway) -> dict[str, Any]:
    """How the task's model was asked."""
    limit = gateway.record.fact("max_tokens") or answer_tokens(data)
    if spec.scoring == "labels":
        return {"model": spec.model.name, "likeliest_of": list(data.labels)}
    return settings(spec.model, gateway, limit, temperature=0.0, seed=spec.seed)


def settings(model: Model, gateway: Gateway, limit: int, **sampling: float) -> dict[str, Any]:
    """The body of an endpoint's request without its messages, or the arguments of transformers' `generate`."""
    limit = model.max_tokens or limit
    if not model.embedded:
        sent = {name: value for name, value in sampling.items() if name not in gateway.unsent("model")}
        body = {"model": model.name, "max_completion_tokens": limit} | sent | model.extra_body
        return {"base_url": model.base_url, "request": body}
    sampled = {"do_sample": True, "temperature": sampling["temperature"], "min_p": MIN_P, "top_k": 0, "top_p": 1.0}
    plain = {"max_new_tokens": limit, "do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}
    return {"model": model.name, "generate": plain | (sampled if sampling["temperature"] else {})}
