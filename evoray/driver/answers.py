"""Where the answers to a task's rows come from: an endpoint, the actors' model, or the user's pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evoray.data.dataset import Dataset, Row
from evoray.driver.services import Services
from evoray.llm.chat import MIN_P, Reply
from evoray.llm.client import limit_name
from evoray.llm.gateway import Gateway
from evoray.llm.limits import EMBEDDED_MOST, STEPS, record_limit, recorded_limit
from evoray.prompts.frugal.pipeline import Pipeline
from evoray.prompts.frugal.task import measured
from evoray.prompts.grading import Grade, Grader, Unscorable, replies_to, requests_for
from evoray.prompts.instruction import Instruction, filling_rules, text_of
from evoray.prompts.outcomes import Outcome
from evoray.prompts.task import answer_tokens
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


def grader(spec: PromptSpec, data: Dataset, up: Services, gateway: Gateway) -> Grade:
    async def pipeline(instruction: Instruction, rows: Sequence[Row]) -> list[Outcome]:
        outcomes = await up.scorer("grade", text_of(instruction, data), rows)
        if isinstance(outcomes, str):
            raise Unscorable(outcomes)
        return outcomes

    if spec.pipeline:
        return pipeline
    rows_grader = Grader(spec, data, measured(spec), spec.rubrics, up.asks.get("judge") or up.asks.get("operator"))
    meter = gateway.meter(spec.model)

    async def endpoint(instruction: Instruction, rows: Sequence[Row]) -> list[Outcome]:
        replies = await replies_to(up.asks["model"], requests_for(spec, data, instruction, rows))
        return await rows_grader.grade(replies, rows)

    async def embedded(instruction: Instruction, rows: Sequence[Row]) -> list[Outcome]:
        """The actor raises the limit of a reply by itself, so the budget is held for the highest that it may take."""
        requests = requests_for(spec, data, instruction, rows)
        for limit in STEPS if spec.scoring == "generate" and not spec.model.max_tokens else ():
            longer = [replace(each, max_tokens=limit) for each in requests]
            if requests[0].max_tokens < limit <= EMBEDDED_MOST and meter.is_affordable(longer):
                requests = longer
        async with meter.calls(requests) as bill:
            replies, shortened = await up.scorer("answer", instruction, rows, requests[0].max_tokens)
            bill(replies)
        note_lengths(gateway, replies)
        return await rows_grader.grade(replies, rows, shortened)

    return embedded if spec.model.embedded else endpoint


def note_lengths(gateway: Gateway, replies: Sequence[Reply]) -> None:
    """Record the longest whole reply of an embedded model, for which an export has to leave room."""
    record_limit(gateway.record, "model", max((each.output_tokens for each in replies if not each.cut_off), default=0))


def decoding(spec: TaskSpec, data: Dataset, gateway: Gateway) -> dict[str, Any]:
    """How the task's model was asked."""
    limit = gateway.record.fact("max_tokens") or answer_tokens(spec, data)
    if spec.scoring == "labels":
        return {"model": spec.model.name, "likeliest_of": list(data.labels)} | filling_rules(data)
    return settings(spec.model, gateway, limit, temperature=0.0, seed=spec.seed) | filling_rules(data)


def settings(model: Model, gateway: Gateway, limit: int, **sampling: float) -> dict[str, Any]:
    """The body of an endpoint's request without its messages, or the arguments of transformers' `generate`."""
    limit = model.max_tokens or max(limit, recorded_limit(gateway.record, "model"))
    if not model.embedded:
        unsent = gateway.unsent("model")
        body = {"model": model.name} | ({} if model.limit_in_body else {limit_name(unsent): limit})
        sent = {name: value for name, value in sampling.items() if name not in unsent}
        return {"base_url": model.base_url, "request": body | sent | model.extra_body}
    sampled = {"do_sample": True, "temperature": sampling["temperature"], "min_p": MIN_P, "top_k": 0, "top_p": 1.0}
    plain = {"max_new_tokens": limit, "do_sample": False, "num_beams": 1, "repetition_penalty": 1.0}
    return {"model": model.name, "generate": plain | (sampled if sampling["temperature"] else {})}
