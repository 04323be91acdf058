"""Asking a system's models: for their answers, or for the hidden states that a readout takes."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from evoray.backends.chat import Reply
from evoray.data.dataset import Dataset, Row
from evoray.engine import Context, Services
from evoray.evaluators.prompt.evaluator import PromptEvaluator
from evoray.evaluators.prompt.grading import costs_of
from evoray.evaluators.prompt.scoring import Bias, Scorer
from evoray.evaluators.prompt.task_model import requests_for
from evoray.evaluators.system.genome import changed
from evoray.evaluators.system.stages import Stage, system_score
from evoray.evaluators.system.store import Store, name_of
from evoray.evaluators.system.student import Student
from evoray.prompts.genome import chat_prompt_of
from evoray.search.candidates import Genome, Score, digest
from evoray.search.outcomes import BLOCK_ROWS, Outcome
from evoray.systems.features import Table, Tensors

DEPTHS = (1 / 2, 3 / 4, 1)
"""The shares of a model's layers at which a readout may be taken."""


class RetrievingEvaluator(PromptEvaluator):
    """A prompt's evaluator that gives each row what its prompt retrieves, and times an embedded model."""

    def __init__(self, plain: Any, student: Student, is_strict: bool) -> None:
        super().__init__(plain.spec, plain.data, plain.backend, copy(plain.grader))
        self.student, self.grader.is_strict = student, is_strict

    async def replies(self, genome: Genome, rows: Sequence[Row], words: Mapping[str, str]) -> list[Reply]:
        replies = await super().replies(genome, await self.student.with_retrieved(genome, rows), words)
        if self.spec.model.embedded and (seconds := sum(each.seconds for each in replies)):
            self.student.store.add_time(_clock_of(genome), seconds, len(replies))
        return replies


def _clock_of(query: Genome) -> str:
    return name_of("answers", changed(query, calibrated=None))


class Queries:
    def __init__(self, context: Context[Any], data: Dataset, services: Services) -> None:
        self.context, self.spec, self.data, self.services = context, context.spec, data, services
        self.store, self.scorer = Store(context), Scorer(context, data, services)
        self.student = Student(self.spec, data, self.store, services)
        plain, self._lenient = self.scorer.evaluators, copy(self.scorer)
        for scorer, is_strict in ((self.scorer, True), (self._lenient, False)):
            scorer.evaluators = {role: RetrievingEvaluator(e, self.student, is_strict) for role, e in plain.items()}
        self.grader = self._lenient.evaluator({}).grader
        self._turns = defaultdict[str, asyncio.Lock](asyncio.Lock)
        self._shapes: dict[str, tuple[int, int, bool]] = {}
        if embedded := [role for role, model in self.spec.task_models().items() if model.embedded]:
            from evoray.evaluators.system.hosting import SystemModels

            shapes = services.actors.ask(SystemModels.shapes)
            self._shapes = {role: shapes[role] for role in embedded}

    def blocks(self, split: str, rows: int | None = None) -> Sequence[Sequence[int]]:
        """The rows of a split that are in use, or its first `rows`."""
        if split != "lessons":
            return self.context.trials.blocks(self.scorer.evaluator({}), split)
        places = list(range(rows or len(self.data.splits[split])))
        return [places[start : start + BLOCK_ROWS] for start in places[::BLOCK_ROWS]]

    async def answers(
        self, query: Genome, split: str, blocks: Sequence[Sequence[int]], wanted: Sequence[int], bias: Bias | None
    ) -> list[Outcome]:
        """The outcomes of the `wanted` rows among these blocks.

        An endpoint is asked for only those, since its calls are recorded one by one. An embedded model answers whole
        blocks, which the systems with this query then share.
        """
        scorer = self.scorer
        if not self.spec.roles()[self.spec.role_of(query)].embedded and len(wanted) < sum(map(len, blocks)):
            scorer, blocks = self._lenient, [wanted]
        # Systems with one query take turns, or each would pay for a call that another has in flight.
        async with self._turns[digest(changed(query, calibrated=None))]:
            found = await scorer.outcomes(query, split, blocks, bias)
        outcomes = dict(zip(sorted(chain(*blocks)), found, strict=True))
        return [outcomes[place] for place in wanted]

    def stage(self, query: Genome, outcomes: Mapping[int, Outcome], layer: int | None = None) -> Stage:
        """The stage in which a model answers, or in which its state is read out at a `layer`."""
        name = self.spec.roles()[self.spec.role_of(query)].name.rpartition("/")[2]
        if layer:
            return Stage(f"{name} layer {layer}", outcomes, [self.states_name(query, self.layers(query, layer))])
        return Stage(name, outcomes, [_clock_of(query)])

    def score(self, stages: Sequence[Stage], settings: Mapping[str, Any], length: int) -> Score:
        score = system_score(stages, self.scorer.names, length, self.store.seconds_a_row)
        return replace(score, details={**score.details, "system": settings})

    def layers(self, query: Genome, last: float = math.inf) -> list[int]:
        """The layers up to the `last` that a readout of this query's model takes. An endpoint has none."""
        if not (self.spec.readout and (shape := self._shapes.get(self.spec.role_of(query)))):
            return []
        return [each for each in sorted({max(1, round(depth * shape[0])) for depth in DEPTHS}) if each <= last]

    def depths(self, query: Genome) -> list[int]:
        """The layers at which a readout may stop. An encoder-decoder would save almost nothing by stopping early."""
        layers = self.layers(query)
        return layers[-1:] if layers and self._shapes[self.spec.role_of(query)][2] else layers

    def context_of(self, query: Genome) -> int:
        return self._shapes[self.spec.role_of(query)][1]

    def keep_states_of(self, queries: Iterable[Genome]) -> None:
        """Delete the stored states of all other queries."""
        layers = ((each, self.layers(each, last)) for each in queries for last in self.layers(each))
        self.store.keep_only("states", {self.states_name(*pair) for pair in layers})

    def states_name(self, query: Genome, layers: Sequence[int]) -> str:
        return name_of("states", query, self.spec.roles()[self.spec.role_of(query)].name, layers)

    async def states(
        self, query: Genome, rows: Sequence[Row], layer: int, layers: Sequence[int]
    ) -> tuple[Table, list[dict[str, float]]]:
        """The rows' states up to one `layer`, and each row's costs. All `layers` are kept from the same pass."""
        role, name = self.spec.role_of(query), self.states_name(query, layers)
        found = await self.store.for_rows(name, rows, partial(self._states, role, query, layers), are_calls=True)
        count, _, is_seq2seq = self._shapes[role]
        # An encoder-decoder spends nearly all its time in the encoder, which always runs.
        depth, costs = 1 if is_seq2seq else layer / count, []
        for tokens in found["tokens"].tolist():
            whole = costs_of(self.spec, [Reply(input_tokens=tokens)], [self.spec.roles()[role]])
            costs.append(whole | {"cost": depth * whole["cost"], "calls": 1})
        return found["states"][:, : list(layers).index(layer) + 1].reshape(len(rows), -1), costs

    async def _states(self, role: str, query: Genome, layers: Sequence[int], rows: list[Row]) -> tuple[Tensors, float]:
        from evoray.evaluators.system.hosting import SystemModels

        spec, prompt = self.spec.in_role(role), chat_prompt_of(query)
        rows = await self.student.with_retrieved(query, rows)
        requests = [replace(each, max_tokens=0) for each in requests_for(spec, self.data, prompt, rows, {})]
        async with self.context.gateway.meter(spec.model).calls(requests) as bill:
            found, seconds = await self.services.actors.call(SystemModels.states, role, prompt, rows, layers)
            bill([Reply(input_tokens=tokens) for tokens in found["tokens"].tolist()])
        return found, seconds
