"""EGA's `racing`: a child is scored on a few rows first, and dropped if it is unlikely to survive."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.random import default_rng
from torch import Tensor

from evoray.engine import Context
from evoray.evaluators.classifier import ClassifierStore
from evoray.runtime.actors import Pool
from evoray.runtime.store import Stored
from evoray.search.candidates import Genome, Score
from evoray.weights.breeder import Breeder
from evoray.weights.forecast import Margins, rows_to_rule_out
from evoray.weights.genome import Layer, Weights
from evoray.weights.problem import Plan, key_of
from evoray.weights.rows import Index

MARGINS = "margins"


def margins(logits: Tensor, targets: Index) -> Margins:
    truths = torch.tensor(targets)[:, None]
    return (logits.gather(1, truths)[:, 0] - logits.scatter(1, truths, -torch.inf).amax(dim=1)).numpy()


class RacingBreeder(Breeder):
    """A breeder whose scores on the train split include each row's margin, from which children are forecast."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.row_details = {MARGINS: margins}

    def race(self, plan: Plan, parents: Sequence[Weights], theirs: Sequence[Margins]) -> tuple[Score | Layer, ...]:
        """Like `make`, given the parents' margins. A dropped child has empty layers."""
        self._breed(plan, parents, rng := default_rng(plan.seed))
        [part] = (part for part in self.network.rows if part[1] == "train")
        predict, targets = self.network.predictor(part), self.network.rows[part].targets[: self.spec.fitness_rows]
        if rows := rows_to_rule_out(lambda at: margins(predict(at), targets[at]), theirs, targets, plan.bar, rng):
            return Score(rows=rows, dropped=True), *({} for _ in self.network.genes.layers)
        return self._result(scored=True)


class RacingStore(ClassifierStore):
    """Margins are kept only in memory. After a resume, the parents' weights give them again."""

    def __init__(self, context: Context[Any], actors: Pool) -> None:
        super().__init__(context, actors)
        self._margins: dict[str, Margins] = {}

    async def produce(self, genome: Genome, parents: Sequence[Stored], scored: bool) -> tuple[Score, Stored]:
        if scored and (plan := Plan.of(genome)).bar:
            theirs = [await self._margins_of(*each) for each in zip(plan.parents, parents, strict=True)]
            score, layers = await self.actors.produce(self.layers, RacingBreeder.race, plan, parents, theirs)
        else:
            score, layers = await super().produce(genome, parents, scored)
        if score.values:
            self._margins[key_of(genome)] = np.array(score.details[MARGINS])
        return replace(score, details={}), layers

    def keep_only(self, keys: Collection[str]) -> None:
        super().keep_only(keys)
        self._margins = {key: each for key, each in self._margins.items() if key in keys}

    async def _margins_of(self, key: str, weights: Stored) -> Margins:
        if key not in self._margins:
            self._margins[key] = np.array((await self.actors.call(Breeder.score, weights, "train")).details[MARGINS])
        return self._margins[key]
