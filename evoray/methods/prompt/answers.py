"""Where a prompt's outcomes come from: an endpoint, an embedded model in the actors, or the user's pipeline."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from evoray.data.dataset import Dataset, Row
from evoray.endpoints.limits import EMBEDDED_MOST, STEPS
from evoray.engine import Context, Services
from evoray.methods.prompt.calls import CallingPipeline
from evoray.methods.prompt.pipeline import Pipeline, given_texts
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.task import COSTS, measured
from evoray.prompts.decoding import record_lengths
from evoray.prompts.genome import chat_prompt_of
from evoray.prompts.grading import Grader, Unscorable, replies_to, requests_for
from evoray.prompts.outcomes import Outcome
from evoray.search.interfaces import Genome
from evoray.spec.functions import imported

Grade = Callable[[Genome, Sequence[Row]], Awaitable[list[Outcome]]]


def pipeline_of(spec: PromptSpec) -> Pipeline:
    """The function has to return each measured value that evoray does not measure itself."""
    ours = COSTS if spec.gateway else ("length",)
    return Pipeline(imported(str(spec.pipeline), "pipeline"), [name for name in spec.measured() if name not in ours])


def grade_of(context: Context[PromptSpec], data: Dataset, services: Services) -> Grade:
    spec = context.spec
    if spec.pipeline and not spec.gateway:
        return partial(_by_pipeline, services, data)
    wire = _by_calls if spec.pipeline else _by_model
    grades = {role: wire(context, role, data, services) for role in spec.task_models()}
    return lambda genome, rows: grades[spec.role_of(genome)](genome, rows)


async def _by_pipeline(services: Services, data: Dataset, genome: Genome, rows: Sequence[Row]) -> list[Outcome]:
    outcomes = await services.actors.call(Pipeline.grade, given_texts(genome, data), rows)
    if isinstance(outcomes, str):
        raise Unscorable(outcomes)
    return outcomes


def _by_calls(context: Context[PromptSpec], role: str, data: Dataset, services: Services) -> Grade:
    if (spec := context.spec.in_role(role)).model.embedded:
        from evoray.methods.prompt.hosting import TaskModels

        ask = context.gateway.embedded(role, spec.model, partial(services.actors.bound(TaskModels.complete), role))
    else:
        ask = services.asks[role]
    pipeline = CallingPipeline(pipeline_of(spec), spec, ask)
    return lambda genome, rows: pipeline.grade(given_texts(genome, data), rows)


def _by_model(context: Context[PromptSpec], role: str, data: Dataset, services: Services) -> Grade:
    spec, asks = context.spec.in_role(role), services.asks
    grader = Grader(spec, data, measured(spec), spec.rubrics, asks.get("judge") or asks.get("operator"))
    meter = context.gateway.meter(spec.model)

    async def by_endpoint(genome: Genome, rows: Sequence[Row]) -> list[Outcome]:
        requests = requests_for(spec, data, chat_prompt_of(genome), rows)
        return await grader.grade(await replies_to(asks[role], requests), rows)

    async def by_actor(genome: Genome, rows: Sequence[Row]) -> list[Outcome]:
        """The actor raises the limit of a reply by itself, so the budget is held for the highest that it may take."""
        from evoray.methods.prompt.hosting import TaskModels

        requests = requests_for(spec, data, prompt := chat_prompt_of(genome), rows)
        for limit in STEPS if spec.scoring == "generate" and not spec.model.max_tokens else ():
            longer = [replace(each, max_tokens=limit) for each in requests]
            if requests[0].max_tokens < limit <= EMBEDDED_MOST and meter.is_affordable(longer):
                requests = longer
        async with meter.calls(requests) as bill:
            replies, shortened = await services.actors.call(
                TaskModels.answer, role, prompt, rows, requests[0].max_tokens
            )
            bill(replies)
        record_lengths(context.gateway, replies, role)
        return await grader.grade(replies, rows, shortened)

    return by_actor if spec.model.embedded else by_endpoint
