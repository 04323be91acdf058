"""One system's pass over some rows. On training rows the pass fits the system, and scores it out of fold."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from evoray.backends.chat import Reply
from evoray.data.cells import text_of
from evoray.evaluators.system.fitting import OUT_OF_FOLD, readout_head, ridge, stacked, threshold_for
from evoray.evaluators.system.genome import query_of, share_of
from evoray.evaluators.system.queries import Queries
from evoray.evaluators.system.stages import SPENT, Stage
from evoray.evaluators.system.store import name_of
from evoray.prompts.genome import prompt_of
from evoray.search.candidates import Genome, Score, digest
from evoray.search.outcomes import Outcome, Unscorable, mark
from evoray.systems.features import Stack, Table, Tensors, chances, one_hot, reply_features, scores


class Systems:
    """Scores systems, and keeps the answers, fits and grades that several of them share."""

    def __init__(self, queries: Queries) -> None:
        self.queries = queries
        self.answers: dict[str, list[Outcome]] = {}
        self.stacks: dict[str, tuple[Stack, Table]] = {}
        self.grades: dict[tuple[str, int, int], Outcome] = {}
        self.grading = asyncio.Lock()

    def begin_generation(self) -> None:
        """Rows that a server left unanswered are asked again once a generation, and not for each system."""
        self.answers.clear()
        self.stacks.clear()

    async def fitness(self, genome: Genome, rows: int | None = None) -> tuple[Score, Table]:
        """Fit a system on the first `rows` of the lessons. Beside its score stands a smooth one for each row."""
        cascade = Cascade(self, genome, "lessons", self.queries.blocks("lessons", rows), None)
        return await cascade.score(), cascade.smooth

    async def score(self, genome: Genome, split: str, settings: Mapping[str, Any]) -> Score:
        """The score on new rows of a system that has been fitted to these `settings`."""
        return await Cascade(self, genome, split, self.queries.blocks(split), settings).score()


class Cascade:
    def __init__(
        self,
        systems: Systems,
        genome: Genome,
        split: str,
        blocks: Sequence[Sequence[int]],
        known: Mapping[str, Any] | None,
    ) -> None:
        self.systems, self.queries, self.data = systems, systems.queries, systems.queries.data
        self.genome, self.query, self.split, self.blocks = genome, query_of(genome), split, blocks
        self.places, self.is_fitting = sorted(chain(*blocks)), known is None
        self.rows = [self.data.splits[split][place] for place in self.places]
        self.settings: dict[str, Any] = dict(known or {"files": self.queries.student.files_for(genome)})
        self.signals: list[Table] = []
        self.smooth: Table = np.zeros(len(self.rows))
        """How well the last stage does on each training row, which tells more than right or wrong."""

    async def score(self) -> Score:
        try:
            stages = await self._stages()
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        length = len(prompt_of(self.query).text(self.data)) if share_of(self.genome) else 0
        return self.queries.score(stages, self.settings, length)

    async def _stages(self) -> list[Stage]:
        stages: list[Stage] = []
        confidence: Table = np.zeros(len(self.rows))
        if "student" in self.genome or "cheap_model" in self.genome:
            first, confidence = await (self._student() if "student" in self.genome else self._cheap_model())
            stages.append(first)
        unsure = np.flatnonzero(confidence < self._threshold(confidence)).tolist()
        if not share_of(self.genome):
            return stages
        # A blend is fitted on all rows, so that systems which differ only in their share have the same one.
        asked = list(range(len(self.rows))) if self.is_fitting else unsure
        last = dict(zip(asked, await self._last_stage(asked) if asked else (), strict=True))
        return [*stages, self.queries.stage(self.query, {row: last[row] for row in unsure}, self.genome.get("readout"))]

    def _threshold(self, confidence: Table) -> float:
        """Each fold has a stack of its own, so the threshold for new rows is taken from the stack that they get."""
        if not self.is_fitting:
            return self.settings["threshold"]
        share = share_of(self.genome)
        final = chances(self.settings["student"], self.signals).max(axis=1) if self.signals else confidence
        self.settings["threshold"] = threshold_for(final, share)
        if abs(np.mean(final < self.settings["threshold"]) - share) > min(share, 1 - share) / 2 + 1 / len(final):
            raise Unscorable("its first stage is equally sure of too many rows")
        return threshold_for(confidence, share)

    async def _student(self) -> tuple[Stage, Table]:
        student, kind = self.queries.student, self.genome["student"]
        self.signals = await student.signals(kind, self.rows)
        table, every = self._stacked("student", kind, self.signals), range(len(self.rows))
        outcomes = dict(zip(every, await self._graded(every, table), strict=True))
        name = "tuned student" if kind == "tuned" else "student"
        return Stage(name, outcomes, student.clocks(kind)), table.max(axis=1)

    async def _cheap_model(self) -> tuple[Stage, Table]:
        """The router predicts the cheap answer's score, and is sure where that is high."""
        query = {**self.query, "task_model": self.genome["cheap_model"]}
        outcomes = await self._answers(query, range(len(self.rows)))
        texts, replies = [text_of(row, self.data.inputs) for row in self.rows], [each.answer for each in outcomes]
        marks = np.array([[mark(each, self.queries.scorer.names[0])] for each in outcomes])

        def fit() -> Tensors:
            terms, inputs = reply_features(None, texts, replies)
            return {**terms, **ridge(inputs, marks)}

        router = await self._head("router", [texts, replies], fit)
        predicted = (
            router[OUT_OF_FOLD] if self.is_fitting else scores(router, reply_features(router, texts, replies)[1])
        )
        return self.queries.stage(query, dict(enumerate(outcomes))), predicted[:, 0]

    async def _last_stage(self, asked: Sequence[int]) -> list[Outcome]:
        if "readout" in self.genome:
            signal, outcomes = await self._readout(asked)
        else:
            outcomes = await self._answers(self.query, asked)
            self.smooth = np.array([mark(each, self.queries.scorer.names[0]) for each in outcomes])
            if "student" not in self.genome:
                return outcomes
            signal = one_hot([each.labels[1] for each in outcomes], self.data.labels)
        identity = self.genome.get("student"), self.query, self.genome.get("readout")
        table = self._stacked("blend", identity, [*(each[asked] for each in self.signals), signal])
        return [_blended(own, call) for own, call in zip(await self._graded(asked, table), outcomes, strict=True)]

    async def _answers(self, query: Genome, asked: Sequence[int]) -> list[Outcome]:
        ask = partial(self.queries.answers, query, self.split, self.blocks, [self.places[row] for row in asked])
        if not self.is_fitting:
            return await ask(self.settings.get("label_bias"))
        if bias := await self.queries.scorer.bias(query):
            self.settings["label_bias"] = bias
        if (key := digest(query, len(asked))) not in self.systems.answers:
            self.systems.answers[key] = await ask(bias)
        return self.systems.answers[key]

    async def _readout(self, asked: Sequence[int]) -> tuple[Table, list[Outcome]]:
        """Fitting keeps the states of all layers on offer. New rows stop at the system's own layer."""
        layer, rows = self.genome["readout"], [self.rows[row] for row in asked]
        own = self.queries.layers(self.query, layer)
        layers = self.queries.layers(self.query) if self.is_fitting else own
        states, costs = await self.queries.states(self.query, rows, layer, layers)
        identity = [self.queries.states_name(self.query, own), rows]
        head = await self._head("readout", identity, lambda: readout_head(states, self._targets()))
        self.settings |= {"readout": own, "context": self.queries.context_of(self.query)}
        return head[OUT_OF_FOLD] if self.is_fitting else scores(head, states), [Outcome(values=each) for each in costs]

    async def _head(self, kind: str, identity: object, fit: Callable[[], Tensors]) -> Tensors:
        if not self.is_fitting:
            return self.queries.store.saved(self.settings["files"][kind])
        self.settings["files"][kind] = name = name_of(kind, identity)
        return await self.queries.store.fitted(name, lambda: asyncio.to_thread(fit))

    def _stacked(self, kind: str, identity: object, signals: Sequence[Table]) -> Table:
        if not self.is_fitting:
            return chances(self.settings[kind], signals)
        truths = self._targets().argmax(axis=1)
        if (key := digest(kind, identity, len(truths))) not in self.systems.stacks:
            self.systems.stacks[key] = stacked(signals, truths)
        self.settings[kind], table = self.systems.stacks[key]
        self.smooth = np.log(table[np.arange(len(truths)), truths] + 1e-3)
        return table

    def _targets(self) -> Table:
        return one_hot([row[self.data.target] for row in self.rows], self.data.labels)

    async def _graded(self, rows: Sequence[int], table: Table) -> list[Outcome]:
        """The outcome of answering each row with its likeliest label."""
        keys = [
            (self.split, self.places[row], label)
            for row, label in zip(rows, table.argmax(axis=1).tolist(), strict=True)
        ]
        # A bare label is a valid reply.
        free = {"calls": 0, "validity": 1} if self.queries.spec.scoring == "generate" else {"calls": 0}
        async with self.systems.grading:
            new = [key for key in keys if key not in self.systems.grades]
            replies = [Reply(self.data.labels[label]) for _, _, label in new]
            graded = await self.queries.grader.grade(replies, [self.data.splits[self.split][key[1]] for key in new])
            for key, each in zip(new, graded, strict=True):
                self.systems.grades[key] = replace(each, values={**each.values, **free})
        return [self.systems.grades[key] for key in keys]


def _blended(own: Outcome, call: Outcome) -> Outcome:
    """The blend's answer, with the costs and the caveats of the call that it used."""
    values = {**own.values, **{name: call.values[name] for name in SPENT}}
    return replace(own, values=values, caveats=call.caveats, unanswered=call.unanswered)
