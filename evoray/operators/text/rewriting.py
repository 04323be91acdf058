"""The operators for a small model. Each shows it one free stretch of its parent's prose, in a short request."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from numpy.random import Generator

from evoray.data.scripts import word_count
from evoray.operators.text import requests
from evoray.operators.text.editing import Editor
from evoray.operators.text.lessons import Mistakes, described, some_wrong_rows
from evoray.operators.text.replies import is_new
from evoray.operators.text.requests import Parent
from evoray.operators.text.writer import Writer
from evoray.prompts.genome import texts_of
from evoray.prompts.instruction import SLOT
from evoray.prompts.passages import passages
from evoray.prompts.placing import homes_of_rules, with_rule
from evoray.prompts.structure import Stretch
from evoray.prompts.task import MANY_LABELS
from evoray.search.candidates import Candidate, Genome
from evoray.search.operators import Rejected, pick, shuffled

ROOM = 160
"""Characters that a reflection may add, where the operator is embedded."""
FEWEST_WORDS = 3
NO_INSTRUCTION = [
    re.compile(each, re.I)
    for each in (r"\A(?:the|this|it|i)\b[^?]*\Z", r"\byour?\b", r"\.\.\.", *map(re.escape, requests.DIRECTIONS))
]
"""How a small model strays: it states an answer, chats with the reader, trails off, or repeats what it was asked."""


@dataclass(frozen=True)
class Rewriter:
    writer: Writer
    editor: Editor
    mistakes: Mistakes
    is_small: bool = False
    """The operator model is embedded, and so likely to stray from the task."""

    def stretches(self, parent: Candidate) -> list[tuple[str, Stretch]]:
        return self.editor.stretches(parent.genome)

    async def rephrase(self, parent: Candidate, rng: Generator) -> Genome:
        name, old = pick(self.stretches(parent), rng)
        turns = requests.mutate_definition(Parent(old.text), pick(requests.DIRECTIONS, rng))
        return self._reworded(parent, name, old, await self.writer.definition(turns, [old.text], rng))

    async def ask_anew(self, parent: Candidate, rng: Generator) -> Genome:
        """Ask for what the labels have in common, and name none. A small model favours some that a prompt lists."""
        [(name, old)], data = self.stretches(parent), self.writer.data
        inputs, labels = " and ".join(map(data.title, data.inputs)), shuffled(data.labels, rng)[:MANY_LABELS]
        turns = requests.question(inputs, data.title(data.target), labels, pick(requests.MANNERS, rng))
        return self._reworded(parent, name, old, await self.writer.definition(turns, [old.text], rng))

    async def reflect(self, parent: Candidate, rng: Generator) -> Genome:
        """Rewrite a stretch in the light of train rows that the parent gets wrong."""
        name, old = pick(self.stretches(parent), rng)
        return self._reworded(parent, name, old, await self._learnt(parent, name, old.text, True, rng))

    async def add_rule(self, parent: Candidate, rng: Generator) -> Genome:
        """Add one sentence against those mistakes. The operator sees the text's first sentence and its free prose."""
        name = pick(homes_of_rules(parent.genome, self.writer.data), rng)
        text, free = texts_of(parent.genome)[name], [each.text for own, each in self.stretches(parent) if own == name]
        opening = [text[slice(*each.sentences(text)[0])] for each in passages(text)[:1]]
        seen = " ".join([*(each for each in opening if each not in "".join(free)), *free])
        rule = await self._learnt(parent, name, SLOT.sub("", seen), False, rng)
        if rule in text or seen in rule:
            raise Rejected("duplicate")
        if self.is_small and (labels := self.writer.data.labels) and not named_in(rule, labels):
            raise Rejected("off topic")
        return self._with(parent, name, with_rule(text, rule, self.writer.data))

    async def _learnt(self, parent: Candidate, name: str, text: str, whole: bool, rng: Generator) -> str:
        wrong = await some_wrong_rows(self.mistakes, parent.genome, rng)
        turns = requests.reflect(text, [described(*each, self.writer.data, name) for each in wrong], whole)
        return await self.writer.definition(turns, [text * whole], rng, [row for row, _ in wrong], ROOM)

    def _reworded(self, parent: Candidate, name: str, old: Stretch, text: str) -> Genome:
        """Nonsense can score well by luck or by bias, so new words have to read like an instruction."""
        labels = (data := self.writer.data).labels
        if word_count(text) < min(FEWEST_WORDS, word_count(old.text)) or text.count("\n") > old.text.count("\n"):
            raise Rejected("no instruction")
        if self.is_small and any(is_new(pattern, text, [old.text]) for pattern in NO_INSTRUCTION):
            raise Rejected("no instruction")
        if 0 < len(named_in(text, labels)) < len(labels) and len(named_in(old.text, labels)) in (0, len(labels)):
            raise Rejected("names only some labels")
        subjects = [*re.findall(r"\w{5,}", old.text), *map(data.title, (*data.inputs, data.target))]
        if self.is_small and labels and not named_in(text, subjects):
            raise Rejected("off topic")
        return self._with(parent, name, old.replaced(text))

    def _with(self, parent: Candidate, name: str, text: str) -> Genome:
        return self.editor.checked(parent.genome, name, text)


def named_in(text: str, labels: Sequence[str]) -> list[str]:
    """The labels that a text has, in any form such as "angry" for anger or "sad" for sadness."""
    words = re.findall(r"\w{3,}", text.casefold())

    def is_named(label: str) -> bool:
        return (
            label in text.casefold()
            or any(map(label.startswith, words))
            or bool(get_close_matches(label, words, 1, 0.8))
        )

    return [label for label in labels if len(label) > 1 and is_named(label.casefold())]
