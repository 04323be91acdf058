"""A search for weights while its actors run, whatever kind of model they host, and the view of its front."""

import asyncio
from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from evoray.data.dataset import SPLITS, Sets
from evoray.engine import Context, Evolution, Forecast
from evoray.methods.common.weight_archive import ROW_COST, WeightArchive
from evoray.report.view import Column, View
from evoray.search.candidates import Candidate, Generation, Genome, Score, Stalled
from evoray.search.loop import Strategy
from evoray.storage.result import Member, Result

if TYPE_CHECKING:
    from evoray.evaluators.weight_store import WeightStore

StrategyOf = Callable[[Context[Any], "WeightStore"], Strategy]
SPREAD = "{} {best:.3f} (mean {mean:.3f} ± {deviation:.3f})"


class WeightEvolution(Evolution):
    def __init__(
        self, strategy_of: StrategyOf, context: Context[Any], archive: WeightArchive, store: "WeightStore"
    ) -> None:
        super().__init__(context)
        self.strategy_of, self.archive, self.store = strategy_of, archive, store
        store.saved = archive.needed_weights() | (set() if archive.population else store.saved)

    def strategy(self) -> Strategy:
        return self.strategy_of(self.context, self.store)

    async def score(self, genome: Genome) -> Score:
        return await self.store.score(genome)

    async def score_on(self, member: Candidate, split: str) -> Score:
        """A member that has no score on test is reported without one."""
        await self.store.prepare("test" if split == "test" else "validation")
        score = await self.store.examine(member.genome, split)
        if score.error and split == "test":
            self.context.progress.say(f"Note: {member.id} has no test score, since it {score.error}.")
            return Score()
        return score

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        if number == 1 and self.context.spec.takes_steps and not self.context.journal.fact(ROW_COST):
            self.context.journal.set_fact(ROW_COST, asdict(forecast.average_row()))
        self.store.room = forecast.children()
        await self.store.prepare("train", "validation")

    async def before_commit(self, generation: Generation) -> None:
        new = self.archive.unvalidated(generation)
        async with asyncio.TaskGroup() as tasks:
            validating = [tasks.create_task(self.store.examine(each.genome, "validation")) for each in new]
        for each in new:
            await self.store.save(each.genome)
        if not generation.number and all(errors := [task.result().error for task in validating]):
            raise Stalled(f"No founder can be scored on the validation split. The first {errors[0]}.")

    def after_publish(self) -> None:
        self.store.keep_only(self.archive.needed_weights())


class WeightView(View):
    kind_of_member, number_format = "ancestry", ".3f"

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        has_train = any("train" in each for each in result.history or ())
        self.source_of_fitness = f"the {'train' if has_train else 'validation'} rows"

    def columns(self) -> list[Column]:
        """With several objectives there is no room for the train scores."""
        splits = SPLITS if len(self.names) == 1 and self.result.best.train else SPLITS[1:]
        return [self.column(name, split, split.replace("ation", ".")) for name in self.names for split in splits]

    def text(self, member: Member) -> str:
        return ", ".join(f"{share:.0%} {group}" for group, share in (member.ancestry or {}).items() if share >= 0.005)

    def genome_text(self, genome: Genome, sets: Sets) -> str:
        return ""

    def best_values(self) -> str:
        """The population's fitness, and then the front's best on validation."""
        if not (spreads := (self.result.history or [])[-1].get("train")):
            return f"on validation {super().best_values()}"
        fitness = (SPREAD.format(name, **s) for name, s in spreads.items())
        return f"{', '.join(fitness)}; on validation {super().best_values()}"

    def hints(self) -> list[str]:
        return ["`evoray export` writes a member as an ordinary transformers model."]
