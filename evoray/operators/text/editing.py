"""The operators that need no model: examples from the train split, cuts, exchanges, and the layout of the prompt."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from numpy.random import Generator

from evoray.data.dataset import Dataset, Row
from evoray.prompts.genome import evolving, texts_of, with_text
from evoray.prompts.instruction import placeholders, slots_in
from evoray.prompts.passages import LABEL_LIST, SENTENCE, has_structure, passages
from evoray.prompts.structure import Stretch, free_stretches, keeps_fixed, row_first
from evoray.prompts.task import LEADS, MANY_LABELS, label_list
from evoray.search.candidates import Genome
from evoray.search.operators import Rejected, pick, shuffled

GENES = ("examples", "task_model", "words")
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
        name, sentence = pick(self.sentences(genome), rng)
        return self.checked(genome, name, sentence.removed())

    def checked(self, genome: Genome, name: str, text: str) -> Genome:
        """The genome with a new text, which has to keep all that is fixed. A chat's row stays where it is."""
        old, data = texts_of(genome)[name], self.data
        if (text != old and name not in evolving(genome)) or not keeps_fixed(old, text, self.protected, data):
            raise Rejected("changes a fixed part")
        slots, known = slots_in(text, data), slots_in(old, data)
        if known - slots:
            raise Rejected("lost placeholder")
        if slots.difference(known, data.inputs if "definition" in genome else ()):
            raise Rejected("unknown placeholder")
        return with_text(genome, name, text)

    def list_labels(self, genome: Genome, rng: Generator) -> Genome:
        """Put the definition's list of the labels in a new order or leave it out. One that has none gets one."""
        text, labels = genome["definition"], shuffled(self.data.labels, rng)
        bare = LABEL_LIST.sub("", text)
        if bare != text or not (listed := _list_of(labels, text)):
            is_listed = bare == text or rng.random() < 0.7
            with_list = bare + label_list(labels, pick(LEADS, rng))
            return self._redefined(genome, with_list if is_listed else bare)
        before, after = text[: listed.start()], text[listed.end() :]
        if before.endswith(" as ") and rng.random() < 0.5:
            return self._redefined(genome, before.removesuffix(" as ") + after)
        return self._redefined(genome, f"{before}{', '.join(labels[:-1])}{listed['last']}{labels[-1]}{after}")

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
    """The children that have one thing of the second genome in the first: a text, or one of its `GENES`."""
    ours = texts_of(first)
    mixed = [with_text(first, name, text) for name, text in texts_of(second).items() if text != ours[name]]
    return mixed + [
        {**first, gene: second[gene]} for gene in GENES if gene in second and first.get(gene) != second[gene]
    ]


def _list_of(labels: Sequence[str], text: str) -> re.Match[str] | None:
    """The place where a sentence lists all labels, as in "a, b or c". The group `last` is its last separator."""
    if not 1 < len(labels) <= MANY_LABELS:
        return None
    label = f"(?:{'|'.join(map(re.escape, labels))})"
    return re.search(rf"(?<!\w){', '.join([label] * (len(labels) - 1))}(?P<last>,? (?:or|and) |, ){label}(?!\w)", text)
