"""What is learned from the training rows without a call: features, the students' heads, and the index."""

import asyncio
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from evoray.data.cells import text_of
from evoray.data.dataset import Dataset, Row
from evoray.data.roles import distinct
from evoray.engine import Services
from evoray.evaluators.system.fitting import OUT_OF_FOLD, label_head
from evoray.evaluators.system.spec import SystemTask
from evoray.evaluators.system.store import Store, name_of
from evoray.prompts.genome import retrieves
from evoray.prompts.instruction import solved
from evoray.search.candidates import Genome
from evoray.systems.features import Table, Tensors, features, one_hot, scores, terms_of
from evoray.systems.retrieval import Index, likeliest, with_retrieved

TUNED_FOLDS, EPOCHS = 3, 3


class Student:
    def __init__(self, spec: SystemTask, data: Dataset, store: Store, services: Services) -> None:
        """Duplicates are dropped, since a row that is left out would otherwise be scored by its own copy."""
        self.spec, self.data, self.store, self.services = spec, data, store, services
        self.rows = distinct(data.splits["train"], data)
        self.places = {data.question(row): place for place, row in enumerate(self.rows)}
        self.texts = [text_of(row, data.inputs) for row in self.rows]
        self.files = {kind: name_of(kind, self.rows, spec.encoder) for kind in ("terms", "student", "tuned", "index")}
        self.vectors_name = name_of("vectors", spec.encoder)
        self._index: Index | None = None
        self._is_tuned_loaded = False

    async def features(self, texts: Sequence[str]) -> Any:
        terms = await self.store.fitted(self.files["terms"], lambda: asyncio.to_thread(terms_of, self.texts))
        vectors, began = (await self._vectors(texts)).get("vectors"), time.perf_counter()
        found = features(terms, texts, vectors)
        self.store.add_time(self.files["terms"], time.perf_counter() - began, len(texts))
        return found

    def clocks(self, kind: str = "frozen") -> list[str]:
        """The names under which the time of a student's work is recorded."""
        return [self.vectors_name, self.files["terms"], *([self.files["tuned"]] if kind == "tuned" else [])]

    async def signals(self, kind: str, rows: Sequence[Row]) -> list[Table]:
        """Each label's score from the frozen student, and from a `tuned` one. Training rows are scored out of fold."""
        heads = [await self.store.fitted(self.files["student"], self._fit)]
        if kind == "tuned":
            heads.append(await self.store.fitted(self.files["tuned"], self._tune))
        if None not in (own := self._own(rows)):
            return [each[OUT_OF_FOLD][own] for each in heads]
        texts = [text_of(row, self.data.inputs) for row in rows]
        frozen = scores(heads[0], await self.features(texts))
        return [frozen, await self._tuned_scores(heads[1], texts)] if kind == "tuned" else [frozen]

    async def with_retrieved(self, query: Genome, rows: Sequence[Row]) -> list[Row]:
        """The rows, each with the examples and the shortlist that the query asks for."""
        if not retrieves(query):
            return list(rows)
        examples, shortlists = [list[str]()] * len(rows), [""] * len(rows)
        if count := query.get("retrieved"):
            known = await self.features([text_of(row, self.data.inputs) for row in rows])
            examples = (await self._indexed()).nearest(known, count, self._own(rows))
        if count := query.get("shortlist"):
            shortlists = likeliest((await self.signals("frozen", rows))[0], self.data.labels, count)
        return with_retrieved(rows, examples, shortlists)

    def files_for(self, genome: Genome) -> dict[str, str]:
        """The saved tensors that a system needs from here, by their kind."""
        has_head, has_index = "student" in genome or "shortlist" in genome, "retrieved" in genome
        needs = {"terms": has_head or has_index, "student": has_head, "tuned": genome.get("student") == "tuned"}
        needs["index"] = has_index and bool(self.spec.encoder)
        return {kind: name for kind, name in self.files.items() if needs[kind]}

    @cached_property
    def targets(self) -> Table:
        return one_hot([row[self.data.target] for row in self.rows], self.data.labels)

    def _own(self, rows: Sequence[Row]) -> list[Any]:
        """The position of each row or its duplicate among the training rows, or None."""
        return [self.places.get(self.data.question(row)) for row in rows]

    async def _vectors(self, texts: Sequence[str]) -> Tensors:
        if not self.spec.encoder:
            return {}
        from evoray.evaluators.system.hosting import SystemModels

        return await self.store.for_rows(self.vectors_name, texts, self.services.actors.bound(SystemModels.vectors))

    async def _indexed(self) -> Index:
        if not self._index:
            if self.spec.encoder:
                await self.store.fitted(self.files["index"], lambda: self._vectors(self.texts))
            self._index = Index(await self.features(self.texts), [solved(row, self.data) for row in self.rows])
        return self._index

    async def _fit(self) -> Tensors:
        return await asyncio.to_thread(label_head, await self.features(self.texts), self.targets)

    async def _tune(self) -> Tensors:
        """Each fold is scored by an encoder that was tuned on the others. The student is the mean of their weights."""
        from evoray.evaluators.system.hosting import SystemModels

        texts, truths, rows = np.array(self.texts, dtype=object), self.targets.argmax(axis=1), np.arange(len(self.rows))
        epochs, tune = self.spec.student.epochs or EPOCHS, self.services.actors.bound(SystemModels.tune)

        async def fold(unseen: Any) -> tuple[Tensors, Table]:
            seen = np.delete(rows, unseen)
            return await tune(list(texts[seen]), truths[seen].tolist(), list(texts[unseen]), epochs)

        async with asyncio.TaskGroup() as tasks:
            folds = [tasks.create_task(fold(each)) for each in np.array_split(rows, TUNED_FOLDS)]
        weights, unseen = zip(*(task.result() for task in folds), strict=True)
        soup = {name: np.mean([each[name] for each in weights], axis=0) for name in weights[0]}
        return soup | {OUT_OF_FOLD: np.concatenate(unseen)}

    async def _tuned_scores(self, tuned: Tensors, texts: Sequence[str]) -> Table:
        from evoray.evaluators.system.hosting import SystemModels

        if not self._is_tuned_loaded:
            self._is_tuned_loaded = True
            weights = {name: each for name, each in tuned.items() if name != OUT_OF_FOLD}
            self.services.actors.tell_all(SystemModels.load_tuned, weights)
        compute = self.services.actors.bound(SystemModels.tuned_scores)
        return (await self.store.for_rows(self.files["tuned"], texts, compute))["scores"]
