"""Noticing an operator whose replies make no child, so that it is not paid for generation after generation."""

import math
from collections import Counter
from collections.abc import Callable, Sequence

from evoray.backends.gateway import Gateway
from evoray.formatting import tally
from evoray.search.candidates import Candidate, Generation, NoValidOffspring
from evoray.search.loop import FAIR_TRIAL

SHORT_TRIAL = 6
"""The fewest replies by which an operator is judged to have failed, where the run ends before it has had more."""
LONG_TRIAL = 48
"""So many replies in a row without a child end a search whose operator has worked before."""


class OperatorGaveOut(NoValidOffspring):
    """An operator that has worked makes no more children. What the search has found is still worth its test."""


class OperatorWatch:
    def __init__(self, gateway: Gateway, is_written: Callable[[Candidate], bool], past: Sequence[Generation]) -> None:
        self.gateway, self.is_written = gateway, is_written
        self.has_worked = any(is_written(child) for generation in past for child in generation.children)
        self._fruitful, self._rejections = gateway.asked["operator"], Counter[str]()

    @property
    def wasted(self) -> int:
        """How many replies the operator has given since its latest child."""
        return self.gateway.asked["operator"] - self._fruitful

    def observe(self, generation: Generation, is_last: bool) -> None:
        self._rejections.update(generation.rejections)
        if generation.unfinished or any(map(self.is_written, generation.children)):
            self.has_worked, self._fruitful, self._rejections = True, self.gateway.asked["operator"], Counter()
        trials = (LONG_TRIAL, math.inf) if self.has_worked else (FAIR_TRIAL, SHORT_TRIAL)
        if generation.number and self.wasted >= trials[is_last]:
            kind = OperatorGaveOut if self.has_worked else NoValidOffspring
            raise kind(f"The operator's last {self.wasted} replies made no valid child: {tally(self._rejections)}.")
