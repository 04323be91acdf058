"""The evaluators of a prompt: one that asks a task model and grades its replies, and one that runs a pipeline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evoray.backends.chat import Ask, Backend, Reply
from evoray.data.dataset import Dataset, Row
from evoray.engine import Context, Services
from evoray.evaluators.function import Function
from evoray.evaluators.prompt.calls import CallingPipeline
from evoray.evaluators.prompt.grading import Grader
from evoray.evaluators.prompt.likelihoods import likeliest
from evoray.evaluators.prompt.pipeline import Pipeline, Texts, failure, given_texts
from evoray.evaluators.prompt.resolving import COSTS, measured
from evoray.evaluators.prompt.task_model import InActors, requests_for, task_model
from evoray.prompts.genome import chat_prompt_of, prompt_of, words_of
from evoray.prompts.spec import PromptTask
from evoray.search.candidates import Genome
from evoray.search.outcomes import Evaluator, Outcome, Unscorable
from evoray.spec.functions import imported
from evoray.spec.text import TaskSpec


class PromptEvaluator(Evaluator):
    def __init__(self, spec: TaskSpec, data: Dataset, backend: Backend, grader: Grader) -> None:
        self.spec, self.data, self.backend, self.grader = spec, data, backend, grader
        self.examples, self.metrics = data.splits, grader.measured
        self.of_the_start = self
        """The evaluator of the model that the start has chosen."""

    async def evaluate(self, genome: Genome, examples: Sequence[Row]) -> list[Outcome]:
        replies = await self.replies(genome, examples, words_of(genome, self.data))
        rivals: Sequence[Reply] = ()
        if self.grader.rubrics and not self.data.has_answers:
            start = self.spec.starts()[0]
            rivals = replies if genome == start else await self.of_the_start.replies(start, examples, {})
        return _with_length(await self.grader.grade(replies, examples, rivals), genome, self.data)

    async def replies(self, genome: Genome, rows: Sequence[Row], words: Mapping[str, str]) -> list[Reply]:
        """Under label scoring, each reply has the log-probability of each of the `words`."""
        return await self.backend.complete(requests_for(self.spec, self.data, chat_prompt_of(genome), rows, words))

    async def with_bias(
        self, genome: Genome, outcomes: Sequence[Outcome], rows: Sequence[Row], bias: Mapping[str, float]
    ) -> list[Outcome]:
        """The outcomes once each label's offset is added. That changes no cost."""
        tables = [dict(zip(self.data.labels, each.logprobs, strict=False)) for each in outcomes]
        if isinstance(self.backend, InActors):
            requests = requests_for(self.spec, self.data, chat_prompt_of(genome), rows, words_of(genome, self.data))
            tables = await self.backend.settled(requests, tables, bias)
        replies = {place: likeliest(Reply(logprobs=table), bias) for place, table in enumerate(tables) if table}
        graded = await self.grader.grade(list(replies.values()), [rows[place] for place in replies]) if replies else []
        biased = list(outcomes)
        for place, new in zip(replies, graded, strict=True):
            costs = {name: outcomes[place].values[name] for name in COSTS if name in outcomes[place].values}
            caveats = list(dict.fromkeys((*outcomes[place].caveats, *new.caveats)))
            biased[place] = replace(new, values={**new.values, **costs}, caveats=caveats)
        return biased


class PipelineEvaluator(Evaluator):
    def __init__(self, context: Context[Any], data: Dataset, services: Services, role: str | None) -> None:
        """With a `role`, the pipeline calls that model through the gateway. Without one, it runs in the actors."""
        self.data, self.pipeline, self.function = data, pipeline_of(context.spec), Function(context, services)
        self.examples, self.metrics = data.splits, measured(spec := context.spec)
        asks = {each: _ask(context, each, services) for each in spec.task_models()}
        self.calling = role and CallingPipeline(self.pipeline, spec, role, asks)

    async def evaluate(self, genome: Genome, examples: Sequence[Row]) -> list[Outcome]:
        grade = self.calling.grade if self.calling else self._in_actors
        return _with_length(await grade(given_texts(genome, self.data), examples), genome, self.data)

    async def _in_actors(self, prompt: Texts, rows: Sequence[Row]) -> list[Outcome]:
        """evoray cannot see the calls that such a pipeline makes, so each row counts as one."""
        if (call := await self.function([prompt, [dict(row) for row in rows]], calls=len(rows))).error:
            raise Unscorable(f"the pipeline {call.error}")
        try:
            return self.pipeline.outcomes(call.value, prompt, len(rows), call.seconds)
        except (ValueError, TypeError) as error:
            raise Unscorable(failure(error)) from None


def evaluators_of(context: Context[Any], data: Dataset, services: Services) -> Mapping[str | None, Evaluator]:
    """An evaluator for each task model, by its role."""
    spec, judge = context.spec, services.backends.get("judge") or services.backends.get("operator")
    if spec.pipeline:
        return {role: PipelineEvaluator(context, data, services, role) for role in spec.task_models() or [None]}
    evaluators: dict[str | None, PromptEvaluator] = {}
    for role in spec.task_models():
        grader = Grader(own := spec.in_role(role), data, measured(spec), spec.rubrics, judge)
        evaluators[role] = PromptEvaluator(own, data, task_model(context, role, services), grader)
    for each in evaluators.values():
        each.of_the_start = evaluators[spec.role_of(spec.starts()[0])]
    return evaluators


def pipeline_of(spec: PromptTask) -> Pipeline:
    """The function has to return each measured value that evoray does not measure itself."""
    ours = set(COSTS) - {"latency"} if spec.gateway else ("length",)
    return Pipeline(imported(str(spec.pipeline), "pipeline"), [name for name in spec.measured() if name not in ours])


def _ask(context: Context[Any], role: str, services: Services) -> Ask:
    if role in services.backends:
        return services.backends[role]
    from evoray.evaluators.prompt.hosting import TaskModels

    complete, identities = services.actors.bound(TaskModels.complete), services.actors.ask(TaskModels.identities)
    return context.gateway.embedded(role, context.spec.roles()[role], partial(complete, role), server=identities[role])


def _with_length(outcomes: Sequence[Outcome], genome: Genome, data: Dataset) -> list[Outcome]:
    length = len(prompt_of(genome).text(data))
    return [replace(each, values={**each.values, "length": length}) for each in outcomes]
