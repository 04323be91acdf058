"""The operators that ask a model for new words. Each rewrites one free part of its parent's definition."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from numpy.random import Generator

from evoray.data.dataset import Row
from evoray.methods.prompt.parts import Part, free_parts
from evoray.prompts import requests
from evoray.prompts.grading import Unscorable
from evoray.prompts.instruction import fields, shown
from evoray.prompts.operators import Operators, pick, shuffled
from evoray.prompts.outcomes import Outcome
from evoray.prompts.requests import Parent
from evoray.search.interfaces import Candidate, Genome, Rejected

LESSONS = 3
"""How many blocks of train rows a prompt may be tried on for reflections."""
MISTAKES = 3
SHOWN_CHARACTERS = 600
ROOM = 160
"""Characters that a reflection may add, where the operator is embedded."""


@dataclass(frozen=True)
class Rewriter:
    writer: Operators
    frozen: Sequence[str]
    mistakes: Callable[[Genome, int], Awaitable[list[tuple[Row, Outcome]]]]

    def parts(self, parent: Candidate) -> list[Part]:
        return free_parts(parent.genome["definition"], self.frozen, self.writer.data)

    async def rephrase(self, parent: Candidate, rng: Generator) -> Genome:
        part = pick(self.parts(parent), rng)
        turns = requests.mutate_definition(Parent(part.text), pick(requests.DIRECTIONS, rng))
        return _with(parent, part, await self.writer.definition(turns, [part.text], rng))

    async def shorten(self, parent: Candidate, rng: Generator) -> Genome:
        part = pick(self.parts(parent), rng)
        text = await self.writer.definition(requests.shorten(part.text), [part.text], rng)
        if len(text) >= len(part.text):
            raise Rejected("not shorter")
        return _with(parent, part, text)

    async def invent(self, parent: Candidate, rng: Generator) -> Genome:
        part = pick(self.parts(parent), rng)
        turns = requests.invent_definition(part.text, self.writer.written(row := pick(self.writer.pool, rng)))
        return _with(parent, part, await self.writer.definition(turns, [part.text], rng, [row]))

    async def cross(self, first: Candidate, second: Candidate, rng: Generator) -> Genome:
        part, other = pick(self.pairs(first, second), rng)
        turns = requests.cross_definitions(Parent(part.text), Parent(other.text))
        return _with(first, part, await self.writer.definition(turns, [part.text, other.text], rng))

    def pairs(self, first: Candidate, second: Candidate) -> list[tuple[Part, Part]]:
        pairs = zip(self.parts(first), self.parts(second), strict=False)
        return [(one, other) for one, other in pairs if one.text != other.text]

    async def reflect(self, whole: bool, parent: Candidate, rng: Generator) -> Genome:
        """Learn from train rows that the parent gets wrong, and write a `whole` new text or add one sentence."""
        part, wrong = pick(self.parts(parent), rng), await self.wrong_rows(parent, rng)
        turns = requests.reflect(part.text, [self._shown(*each) for each in wrong], whole)
        text = await self.writer.definition(turns, [part.text * whole], rng, [row for row, _ in wrong], ROOM)
        if not whole and (text in part.text or part.text in text):
            raise Rejected("duplicate")
        return _with(parent, part, text if whole else f"{part.text} {text}")

    async def wrong_rows(self, parent: Candidate, rng: Generator) -> list[tuple[Row, Outcome]]:
        try:
            wrong = await self.mistakes(parent.genome, int(rng.integers(LESSONS)))
        except Unscorable as unscorable:
            raise Rejected(str(unscorable)) from None
        if not wrong:
            raise Rejected("no mistake to learn from")
        return shuffled(wrong, rng)[:MISTAKES]

    def _shown(self, row: Row, outcome: Outcome) -> str:
        data = self.writer.data
        cut = {name: _brief(shown(row, name, data)) for name in row}
        told = {"The model said": _brief(outcome.answer), "Right": cut[data.target]}
        lines = (f"{title}: {text}" for title, text in (told | {"Feedback": _brief(outcome.feedback)}).items() if text)
        return "\n".join([fields(cut, data.inputs, data), *lines])


def _with(parent: Candidate, part: Part, text: str) -> Genome:
    return {**parent.genome, "definition": part.replaced(text)}


def _brief(text: str) -> str:
    """Shorten a text to its start and its end, where a worked answer has its result."""
    half = SHOWN_CHARACTERS // 2
    return text if len(text) <= SHOWN_CHARACTERS else f"{text[:half]} ... {text[-half:]}"
