"""The children of a `text` search: a model's edits and repairs, and merges of edits that gained side by side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from numpy.random import Generator

from evoray.backends.chat import Ask, Request
from evoray.formatting import shortened
from evoray.methods.text.archive import TextArchive
from evoray.methods.text.scoring import LESSONS, Scorer
from evoray.operators.edits.merging import merged
from evoray.operators.edits.replies import edited
from evoray.operators.edits.request import DIRECTIONS, REPAIR, Brief
from evoray.search.candidates import Candidate, Genome
from evoray.search.operators import Child, pick, shuffled
from evoray.search.outcomes import Outcome

EDIT, MEND, MERGE = "edit", "repair", "merge"
SHOWN, OTHERS, ATTEMPTS = 3, 2, 3
"""How many examples, other candidates and earlier attempts the operator sees."""
DONORS, MERGES = 128, 4
"""The latest gains that are candidates for a merge, and how many merges may try each."""
REPLY_TOKENS = (1024, 4096)


@dataclass(frozen=True)
class Edit(Child):
    shown: Sequence[str] = ()
    """The examples that the operator saw. The child has to gain on them before it gets the others."""


class Breeder:
    def __init__(self, archive: TextArchive, scorer: Scorer, ask: Ask) -> None:
        self.archive, self.scorer, self.ask, self.spec = archive, scorer, ask, scorer.spec

    async def edit(self, parent: Candidate, rng: Generator) -> Edit:
        children, rank = self.archive.children[parent.id], self.archive.rank
        attempts = [each for each in children if not each.score.values or rank(each) >= rank(parent)]
        examples = self.scorer.lessons(parent.genome, len(children) // LESSONS)
        lessons = shuffled(list(zip(examples, await self.scorer.outcomes(parent.genome, examples), strict=True)), rng)
        # A random half of the examples competes, so that siblings work on different ones.
        lessons = sorted(lessons[: max(SHOWN, len(lessons) // 2)], key=self._badness, reverse=True)[:SHOWN]
        part = pick(list(parent.genome["parts"]), rng)
        seen = lessons, self._unlike(parent, part), attempts[-ATTEMPTS:], pick(DIRECTIONS, rng)
        return await self._written(Brief(self.spec.goal, self.archive.objectives, parent, part, *seen), rng)

    async def repair(self, failed: Candidate, rng: Generator) -> Edit:
        before = self.archive.candidates[failed.parents[0]].genome["parts"]
        part = next(name for name, text in failed.genome["parts"].items() if text != before[name])
        return await self._written(
            Brief(self.spec.goal, self.archive.objectives, failed, part, (), (), (), REPAIR), rng
        )

    def merges(self, leader: Candidate, rng: Generator) -> list[tuple[Genome, list[Candidate]]]:
        """The leader with all gains that it lacks, and with half of them if they have failed together before."""
        tries = Counter(name for each in self.archive.candidates.values() for name in each.parents[1:])
        donors = list(islice(filter(self._has_gained, reversed(self.archive.candidates.values())), DONORS))
        donors.sort(key=self._gain)
        whole = self._merged(leader, [each for each in donors if tries[each.id] < MERGES])
        if len(used := whole[1]) > 1 and any(tries[each.id] for each in used):
            return [whole, self._merged(leader, shuffled(used, rng)[: len(used) // 2])]
        return [whole] if used else []

    async def _written(self, brief: Brief, rng: Generator) -> Edit:
        old = (parts := brief.parent.genome["parts"])[brief.part]
        room = min(max(REPLY_TOKENS[0], len(old)), REPLY_TOKENS[1])
        reply = await self.ask(Request((brief.text(),), room, self.spec.operator.temperature, int(rng.integers(2**31))))
        new, reason = edited(old, reply)
        shown = [example for example, _ in brief.lessons]
        return Edit({"parts": parts | {brief.part: new}}, shortened(reason, 300) or None, shown=shown)

    def _badness(self, lesson: tuple[str, Outcome]) -> tuple[float, ...]:
        values = lesson[1].values
        return tuple(each.cost(values) if values else float("inf") for each in self.archive.objectives)

    def _unlike(self, parent: Candidate, part: str) -> list[Candidate]:
        """The members of the population that share the fewest words with the parent."""
        words = set(parent.genome["parts"][part].split())

        def likeness(other: Candidate) -> float:
            theirs = set(other.genome["parts"][part].split())
            return len(words & theirs) / max(1, len(words | theirs))

        others = [each for each in self.archive.population if each.id != parent.id]
        return sorted(others[: 2 * OTHERS + 1], key=likeness)[:OTHERS]

    def _base(self, child: Candidate) -> Candidate:
        """The nearest ancestor that has a score."""
        parent = self.archive.candidates[child.parents[0]]
        return parent if parent.score.values else self._base(parent)

    def _gain(self, child: Candidate) -> list[float]:
        """The change in each objective's cost, so the greatest gain sorts first."""
        ranks = map(self.archive.rank, (child, self._base(child)))
        return [after - before for after, before in zip(*ranks, strict=True)]

    def _has_gained(self, child: Candidate) -> bool:
        is_scored = child.operator in (EDIT, MEND) and bool(child.score.values)
        return is_scored and self.archive.rank(child) < self.archive.rank(self._base(child))

    def _merged(self, leader: Candidate, donors: Sequence[Candidate]) -> tuple[Genome, list[Candidate]]:
        parts, used = leader.genome["parts"], []
        for donor in donors:
            base, theirs = self._base(donor).genome["parts"], donor.genome["parts"]
            if (new := {name: merged(base[name], text, theirs[name]) for name, text in parts.items()}) != parts:
                parts = new
                used.append(donor)
        return {"parts": parts}, used
