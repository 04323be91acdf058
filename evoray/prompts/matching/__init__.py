"""Matching a model's reply with a row's true answer, in time that is linear in the length of the reply."""

import re
from dataclasses import dataclass, field

from evoray.data.cells import folded, members_in, structure_in, without_thoughts
from evoray.data.dataset import Dataset, Row
from evoray.data.metrics import set_metrics
from evoray.prompts.matching.fields import JsonAnswer
from evoray.prompts.matching.labels import bare, match_label
from evoray.prompts.matching.numbers import number_in
from evoray.prompts.matching.structures import set_in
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
    """The further metrics of an answer that is a set or JSON."""
    fields: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The true and the answered label of each field of a JSON object that has labels."""
    feedback: str = ""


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
            return self._json(answer, structure_in(accepted[0]), cut_off)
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
        return Match(said == true, said is not None, metrics=set_metrics(said, true))

    def _json(self, answer: str, truth: object, cut_off: bool) -> Match:
        found = JsonAnswer(answer, json_in(answer, type(truth), cut_off), truth, self.data)
        try:
            return Match(found.is_right, found.said is not None, "", found.metrics(), found.labels(), found.feedback())
        except RecursionError:
            return self._json("", truth, cut_off)

    def _text(self, answer: str, accepted: list[str], row: Row, cut_off: bool) -> Match:
        """Match free text. A reply that buries the true answer among other words counts as giving no answer."""
        if not set(map(plain, accepted)).isdisjoint(map(plain, phrasings(answer, cut_off))):
            return Match(right=True)
        if options := self.data.options_of(row):
            name = match_label(answer, list(options), options, cut_off)
            return Match(folded(accepted[0]) in (folded(name), folded(options[name]))) if name else Match(found=False)
        return Match(found=not cut_off and not any(holds_words(answer, each) for each in accepted))
