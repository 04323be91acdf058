"""A method's search while its services run."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from evoray.search.interfaces import GIVEN, Candidate, Generation, Method, Problem, Score
from evoray.search.loop import Search


class Evolution(ABC):
    """A subclass builds its `problem` in its constructor, and overrides only the steps that it has work for."""

    problem: Problem
    overlap = True
    """Whether a child may be scored while its siblings are still being made."""

    @abstractmethod
    def method(self) -> Method:
        """Build the mating, the operators and the survival. An evaluation does without them."""

    async def score_on(self, member: Candidate, split: str) -> Score:
        """A finalist's score on validation, confirmation or test. The default has none to report."""
        return Score()

    def is_written(self, child: Candidate) -> bool:
        """Whether the operator model wrote this child."""
        return child.operator != GIVEN

    async def before_generation(self, number: int, affordable: Callable[[], float]) -> None:
        """Prepare for a generation. `affordable` tells at any time how many more children could be scored in full."""

    async def before_commit(self, generation: Generation) -> None:
        """Save whatever has to be on disk before the journal names this generation."""

    def after_publish(self) -> None:
        """Discard whatever the result no longer names."""

    def wind_up(self) -> bool:
        """The search ends before its time. Return whether it needs a last generation, to score what it has put off."""
        return False

    async def before_confirmation(self, spare_rows: int) -> None:
        """Prepare for the confirmation, where the budget has room for `spare_rows` beyond it and the test."""

    async def before_test(self, search: Search) -> None:
        """Add to the archive whatever is tested beside the front."""

    async def after_test(self) -> None:
        """Add to the archive whatever follows from the test scores."""
