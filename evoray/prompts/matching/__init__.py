"""Reading the answer in a model's reply, as models phrase it. Each way takes time in proportion to the reply."""

import re
from dataclasses import dataclass, field

from evoray.data.cells import folded, members_in, structure_in
from evoray.data.dataset import Dataset, Row
from evoray.prompts.matching.labels import bare, match_label, options_in
from evoray.prompts.matching.numbers import number_in
from evoray.prompts.matching.structures import are_equal, json_in, set_in
from evoray.prompts.matching.texts import holds_words, phrasings, plain, without_thoughts


@dataclass(frozen=True)
class Match:
    right: bool = False
    found: bool = True
    """Whether the reply has an answer of the expected kind at all."""
    label: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    """For a set, its precision, recall and F1."""


@dataclass(frozen=True)
class Matcher:
    kind: str
    """The spec's `match`."""
    data: Dataset

    def __call__(self, answer: str, row: Row, cut_off: bool = False) -> Match:
        """Of an answer that was cut off, only what the rest could not have taken back is read."""
        accepted = self.data.accepted(row)
        if self.kind == "label":
            label = match_label(answer, self.data.labels, self._options(row), cut_off)
            return Match(label == accepted[0], label is not None, label or "")
        if self.kind == "number":
            number = number_in(answer, cut_off)
            return Match(number is not None and number in map(number_in, accepted), number is not None)
        if self.kind == "set":
            return self._set(answer, accepted[0], cut_off)
        if self.kind == "json":
            truth = structure_in(accepted[0])
            value = json_in(answer, type(truth), cut_off)
            return Match(value is not None and are_equal(value, truth), value is not None)
        return self._text(answer, row, cut_off)

    def has_answer(self, row: Row, text: str) -> bool:
        """Whether a reply that was cut off has given its answer already."""
        return self(without_thoughts(text), row, cut_off=True).found

    def _options(self, row: Row) -> dict[str, str]:
        """Each label's text in this row: from a list, or where the labels are letters, from the inputs' own lines."""
        labels = self.data.labels
        if not self.data.options and not all(re.fullmatch("[a-z]", bare(label)) for label in labels):
            return {}
        texts = self.data.options_of(row) or options_in("\n".join(f"{each}: {row[each]}" for each in self.data.inputs))
        by_name = {bare(name): text for name, text in texts.items()}
        return {label: by_name[bare(label)] for label in labels if bare(label) in by_name}

    def _set(self, answer: str, truth: str, cut_off: bool) -> Match:
        if (said := set_in(answer, self.data.set_labels, cut_off)) is None:
            return Match(found=False, metrics=dict.fromkeys(("f1", "precision", "recall"), 0.0))
        true = set(map(bare, members_in(truth)))
        shared, right = len(said & true), said == true
        metrics = {
            "f1": 2 * shared / (len(said) + len(true) or 1),
            "precision": shared / (len(said) or 1),
            "recall": shared / (len(true) or 1),
        }
        return Match(right, metrics=dict.fromkeys(metrics, 1.0) if right else metrics)

    def _text(self, answer: str, row: Row, cut_off: bool) -> Match:
        """A reply that has the true answer somewhere among other words has none that can be told apart."""
        accepted = self.data.accepted(row)
        if not set(map(plain, accepted)).isdisjoint(map(plain, phrasings(answer, cut_off))):
            return Match(right=True)
        if options := self.data.options_of(row):
            if not (name := match_label(answer, list(options), options, cut_off)):
                return Match(found=False)
            return Match(folded(accepted[0]) in (folded(name), folded(options[name])))
        return Match(found=not cut_off and not any(holds_words(answer, each) for each in accepted))
