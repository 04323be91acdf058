"""`strategy=adam`: lines of descent whose children take gradient steps, and the soup of each generation.

Nothing here depends on the number of generations, so a run that a cap stops is the beginning of one that goes on.
"""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from numpy.random import Generator

from evoray.operators.weights.lines import Lines
from evoray.operators.weights.plans import Founding, soup_of
from evoray.search.candidates import Candidate, Generation, Objective
from evoray.weights.problem import Plan

if TYPE_CHECKING:
    from evoray.evaluators.weight_store import WeightStore

LEAST_RATE = 0.25
"""A low rate leads in the short run and loses in the end, so only children that do harm take the rate below this."""
PATIENCE = 2
"""With a surrogate gradient, a weighting switches to `es` after this many generations without a new best."""


class Descent(Lines):
    least_rate = LEAST_RATE

    def __init__(
        self,
        founding: Founding,
        objectives: Sequence[Objective],
        lines: int,
        store: "WeightStore",
        state: Any = None,
    ) -> None:
        super().__init__(founding, objectives, lines, 1.0, state)
        self.store = store

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        generation = await super().adapt(generation, rng)
        self.state = self.state | {"round": generation.number + 1} | self._stalls(generation)
        soups = await asyncio.gather(
            *(self._soup(generation, weighting) for weighting in sorted(set(self.weighting_of)))
        )
        return replace(generation, children=(*generation.children, *filter(None, soups)), state=self.state)

    def _round(self, weighting: int) -> int:
        return 0 if self._has_given_up(weighting) else self.state["round"]

    def _has_given_up(self, weighting: int) -> bool:
        return not self.store.has_gradient and self.state["stalls"][weighting] >= PATIENCE

    def _stalls(self, generation: Generation) -> dict[str, list[float]]:
        """For each weighting, the best merit that gradient steps have reached, and the generations since then."""
        if not generation.number:
            return {"peaks": self.state["floors"], "stalls": [0] * len(self.state["floors"])}
        peaks, stalls = list(self.state["peaks"]), list(self.state["stalls"])
        for weighting in sorted(set(self.weighting_of)):
            best = max(self._merit(each, weighting) for each in self._members(generation, weighting))
            if best > peaks[weighting] and not self._has_given_up(weighting):
                peaks[weighting], stalls[weighting] = best, 0
            else:
                stalls[weighting] += 1
        return {"peaks": peaks, "stalls": stalls}

    async def _soup(self, generation: Generation, weighting: int) -> Candidate | None:
        """The mean of a weighting's new children. Averaging reduces the steps' noise, as a decayed rate would."""
        new = [each for each in self._members(generation, weighting) if each in generation.children]
        if len(new) < 2 or not Plan.of(new[0].genome).round:
            return None
        return await soup_of(new, generation.number, len(self.weighting_of) + weighting, self.store)
