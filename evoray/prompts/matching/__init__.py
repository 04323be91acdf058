"""Matching a model's reply with a row's true answer, in time that is linear in the length of the reply."""

import re
from dataclasses import dataclass, field

from evoray.data.cells import folded, members_in, structure_in, without_thoughts
from evoray.data.dataset import Dataset, Row
from evoray.prompts.matching.labels import bare, match_label
from evoray.prompts.matching.numbers import number_in
from evoray.prompts.matching.structures import are_equal, set_in
from evoray.prompts.matching.texts import holds_words, json_in, phrasings, plain

OPTION = re.compile(r"(?m)(?:^|(?<=\s))\(?([A-Z])[).:] +(.{1,500}?)(?= {1,9}\(?[A-Z][).:] |$)")
"""An option that a question lists as `(A) ...` or `A. ...`."""


@dataclass(frozen=True)
class Match:
    right: bool = False
    found: bool = True
    """Whether the reply has an answer of the expected kind at all."""
    label: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    """The precision, recall and F1 of an answer that is a set."""


@dataclass(frozen=True)
class Matcher:
    kind: str
    """The spec's `match`."""
    data: Dataset

    def __call__(self, answer: str, row: Row, cut_off: bool = False) -> Match:
        """Match a reply. If it was cut off, only an answer that it had committed to counts."""
        accepted = self.data.accepted(row)
        if self.kind == "label":
            options = self._options(row)
            label = match_label(answer, list(dict.fromkeys([*self.data.labels, *options])), options, cut_off)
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
        return self._text(answer, accepted, row, cut_off)

    def has_answer(self, row: Row, text: str) -> bool:
        """Whether a reply that was cut off has given its answer already."""
        return self(without_thoughts(text), row, cut_off=True).found

    def _options(self, row: Row) -> dict[str, str]:
        """Each option's other name in this row: its text where the labels are letters or numbers, else its letter."""
        labels, listed = {bare(label): label for label in self.data.labels}, self.data.options_of(row)
        if not self.data.first_option.isdigit() and not all(re.fullmatch("[a-z]", name) for name in labels):
            return {labels.get(bare(text), text): letter for letter, text in listed.items() if text}
        texts = listed or dict(OPTION.findall("\n".join(f"{each}: {row[each]}" for each in self.data.inputs)))
        return {labels[bare(name)]: text for name, text in texts.items() if bare(name) in labels}

    def _set(self, answer: str, truth: str, cut_off: bool) -> Match:
        true = set(map(bare, members_in(truth)))
        said = set_in(answer, self.data.set_labels, cut_off, true)
        shared, count = len(true.intersection(said or ())), len(said or ())
        shares = {"f1": (2 * shared, count + len(true)), "precision": (shared, count), "recall": (shared, len(true))}
        metrics = {name: 1.0 if said == true else part / (whole or 1) for name, (part, whole) in shares.items()}
        return Match(said == true, said is not None, metrics=metrics)

    def _text(self, answer: str, accepted: list[str], row: Row, cut_off: bool) -> Match:
        """Match free text. A reply that buries the true answer among other words counts as giving no answer."""
        if not set(map(plain, accepted)).isdisjoint(map(plain, phrasings(answer, cut_off))):
            return Match(right=True)
        if options := self.data.options_of(row):
            name = match_label(answer, list(options), options, cut_off)
            return Match(folded(accepted[0]) in (folded(name), folded(options[name]))) if name else Match(found=False)
        return Match(found=not cut_off and not any(holds_words(answer, each) for each in accepted))
