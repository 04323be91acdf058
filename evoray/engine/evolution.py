"""A method's search while its services run."""

from abc import ABC, abstractmethod

from evoray.engine.forecast import Forecast
from evoray.engine.pacing import Probe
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

    def probe(self) -> Probe | None:
        """The way to measure the speed, for a method whose splits may shrink to fit `budget.minutes`."""
        return None

    def extend_test(self, rows: float) -> int:
        """Let the test cover up to so many more rows, and return how many that is. By default it covers all at once."""
        return 0

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        """Prepare for a generation. The `forecast` tells at any time what the budget has room for."""

    async def before_commit(self, generation: Generation) -> None:
        """Save whatever has to be on disk before the journal names this generation."""

    def after_publish(self) -> None:
        """Discard whatever the result no longer names."""

    def has_put_off_scores(self) -> bool:
        """Whether the latest generation has left promising members without a full score, to save the budget."""
        return False

    def wind_up(self) -> None:
        """Make the next generation the last, in which no child is born and only those members are scored."""

    async def before_confirmation(self, spare_rows: int) -> None:
        """Prepare for the confirmation, with `spare_rows` more than usual, or fewer where time is short."""

    async def before_test(self, search: Search) -> None:
        """Add to the archive whatever is tested beside the front."""

    async def after_test(self) -> None:
        """Add to the archive whatever follows from the test scores."""
