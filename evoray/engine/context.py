"""What the engine gives to each part of a method in one run."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic, TypeVar

from evoray.backends.gateway import Gateway
from evoray.data.dataset import Dataset, Sets
from evoray.report.progress import Progress
from evoray.search.candidates import Objective
from evoray.search.trials import Trials
from evoray.spec.common import ONLY_SET, Spec
from evoray.storage.journal import Journal
from evoray.storage.result import Result

S = TypeVar("S", bound=Spec)


@dataclass(frozen=True)
class Context(Generic[S]):
    spec: S
    sets: Sets
    objectives: list[Objective]
    path: Path
    """The folder of the search. An evaluation reads that one, and keeps its own journal elsewhere."""
    journal: Journal
    gateway: Gateway
    progress: Progress
    earlier: Result | None
    """The result that this process found in that folder, whose test scores stand until there are new ones."""

    @cached_property
    def trials(self) -> Trials:
        return Trials(self.journal)

    @property
    def data(self) -> Dataset:
        """The rows of a method that has a single data set."""
        return self.sets[ONLY_SET]
