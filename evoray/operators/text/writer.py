"""InstOptima's four operators (section 2.2.1), and the new instructions that replace members of the front."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from numpy.random import Generator

from evoray.backends.chat import Ask, Reply, Request
from evoray.data.dataset import Dataset, Row
from evoray.matching.texts import holds_words
from evoray.operators.text import replies, requests
from evoray.operators.text.requests import Parent
from evoray.prompts.instruction import Instruction, solved
from evoray.search.candidates import Candidate
from evoray.search.operators import Rejected, pick, shuffled


class Writer:
    def __init__(self, ask: Ask, data: Dataset, temperature: float, guidance: bool, most_examples: int) -> None:
        self.ask, self.data = ask, data
        self.temperature, self.guidance, self.most_examples = temperature, guidance, most_examples
        # Every example is paid for with every row, so they come from the shorter half of the train split.
        by_length = sorted(data.splits["train"], key=lambda row: len(self.written(row)))
        self.pool = by_length[: (len(by_length) + 1) // 2]
        self.worked = self._alike_pairs()

    async def mutate_definition(self, instruction: Instruction, scores: str, rng: Generator) -> Instruction:
        parent = Parent(instruction.definition, scores)
        turns = requests.mutate_definition(parent, pick(requests.DIRECTIONS, rng))
        return replace(instruction, definition=await self.definition(turns, [parent.text], rng))

    async def cross_definitions(self, first: Candidate, second: Candidate, rng: Generator) -> Instruction:
        one, other = (Parent(parent.genome["definition"], self.scores(parent)) for parent in (first, second))
        turns = requests.cross_definitions(one, other)
        definition = await self.definition(turns, [one.text, other.text], rng)
        return replace(Instruction.of(first.genome), definition=definition)

    async def mutate_examples(self, instruction: Instruction, scores: str, rng: Generator) -> Instruction:
        """Add, substitute or delete one example. The model writes each new one, after an old one or a train row."""
        examples = list(instruction.examples)
        moves = ["add"] if len(examples) < self.most_examples else []
        if examples:
            moves += ["substitute", "delete"]
        move = pick(moves, rng)
        model = pick(self.pool, rng) if move == "add" else examples.pop(rng.integers(len(examples)))
        if move != "delete":
            written = self.written(model)
            turns = requests.mutate_example(Parent(written, scores), self.worked, bool(self.data.labels))
            example = replies.example_in(await self._reply(turns, len(written), rng), self.data)
            if example in examples:
                raise Rejected("duplicate")
            examples.append(example)
        return replace(instruction, examples=tuple(examples))

    async def cross_examples(self, first: Candidate, second: Candidate, rng: Generator) -> Instruction:
        """The model chooses among both parents' examples, by number, so that none is changed on the way."""
        owned = ((example, parent) for parent in (second, first) for example in parent.genome["examples"])
        offered = {self.written(example): (example, self.scores(parent)) for example, parent in owned}
        texts = shuffled(list(offered), rng)
        turns = requests.cross_examples([Parent(text, offered[text][1]) for text in texts], self.most_examples)
        picks = replies.numbers_in(await self._reply(turns, 0, rng), len(texts))[: self.most_examples]
        return Instruction(first.genome["definition"], tuple(offered[texts[place]][0] for place in picks))

    async def invent(self, task: str, rng: Generator) -> Instruction:
        """A new instruction that descends from no member of the population."""
        turns = requests.invent_definition(task, self.written(row := pick(self.pool, rng)))
        return Instruction(await self.definition(turns, [task], rng, [row]), self.draw_examples(rng))

    def draw_examples(self, rng: Generator) -> tuple[Row, ...]:
        count = min(int(rng.integers(self.most_examples + 1)), len(self.pool))
        return tuple(self.pool[row] for row in rng.choice(len(self.pool), count, replace=False))

    def scores(self, candidate: Candidate) -> str:
        """The objective guidance of section 2.3, with the first metric in place of the reciprocal of their sum."""
        if not self.guidance:
            return ""
        values = candidate.score.values
        forms = {"accuracy": "accuracy {:.0%}", "rouge1": "ROUGE {:.0%}"}
        forms |= {"length": "{:.0f} characters", "perplexity": "perplexity {:.1f}"}
        return ", ".join(form.format(values[name]) for name, form in forms.items() if name in values)

    async def definition(
        self, turns: tuple[str, ...], parents: Sequence[str], rng: Generator, rows: Sequence[Row] = (), grow: int = 0
    ) -> str:
        """The checked reply to a request that shows `rows`. It may be `grow` characters longer than usual."""
        reply = await self._reply(turns, max(map(len, parents)) + grow, rng)
        text = replies.definition_in(reply, parents, self.data)
        own = [name.casefold() for name in (*self.data.inputs, *self.data.labels, *self.data.set_labels)]
        topic = " ".join([turns[-1].casefold(), self.data.target.casefold(), *own])
        strays = any(word in text.casefold() and word not in topic for word in requests.WORKED_ONLY)
        if strays and not any(holds_words(text, name) for name in own):
            raise Rejected("off topic")
        if replies.copies_a_row(text, parents, rows, self.data):
            raise Rejected("copies a row")
        if any(text.split() == parent.split() for parent in parents):
            raise Rejected("duplicate")
        return text

    async def _reply(self, turns: tuple[str, ...], characters: int, rng: Generator) -> Reply:
        """Ask the operator, with room for a reply of about twice the parent's `characters`."""
        return await self.ask(Request(turns, 16 + characters // 2, self.temperature, int(rng.integers(2**31))))

    def written(self, row: Row) -> str:
        return solved(row, self.data)

    def _alike_pairs(self) -> list[tuple[str, str]]:
        """Two pairs of train rows, each pair of one label where there are labels."""

        def kind(row: Row) -> str:
            return row[self.data.target] if self.data.labels else ""

        groups = [list(rows) for _, rows in groupby(sorted(self.pool, key=kind), key=kind)]
        middles = [rows[len(rows) // 2 :][:2] for rows in groups]
        return [(self.written(rows[1]), self.written(rows[0])) for rows in middles if len(rows) == 2][:2]
