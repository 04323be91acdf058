"""The search of a `prompt` run, wired to wherever its answers come from."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from evoray.data.dataset import Dataset, Row
from evoray.endpoints.limits import EMBEDDED_MOST, STEPS
from evoray.engine import Context, Evolution, Services
from evoray.methods.prompt.archive import PromptArchive
from evoray.methods.prompt.method import WRITTEN, method_of
from evoray.methods.prompt.pipeline import Pipeline
from evoray.methods.prompt.problem import PromptProblem
from evoray.methods.prompt.rewriting import Rewriter
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.task import measured
from evoray.prompts.decoding import record_lengths
from evoray.prompts.grading import Grade, Grader, Unscorable, replies_to, requests_for
from evoray.prompts.instruction import Instruction, text_of
from evoray.prompts.operators import Operators
from evoray.prompts.outcomes import Outcome
from evoray.prompts.start import check_starts
from evoray.search.interfaces import Candidate, Method, Score


class PromptEvolution(Evolution):
    problem: PromptProblem

    def __init__(self, context: Context[PromptSpec], archive: PromptArchive, services: Services) -> None:
        self.spec, self.archive, self.services, data = context.spec, archive, services, archive.data
        grade = partial(_by_pipeline, services, data) if self.spec.pipeline else _by_model(context, data, services)
        self.problem = PromptProblem(self.spec, data, grade, context.journal.once)
        self.affordable = math.inf

    def method(self) -> Method:
        spec, ask = self.spec, self.services.asks["operator"]
        writer = Operators(ask, self.archive.data, spec.operator.temperature, False, spec.examples)
        rewriter = Rewriter(writer, spec.frozen, self.problem.mistakes)
        return method_of(spec, rewriter, self.archive.state or {}, self._offspring)

    async def score_on(self, member: Candidate, split: str) -> Score:
        return await self.problem.on_split(member.genome, split)

    def is_written(self, child: Candidate) -> bool:
        return child.operator in WRITTEN

    async def before_generation(self, number: int, affordable: float) -> None:
        self.affordable = affordable
        in_turn = affordable < 4 * self.spec.population
        await self.problem.race_against(self.archive.front, self.archive.nearest, number, in_turn)
        if not number and not self.spec.pipeline:
            await check_starts(self.spec, self.problem.first_outcomes)

    def _offspring(self) -> int:
        """Most children lose their race, so twice as many begin as the budget could score in full."""
        return int(min(2 * self.affordable, self.spec.population))


async def _by_pipeline(services: Services, data: Dataset, prompt: Instruction, rows: Sequence[Row]) -> list[Outcome]:
    outcomes = await services.actors.call(Pipeline.grade, text_of(prompt, data), rows)
    if isinstance(outcomes, str):
        raise Unscorable(outcomes)
    return outcomes


def _by_model(context: Context[PromptSpec], data: Dataset, services: Services) -> Grade:
    spec, asks, meter = context.spec, services.asks, context.gateway.meter(context.spec.model)
    grader = Grader(spec, data, measured(spec), spec.rubrics, asks.get("judge") or asks.get("operator"))

    async def by_endpoint(instruction: Instruction, rows: Sequence[Row]) -> list[Outcome]:
        return await grader.grade(await replies_to(asks["model"], requests_for(spec, data, instruction, rows)), rows)

    async def by_actor(instruction: Instruction, rows: Sequence[Row]) -> list[Outcome]:
        """The actor raises the limit of a reply by itself, so the budget is held for the highest that it may take."""
        from evoray.prompts.prompter import Answerer

        requests = requests_for(spec, data, instruction, rows)
        for limit in STEPS if spec.scoring == "generate" and not spec.model.max_tokens else ():
            longer = [replace(each, max_tokens=limit) for each in requests]
            if requests[0].max_tokens < limit <= EMBEDDED_MOST and meter.is_affordable(longer):
                requests = longer
        async with meter.calls(requests) as bill:
            replies, shortened = await services.actors.call(Answerer.answer, instruction, rows, requests[0].max_tokens)
            bill(replies)
        record_lengths(context.gateway, replies)
        return await grader.grade(replies, rows, shortened)

    return by_actor if spec.model.embedded else by_endpoint
