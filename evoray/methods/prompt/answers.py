"""Where a prompt's outcomes come from: an endpoint, an embedded model in the actors, or the user's pipeline."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from evoray.data.dataset import Dataset, Row
from evoray.endpoints.chat import Reply
from evoray.endpoints.limits import EMBEDDED_MOST, STEPS
from evoray.engine import Context, Services
from evoray.formatting import listed
from evoray.methods.prompt.calls import CallingPipeline
from evoray.methods.prompt.pipeline import Pipeline, given_texts
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.task import COSTS, measured
from evoray.prompts.decoding import record_lengths
from evoray.prompts.genome import chat_prompt_of, words_of
from evoray.prompts.grading import Grader, Unscorable, replies_to, requests_for
from evoray.prompts.likelihoods import begin_alike, by_label, likeliest
from evoray.prompts.outcomes import Outcome
from evoray.search.budget import Budget, Spend
from evoray.search.interfaces import Genome
from evoray.spec.functions import imported

Grade = Callable[[Genome, Sequence[Row]], Awaitable[list[Outcome]]]
Answer = Callable[[Genome, Sequence[Row], Mapping[str, str]], Awaitable[tuple[list[Reply], int]]]
"""It takes a prompt, rows and the words that label scoring scores, and gives replies and the count of cut rows."""


def pipeline_of(spec: PromptSpec) -> Pipeline:
    """The function has to return each measured value that evoray does not measure itself."""
    ours = COSTS if spec.gateway else ("length",)
    return Pipeline(imported(str(spec.pipeline), "pipeline"), [name for name in spec.measured() if name not in ours])


class Grading:
    def __init__(self, context: Context[PromptSpec], data: Dataset, services: Services) -> None:
        self.spec, self.data = (spec := context.spec), data
        judge = services.asks.get("judge") or services.asks.get("operator")
        roles = () if spec.pipeline else spec.task_models()
        self._graders = {role: Grader(spec.in_role(role), data, measured(spec), spec.rubrics, judge) for role in roles}
        self._answers = {role: _by_model(context, role, data, services) for role in roles}
        self._callers = {role: _by_calls(context, role, data, services) for role in spec.task_models() if spec.pipeline}
        self._by_pipeline = partial(_by_pipeline, services, context.gateway.budget, data)

    async def grade(self, genome: Genome, rows: Sequence[Row]) -> list[Outcome]:
        if self.spec.pipeline:
            grade = self._callers[self.spec.role_of(genome)] if self._callers else self._by_pipeline
            return await grade(genome, rows)
        role = self.spec.role_of(genome)
        words, is_remote = words_of(genome, self.data), not self.spec.roles()[role].embedded
        if is_remote and self.spec.scoring == "labels" and (alike := begin_alike(list(words.values()))):
            raise Unscorable(f"{listed(alike)} begin alike, and an endpoint's logprobs tell only the first token")
        replies, shortened = await self._answers[role](genome, rows, words)
        return await self._graders[role].grade(replies, rows, shortened)

    async def logprobs(self, genome: Genome, rows: Sequence[Row], words: Sequence[str]) -> list[Mapping[str, float]]:
        """For each row the log-probabilities of any words as its answer, from one call. A row that fails has none."""
        replies, _ = await self._answers[self.spec.role_of(genome)](genome, rows, {word: word for word in words})
        return [reply.logprobs for reply in replies]

    async def with_bias(
        self, genome: Genome, outcomes: Sequence[Outcome], rows: Sequence[Row], bias: Mapping[str, float]
    ) -> list[Outcome]:
        """The outcomes once each label's offset is added. That asks no task model, and changes no cost."""
        tables = (dict(zip(self.data.labels, each.logprobs, strict=False)) for each in outcomes)
        replies = {place: likeliest(Reply(logprobs=table), bias) for place, table in enumerate(tables) if table}
        grader, mended = self._graders[self.spec.role_of(genome)], list(outcomes)
        graded = await grader.grade(list(replies.values()), [rows[place] for place in replies]) if replies else []
        for place, new in zip(replies, graded, strict=True):
            costs = {name: outcomes[place].values[name] for name in COSTS if name in outcomes[place].values}
            caveats = list(dict.fromkeys((*outcomes[place].caveats, *new.caveats)))
            mended[place] = replace(new, values={**new.values, **costs}, caveats=caveats)
        return mended


async def _by_pipeline(
    services: Services, budget: Budget, data: Dataset, genome: Genome, rows: Sequence[Row]
) -> list[Outcome]:
    """evoray cannot see the calls that a pipeline makes itself, so each row counts as one."""
    async with budget.hold(Spend(calls=len(rows))):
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


def _by_model(context: Context[PromptSpec], role: str, data: Dataset, services: Services) -> Answer:
    spec = context.spec.in_role(role)
    meter = context.gateway.meter(spec.model)

    async def by_endpoint(genome: Genome, rows: Sequence[Row], words: Mapping[str, str]) -> tuple[list[Reply], int]:
        requests = requests_for(spec, data, chat_prompt_of(genome), rows, words.values())
        replies = await replies_to(services.asks[role], requests)
        return [by_label(each, words) if spec.scoring == "labels" else each for each in replies], 0

    async def by_actor(genome: Genome, rows: Sequence[Row], words: Mapping[str, str]) -> tuple[list[Reply], int]:
        """The actor raises the limit of a reply by itself, so the budget is held for the highest that it may take."""
        from evoray.methods.prompt.hosting import TaskModels

        requests = requests_for(spec, data, prompt := chat_prompt_of(genome), rows)
        for limit in STEPS if spec.scoring == "generate" and not spec.model.max_tokens else ():
            longer = [replace(each, max_tokens=limit) for each in requests]
            if requests[0].max_tokens < limit <= EMBEDDED_MOST and meter.is_affordable(longer):
                requests = longer
        async with meter.calls(requests) as bill:
            replies, shortened = await services.actors.call_of_size(
                sum(each.size for each in requests),
                TaskModels.answer,
                role,
                prompt,
                rows,
                requests[0].max_tokens,
                words,
            )
            bill(replies)
        record_lengths(context.gateway, replies, role)
        return replies, shortened

    return by_actor if spec.model.embedded else by_endpoint
