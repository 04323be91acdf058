"""Systems for rows without answers: a student learns the start's own answers, and a test certifies its threshold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np

from evoray.data.cells import folded
from evoray.data.roles import distinct
from evoray.evaluators.system.fitting import ALWAYS, NEVER, certified_threshold, stacked
from evoray.evaluators.system.genome import query_of
from evoray.evaluators.system.queries import Queries
from evoray.evaluators.system.stages import SPENT, Stage
from evoray.evaluators.system.student import Student
from evoray.formatting import listed
from evoray.prompts.genome import prompt_of
from evoray.search.candidates import Genome, Score, Stalled
from evoray.search.outcomes import Outcome, Unscorable
from evoray.systems.features import Table, chances

CERTIFIED = "certified"
"""The share of a system whose threshold is the lowest that keeps the agreement."""
FIRST_ROWS, REPEATING = 128, 0.5
"""The run ends unless this share of the first answers repeat another, since a student can only learn labels."""


class Imitation:
    def __init__(self, queries: Queries) -> None:
        self.queries, self.spec, self.data = queries, queries.spec, queries.data

    async def check(self, start: Genome) -> None:
        """End the run early unless the model answers with labels."""
        outcomes = await self._asked(start, "lessons", min(FIRST_ROWS, len(self.data.splits["lessons"])))
        counts = Counter(folded(each.answer) for each in outcomes if each.answer)
        if sum(count for count in counts.values() if count > 1) <= REPEATING * len(outcomes):
            raise Stalled(
                f"The model's first {len(outcomes)} answers rarely repeat, as in {listed(list(counts), 3)}. "
                "A student can only learn labels, so ask for the label alone."
            )

    async def fit(self, genome: Genome) -> dict[str, Any]:
        """A system's settings. The threshold is certified on the validation rows, which fit and choose nothing else."""
        settings: dict[str, Any] = {"files": {}, "agreement": self.spec.agreement, "threshold": ALWAYS}
        if "student" not in genome:
            return settings
        student = await self._student(query_of(genome))
        stack, known = stacked(await student.signals("frozen", student.rows), student.targets.argmax(axis=1))
        settings |= {"files": student.files_for(genome), "labels": student.data.labels, "student": stack}
        if genome["share"] != CERTIFIED:
            return settings | {"threshold": NEVER}
        rows = self.data.splits["validation"]
        said, confidence = await self._guesses(student, settings, rows)
        asked = await self._asked(query_of(genome), "validation")
        differs = np.array([not _agrees(ours, theirs) for ours, theirs in zip(said, asked, strict=True)])
        once = list({self.data.question(row): place for place, row in enumerate(rows)}.values())
        threshold = certified_threshold(known.max(axis=1), confidence[once], differs[once], self.spec.agreement)
        return settings | {"threshold": threshold}

    async def score(self, genome: Genome, split: str, settings: Mapping[str, Any]) -> Score:
        try:
            asked = await self._asked(query := query_of(genome), split)
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        stages, unsure = list[Stage](), list(range(len(asked)))
        if "student" in genome:
            student = Student(self.spec, self.data, self.queries.store, self.queries.services)
            student.files |= settings["files"]
            said, confidence = await self._guesses(student, settings, self.data.splits[split][: len(asked)])
            guessed = (
                Outcome(
                    ours,
                    {"agreement": float(_agrees(ours, theirs))},
                    caveats=_why(theirs),
                    unanswered=theirs.unanswered,
                )
                for ours, theirs in zip(said, asked, strict=True)
            )
            stages.append(Stage("student", dict(enumerate(guessed)), student.clocks()))
            unsure = np.flatnonzero(confidence < settings["threshold"]).tolist()
        if genome.get("share") != 0:
            stages.append(self.queries.stage(query, {row: _as_agreeing(asked[row]) for row in unsure}))
        return self.queries.score(stages, settings, len(prompt_of(query).text(self.data)))

    async def _student(self, query: Genome) -> Student:
        """Its labels are the model's answers, each in its commonest spelling."""
        rows = self.data.splits["lessons"]
        answers = [each.answer for each in await self._asked(query, "lessons")]
        spelling = {folded(text): text for text, _ in reversed(Counter(filter(None, answers)).most_common())}
        labelled = [
            {**row, self.data.target: spelling[folded(text)]} for row, text in zip(rows, answers, strict=True) if text
        ]
        data = replace(self.data, labels=sorted(spelling.values()), splits={"train": distinct(labelled, self.data)})
        return Student(self.spec, data, self.queries.store, self.queries.services)

    async def _guesses(self, student: Student, settings: Mapping[str, Any], rows: Any) -> tuple[list[str], Table]:
        table = chances(settings["student"], await student.signals("frozen", rows))
        return [settings["labels"][place] for place in table.argmax(axis=1)], table.max(axis=1)

    async def _asked(self, query: Genome, split: str, rows: int | None = None) -> list[Outcome]:
        blocks = self.queries.blocks(split, rows)
        return await self.queries.answers(query, split, blocks, sorted(chain(*blocks)), None)


def _agrees(answer: str, asked: Outcome) -> bool:
    return folded(answer) == folded(asked.answer)


def _why(asked: Outcome) -> Sequence[str]:
    return asked.caveats if asked.unanswered else ()


def _as_agreeing(asked: Outcome) -> Outcome:
    values = {"agreement": 1.0, **{name: asked.values[name] for name in SPENT}}
    return Outcome(asked.answer, values, caveats=_why(asked), unanswered=asked.unanswered)
