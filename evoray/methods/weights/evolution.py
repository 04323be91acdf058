"""A search for weights while its actors run, whatever kind of model they host."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from evoray.engine import Context, Evolution, Forecast
from evoray.methods.weights.archive import ROW_COST, WeightArchive
from evoray.methods.weights.weight_store import WeightStore
from evoray.search.interfaces import Candidate, Generation, Method, Score, Stalled

MethodOf = Callable[[Context[Any], WeightStore], Method]


class WeightEvolution(Evolution):
    problem: WeightStore

    def __init__(self, method_of: MethodOf, context: Context[Any], archive: WeightArchive, store: WeightStore) -> None:
        self.method_of, self.context, self.archive, self.problem = method_of, context, archive, store

    def method(self) -> Method:
        return self.method_of(self.context, self.problem)

    async def score_on(self, member: Candidate, split: str) -> Score:
        """A member that has no score on test is reported without one."""
        await self.problem.prepare("test" if split == "test" else "validation")
        score = await self.problem.examine(member.genome, split)
        if score.error and split == "test":
            self.context.progress.say(f"Note: {member.id} has no test score, since it {score.error}.")
            return Score()
        return score

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        if number == 1 and self.context.spec.takes_steps and not self.context.journal.fact(ROW_COST):
            self.context.journal.set_fact(ROW_COST, asdict(forecast.average_row()))
        self.problem.room = forecast.children()
        await self.problem.prepare("train", "validation")

    async def before_commit(self, generation: Generation) -> None:
        new = self.archive.unvalidated(generation)
        async with asyncio.TaskGroup() as tasks:
            validating = [tasks.create_task(self.problem.examine(each.genome, "validation")) for each in new]
        for each in new:
            await self.problem.save(each.genome)
        if not generation.number and all(errors := [task.result().error for task in validating]):
            raise Stalled(f"No founder can be scored on the validation split. The first {errors[0]}.")

    def after_publish(self) -> None:
        self.problem.keep_only(self.archive.needed_weights())
