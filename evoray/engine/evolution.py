"""A method's search while its services run: how genomes are scored, and the strategy that breeds them."""

from abc import ABC, abstractmethod
from typing import Any, Literal

from evoray.engine.context import Context
from evoray.engine.forecast import Forecast
from evoray.search.candidates import GIVEN, Candidate, Generation, Genome, Score
from evoray.search.loop import Strategy
from evoray.search.outcomes import Evaluator, Unscorable

Stage = Literal["before confirmation", "before test", "after test"]


class Evolution(ABC):
    """With an `evaluator`, a subclass needs only `strategy`."""

    overlap = True
    """Whether a child may be scored while its siblings are still being made."""

    def __init__(self, context: Context[Any], evaluator: Evaluator | None = None) -> None:
        """The engine fits the rows of an `evaluator` to the budget. Without one, override `score` and `score_on`."""
        self.context, self.evaluator = context, evaluator

    @abstractmethod
    def strategy(self) -> Strategy:
        """Build the operators, the mating and the survival. `evaluate` does without them."""

    async def score(self, genome: Genome) -> Score:
        """A child's fitness."""
        return await self._score(genome, "validation")

    async def score_on(self, member: Candidate, split: str) -> Score:
        """A finalist's score on validation, confirmation or test."""
        return await self._score(member.genome, split)

    def is_written(self, child: Candidate) -> bool:
        """Whether the operator model wrote this child."""
        return child.operator != GIVEN

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        """Prepare for a generation. The `forecast` tells at any time what the budget has room for."""

    async def before_commit(self, generation: Generation) -> None:
        """Save whatever has to be on disk before the journal names this generation."""

    def after_publish(self) -> None:
        """Discard whatever the result no longer names."""

    async def at_the_end(self, stage: Stage) -> None:
        """Add the method's own members and findings to the archive, at each stage that follows the search."""

    async def _score(self, genome: Genome, split: str) -> Score:
        assert self.evaluator
        if split not in self.evaluator.examples:
            return Score()
        if self.context.sets or len(self.evaluator.examples[split]) > 1:
            return await self.context.trials.score(self.evaluator, genome, split)
        try:
            [outcome] = await self.context.trials.outcomes(self.evaluator, genome, split)
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        return Score(outcome.values, rows=1)
