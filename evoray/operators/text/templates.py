"""The operators for a prompt with a placeholder (MOPO, section 3.2). Each keeps the placeholder or is rejected."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from numpy.random import Generator

from evoray.backends.chat import Ask, Request
from evoray.operators.text import replies
from evoray.operators.text import template_requests as requests
from evoray.prompts.passages import ends_a_sentence
from evoray.search.operators import Rejected, pick

WORD_EDITS = ("add", "remove", "replace")
CONTEXT = 40
"""Words on each side of a gap that the masked language model reads."""
ANY_SLOT = re.compile(r"<[^<>\n]*>|\{[^{}\n]*\}|\[[^\[\]\n]*\]|[<>{}]")


@dataclass(frozen=True)
class TemplateEditor:
    placeholder: str
    conditions: Sequence[str]
    """The words that fill the placeholder."""
    temperature: float
    ask: Ask | None
    """The way to ask the operator model, which is None where only words are edited."""
    fill: Callable[[str, str], Awaitable[list[str]]]
    """The likeliest tokens between two texts, the best first."""

    async def vary(self, template: str, parents: Sequence[str], rng: Generator) -> str:
        """Paraphrase one parent, or combine two, with a Layer-2 prompt."""
        text = await self._written(requests.vary(template, parents, self.placeholder), parents, rng)
        return self._checked(text, parents)

    async def add_rule(self, template: str, parents: Sequence[str], rng: Generator) -> str:
        """The one parent, unchanged, with a further sentence on how to reply."""
        [parent] = parents
        rule = await self._written(requests.add_rule(template, parent, self.placeholder), parents, rng)
        if rule in parent or parent in rule:
            raise Rejected("duplicate")
        # A prompt that breaks off is meant to be continued, so it has to stay last.
        return self._checked(f"{parent} {rule}" if ends_a_sentence(parent) else f"{rule} {parent}", parents)

    async def mutate(self, kind: str, template: str, rng: Generator) -> str:
        """A new Layer-2 prompt, written by a Layer-3 prompt."""
        wording = template.removesuffix(requests.SLOTS[kind])
        text = await self._written(requests.reword(pick(requests.LAYER_3, rng), wording), [wording], rng)
        return text + requests.SLOTS[kind]

    async def edit(self, move: str, parent: str, rng: Generator) -> str:
        """Add, remove or replace one word. One that holds the placeholder is left alone."""
        placeholder = self.placeholder
        words = list(re.finditer(rf"(?:{re.escape(placeholder)}|\S)+", parent))
        if move == "add":
            start = end = pick([*(word.start() for word in words), len(parent)], rng)
        elif free := [word for word in words if placeholder not in word[0] and re.search(r"\w", word[0])]:
            word = pick(free, rng)
            # A word's punctuation stays.
            [(start, end)] = [m.span() for m in re.compile(r"\w(?:.*\w)?").finditer(parent, *word.span())]
        else:
            raise Rejected("no word to edit")
        before, old, after = parent[:start], parent[start:end], parent[end:]
        if move == "remove":
            between_spaces = after[:1] == " " and before[-1:] in " \n"
            return (before + after[1:] if between_spaces else before.rstrip(" ") + after).strip()
        if move == "add":
            before, after = (before, " " + after) if after else (before + " ", "")
        return before + await self._word(before, old, after, rng) + after

    def _checked(self, text: str, parents: Sequence[str]) -> str:
        if self.placeholder not in text:
            raise Rejected("lost placeholder")
        if replies.is_new(replies.REWRITING, text, parents):
            raise Rejected("commentary")
        if replies.is_new(re.compile(rf"(?i)\b(?:{'|'.join(map(re.escape, self.conditions))})\b"), text, parents):
            raise Rejected("names a condition")
        return text

    async def _word(self, before: str, old: str, after: str, rng: Generator) -> str:
        """The masked model reads the prompt as the generator would, with a condition in it."""
        condition = pick(self.conditions, rng)
        left, right = (text.replace(self.placeholder, condition).split(" ") for text in (before, after))
        guesses = await self.fill(" ".join(left[-CONTEXT:]), " ".join(right[:CONTEXT]))
        neighbours = re.findall(r"\w+", f"{' '.join(left[-2:])} {' '.join(right[:2])}")
        unwanted = {word.casefold() for word in (old, *neighbours, *self.conditions)}
        for guess in guesses:
            if guess.isalpha() and guess.casefold() not in unwanted:
                return guess
        raise Rejected("no word fits")

    async def _written(self, turns: tuple[str, ...], parents: Sequence[str], rng: Generator) -> str:
        assert self.ask
        limit, seed = 24 + sum(map(len, parents)) // 2, rng.integers(2**31).item()
        request = Request(turns, limit, self.temperature, seed)
        text = replies.instruction_in(await self.ask(request), parents)
        text = text.partition(f"Keep {self.placeholder} exactly")[0].strip()
        if set(ANY_SLOT.findall(text)).difference(*map(ANY_SLOT.findall, parents)):
            raise Rejected("unknown placeholder")
        if not text or any(text.split() == parent.split() for parent in parents):
            raise Rejected("duplicate" if text else "empty")
        return text
