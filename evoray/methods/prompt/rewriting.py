"""The operators for a small model. Each shows it one free stretch of its parent's prose, in a short request."""

from dataclasses import dataclass

from numpy.random import Generator

from evoray.methods.prompt.editing import Editor
from evoray.methods.prompt.lessons import Mistakes, described, some_wrong_rows
from evoray.methods.prompt.passages import passages
from evoray.methods.prompt.placing import homes_of_rules, with_rule
from evoray.methods.prompt.structure import Stretch
from evoray.prompts import requests
from evoray.prompts.genome import texts_of
from evoray.prompts.instruction import SLOT
from evoray.prompts.operators import Operators, pick
from evoray.prompts.requests import Parent
from evoray.search.interfaces import Candidate, Genome, Rejected

ROOM = 160
"""Characters that a reflection may add, where the operator is embedded."""


@dataclass(frozen=True)
class Rewriter:
    writer: Operators
    editor: Editor
    mistakes: Mistakes

    def stretches(self, parent: Candidate) -> list[tuple[str, Stretch]]:
        return self.editor.stretches(parent.genome)

    async def rephrase(self, parent: Candidate, rng: Generator) -> Genome:
        name, old = pick(self.stretches(parent), rng)
        turns = requests.mutate_definition(Parent(old.text), pick(requests.DIRECTIONS, rng))
        return self._with(parent, name, old.replaced(await self.writer.definition(turns, [old.text], rng)))

    async def shorten(self, parent: Candidate, rng: Generator) -> Genome:
        name, old = pick(self.stretches(parent), rng)
        text = await self.writer.definition(requests.shorten(old.text), [old.text], rng)
        if len(text) >= len(old.text):
            raise Rejected("not shorter")
        return self._with(parent, name, old.replaced(text))

    async def invent(self, parent: Candidate, rng: Generator) -> Genome:
        name, old = pick(self.stretches(parent), rng)
        turns = requests.invent_definition(old.text, self.writer.written(row := pick(self.writer.pool, rng)))
        return self._with(parent, name, old.replaced(await self.writer.definition(turns, [old.text], rng, [row])))

    async def cross(self, first: Candidate, second: Candidate, rng: Generator) -> Genome:
        name, old, other = pick(self.pairs(first, second), rng)
        turns = requests.cross_definitions(Parent(old.text), Parent(other.text))
        return self._with(first, name, old.replaced(await self.writer.definition(turns, [old.text, other.text], rng)))

    def pairs(self, first: Candidate, second: Candidate) -> list[tuple[str, Stretch, Stretch]]:
        pairs = zip(self.stretches(first), self.stretches(second), strict=False)
        return [(name, one, other) for (name, one), (same, other) in pairs if name == same and one.text != other.text]

    async def reflect(self, parent: Candidate, rng: Generator) -> Genome:
        """Rewrite a stretch in the light of train rows that the parent gets wrong."""
        name, old = pick(self.stretches(parent), rng)
        return self._with(parent, name, old.replaced(await self._learnt(parent, name, old.text, True, rng)))

    async def add_rule(self, parent: Candidate, rng: Generator) -> Genome:
        """Add one sentence against those mistakes. The operator sees the text's first sentence and its free prose."""
        name = pick(homes_of_rules(parent.genome, self.writer.data), rng)
        text, free = texts_of(parent.genome)[name], [each.text for own, each in self.stretches(parent) if own == name]
        opening = [text[slice(*each.sentences(text)[0])] for each in passages(text)[:1]]
        seen = " ".join([*(each for each in opening if each not in "".join(free)), *free])
        rule = await self._learnt(parent, name, SLOT.sub("", seen), False, rng)
        if rule in text or seen in rule:
            raise Rejected("duplicate")
        return self._with(parent, name, with_rule(text, rule, self.writer.data))

    async def _learnt(self, parent: Candidate, name: str, text: str, whole: bool, rng: Generator) -> str:
        wrong = await some_wrong_rows(self.mistakes, parent.genome, rng)
        turns = requests.reflect(text, [described(*each, self.writer.data, name) for each in wrong], whole)
        return await self.writer.definition(turns, [text * whole], rng, [row for row, _ in wrong], ROOM)

    def _with(self, parent: Candidate, name: str, text: str) -> Genome:
        return self.editor.checked(parent.genome, name, text)
