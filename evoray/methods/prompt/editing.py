"""The operators that need no model: examples from the train split, cuts, and the layout of the prompt."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator

from evoray.data.dataset import Dataset, Row
from evoray.methods.prompt.parts import LABEL_LIST, free_parts, row_first
from evoray.prompts.instruction import placeholders, slots_in
from evoray.prompts.operators import pick, shuffled
from evoray.prompts.task import LEADS, label_list
from evoray.search.interfaces import Genome, Rejected


@dataclass(frozen=True)
class Editor:
    data: Dataset
    pool: Sequence[Row]
    """The train rows that may become examples."""
    most: int
    frozen: Sequence[str]

    def add_examples(self, genome: Genome, rng: Generator) -> Genome:
        """One, two, or one for each label. Those of the labels that are shown least come first."""
        examples = list(genome["examples"])
        for _ in range(min(pick([1, 2, len(self.data.labels) or 3], rng), self.most - len(examples))):
            examples.insert(rng.integers(len(examples) + 1), self._fresh(examples, rng))
        return {**genome, "examples": examples}

    def swap_example(self, genome: Genome, rng: Generator) -> Genome:
        examples = list(genome["examples"])
        examples.pop(place := rng.integers(len(examples)))
        examples.insert(place, self._fresh(examples, rng))
        return {**genome, "examples": examples}

    def drop_examples(self, genome: Genome, rng: Generator) -> Genome:
        examples = genome["examples"]
        kept = sorted(rng.permutation(len(examples))[: rng.integers(len(examples))])
        return {**genome, "examples": [examples[place] for place in kept]}

    def with_example(self, genome: Genome, row: Row) -> Genome:
        """Add the row as an example. Where there is no room for more, the first example gives way."""
        if row in genome["examples"]:
            raise Rejected("duplicate")
        return {**genome, "examples": [*genome["examples"], dict(row)][-self.most :]}

    def cut(self, genome: Genome, rng: Generator) -> Genome:
        """Leave out a sentence or, where there is only one, a stretch of words."""
        part = pick(free_parts(genome["definition"], self.frozen, self.data), rng)
        pieces, count = re.findall(r"(?s)\S.*?(?:[.!?]\s+|\n\s*|\Z)", part.text), 1
        if len(pieces) == 1:
            pieces = re.findall(r"\S+\s*", part.text)
            count = int(rng.integers(len(pieces) // 4, len(pieces) // 2 + 1))
        start = rng.integers(len(pieces) - count + 1)
        text = "".join([*pieces[:start], *pieces[start + count :]]).strip()
        if slots_in(text, self.data) != slots_in(part.text, self.data):
            raise Rejected("lost placeholder")
        return {**genome, "definition": part.replaced(text)}

    def list_labels(self, genome: Genome, rng: Generator) -> Genome:
        """End the definition with the labels in a new order, or remove that list."""
        bare = LABEL_LIST.sub("", genome["definition"])
        labels = shuffled(self.data.labels, rng)
        listed = bare == genome["definition"] or rng.random() < 0.7
        return self._redefined(genome, bare + label_list(labels, pick(LEADS, rng)) * listed)

    def move_row(self, genome: Genome, rng: Generator) -> Genome:
        """Put the row before the definition, or after it again."""
        definition, opening = genome["definition"], row_first(self.data)
        moved = definition.removeprefix(opening) if definition.startswith(opening) else opening + definition
        return self._redefined(genome, moved)

    def can_move_row(self, genome: Genome) -> bool:
        """The row may move unless the user has placed it with a placeholder."""
        return not placeholders(genome["definition"].removeprefix(row_first(self.data)), self.data.inputs)

    def _redefined(self, genome: Genome, definition: str) -> Genome:
        if not all(text in definition for text in self.frozen):
            raise Rejected("changes a frozen part")
        return {**genome, "definition": definition}

    def _fresh(self, examples: Sequence[Row], rng: Generator) -> Row:
        target = self.data.target
        shown = Counter(example[target] for example in examples)
        drawn = [self.pool[place] for place in rng.integers(len(self.pool), size=64)]
        if not (unused := [row for row in drawn if row not in examples]):
            raise Rejected("no train row is left")
        return dict(min(unused, key=lambda row: shown[row[target]]))
