"""The operators that need no model: examples from the train split, cuts, exchanges, and the layout of the prompt."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator

from evoray.data.dataset import Dataset, Row
from evoray.methods.prompt.passages import LABEL_LIST, SENTENCE, has_structure, passages
from evoray.methods.prompt.structure import Stretch, free_stretches, keeps_fixed, row_first
from evoray.prompts.genome import evolving, texts_of, with_text
from evoray.prompts.instruction import placeholders, slots_in
from evoray.prompts.operators import pick, shuffled
from evoray.prompts.task import LEADS, label_list
from evoray.search.interfaces import Genome, Rejected

GENES = ("examples", "task_model")
"""What a genome has beside its texts."""


@dataclass(frozen=True)
class Editor:
    data: Dataset
    pool: Sequence[Row]
    """The train rows that may become examples."""
    most: int
    protected: Sequence[str]

    def add_examples(self, genome: Genome, rng: Generator) -> Genome:
        """Add one example, two, or one for each label. Labels that the prompt shows least come first."""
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

    def stretches(self, genome: Genome) -> list[tuple[str, Stretch]]:
        """The prose that may change, with the name of the text that has it."""
        texts = evolving(genome).items()
        return [(name, each) for name, text in texts for each in free_stretches(text, self.protected, self.data)]

    def sentences(self, genome: Genome) -> list[tuple[str, Stretch]]:
        """The sentences that may be cut: those that are not protected, not a label's meaning, and not all the prose."""
        found = []
        for name, stretch in self.stretches(genome):
            prose = passages(texts_of(genome)[name])
            meanings = {each.start for each in prose if each.closing or self.data.is_label(each.term)}
            for sentence in SENTENCE.finditer(stretch.text):
                before, after = stretch.before + stretch.text[: sentence.start()], stretch.text[sentence.end() :]
                is_all = len(prose) == 1 and len(sentence[0]) == prose[0].end - prose[0].start
                if not (is_all or len(before) in meanings or slots_in(sentence[0], self.data)):
                    found.append((name, Stretch(before, sentence[0], after + stretch.after)))
        return found

    def cut(self, genome: Genome, rng: Generator) -> Genome:
        """Leave out a sentence or, of a plain instruction that has only one, a stretch of words."""
        if sentences := self.sentences(genome):
            name, sentence = pick(sentences, rng)
            return self.checked(genome, name, sentence.removed())
        name, stretch = pick(self.stretches(genome), rng)
        words = stretch.text.split()
        count = int(rng.integers(len(words) // 4, len(words) // 2 + 1))
        start = rng.integers(len(words) - count + 1)
        return self.checked(genome, name, stretch.replaced(" ".join([*words[:start], *words[start + count :]])))

    def can_cut(self, genome: Genome) -> bool:
        is_plain = not any(map(has_structure, evolving(genome).values()))
        return bool(self.sentences(genome) or (is_plain and self.stretches(genome)))

    def checked(self, genome: Genome, name: str, text: str) -> Genome:
        """The genome with a new text, which has to keep all that is fixed. A chat's row stays where it is."""
        old, data = texts_of(genome)[name], self.data
        if not keeps_fixed(old, text, self.protected, data):
            raise Rejected("changes a fixed part")
        slots, known = slots_in(text, data), slots_in(old, data)
        if known - slots:
            raise Rejected("lost placeholder")
        if slots.difference(known, data.inputs if "definition" in genome else ()):
            raise Rejected("unknown placeholder")
        return with_text(genome, name, text)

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
        """The row may move in a plain instruction, unless the user has placed it with a placeholder."""
        text = genome["definition"].removeprefix(row_first(self.data))
        return not (placeholders(text, self.data.inputs) or has_structure(text))

    def _redefined(self, genome: Genome, definition: str) -> Genome:
        if not all(text in definition for text in self.protected if text in genome["definition"]):
            raise Rejected("changes a frozen part")
        return {**genome, "definition": definition}

    def _fresh(self, examples: Sequence[Row], rng: Generator) -> Row:
        shown = Counter(map(self.data.stratum, examples))
        drawn = [self.pool[place] for place in rng.integers(len(self.pool), size=64)]
        if not (unused := [row for row in drawn if row not in examples]):
            raise Rejected("no train row is left")
        return dict(min(unused, key=lambda row: shown[self.data.stratum(row)]))


def differences(first: Genome, second: Genome) -> list[Genome]:
    """The children that have one thing of the second genome in the first: a text, the examples or the model."""
    ours = texts_of(first)
    mixed = [with_text(first, name, text) for name, text in texts_of(second).items() if text != ours[name]]
    return mixed + [{**first, gene: second[gene]} for gene in GENES if first.get(gene) != second.get(gene)]
