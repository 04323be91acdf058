"""Matching a model's reply with a row's true answer, in time that is linear in the length of the reply."""

from dataclasses import dataclass, field
from functools import partial

from evoray.data.cells import folded, members_in, structure_in, without_thoughts
from evoray.data.chats import is_calls
from evoray.data.dataset import Dataset, Row
from evoray.matching import maths, queries
from evoray.matching.extraction import label_in, question_in
from evoray.matching.fields import JsonAnswer, value_in
from evoray.matching.labels import bare, match_label
from evoray.matching.latex import last_box
from evoray.matching.structures import set_in
from evoray.matching.texts import before_next_question, holds_words, phrasings, plain
from evoray.search.metrics import closeness, set_metrics


@dataclass(frozen=True)
class Match:
    right: bool = False
    found: bool = True
    """Whether the reply has an answer of the expected kind at all."""
    label: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    """The extra metrics of an answer that is a set, JSON or a rating."""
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
        headings = [self.data.title(column) for column in self.data.inputs]
        cut = partial(before_next_question, question=question_in(row, self.data), headings=headings)
        truth = row[self.data.target]
        # If the task is to write questions, the true answer contains them too.
        if (first := cut(answer)) != answer and cut(truth) == truth and (match := self._match(first, row, False)).found:
            return match
        return self._match(answer, row, cut_off)

    def has_answer(self, row: Row, text: str) -> bool:
        """Whether a reply that was cut off has given its answer already."""
        return self(without_thoughts(text), row, cut_off=True).found

    def _match(self, answer: str, row: Row, cut_off: bool) -> Match:
        accepted = self.data.accepted(row)
        if self.kind == "label":
            label = label_in(answer, row, self.data, cut_off)
            return Match(label == accepted[0], label is not None, label or "")
        if self.kind in ("number", "math"):
            matches = (self._math(answer, truth, row, cut_off) for truth in accepted)
            return max(matches, key=lambda match: (match.right, match.found))
        if self.kind == "sql":
            return self._query(answer, accepted, row, cut_off)
        if self.kind == "set":
            return self._set(answer, accepted[0], cut_off)
        if self.kind == "json":
            return self._json(answer, structure_in(accepted[0]), cut_off)
        if is_calls(truth := structure_in(accepted[0])):
            return Match(self._json(answer, truth, cut_off).right, found=not cut_off)
        return self._text(answer, accepted, row, cut_off)

    def _math(self, answer: str, truth: str, row: Row, cut_off: bool) -> Match:
        """Match according to the kind of the row's true answer: a number, a formula, or text."""
        question = question_in(row, self.data)
        if true := maths.quantity_of(truth, self.data.decimal_comma):
            said = maths.number_said(answer, true, question, cut_off, self.data.decimal_comma)
            said = true.value if answer == truth and not cut_off else said
            right = said is not None and maths.is_equal(said, true.value) and not maths.has_another_unit(answer, true)
            found = said is not None or (self.kind == "math" and last_box(answer) is not None)
            return Match(right, found, metrics=closeness(said, true.value, self.data.scale))
        if maths.is_formula(truth) and maths.gives_formula(answer, truth, question, cut_off):
            return Match(right=True)
        match = self._text(answer, [maths.final_answer(truth)], row, cut_off)
        found = match.found or last_box(answer) is not None
        return Match(match.right, found, metrics=closeness(None, 0, self.data.scale))

    def _query(self, answer: str, accepted: list[str], row: Row, cut_off: bool) -> Match:
        said = queries.query_in_reply(answer, cut_off)
        if said and any(queries.are_same(said, truth) or said.split() == truth.split() for truth in accepted):
            return Match(right=True)
        if any(map(queries.STATEMENT.match, accepted)):
            return Match(found=said is not None)
        return self._text(answer, accepted, row, cut_off)

    def _set(self, answer: str, truth: str, cut_off: bool) -> Match:
        true = set(map(bare, members_in(truth)))
        said = set_in(answer, self.data.set_labels, cut_off, true)
        return Match(said == true, said is not None, metrics=set_metrics(said, true))

    def _json(self, answer: str, truth: object, cut_off: bool) -> Match:
        found = JsonAnswer(answer, value_in(answer, truth, cut_off), truth, self.data)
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
