"""Extracting the answer from a reply, without the true answer. An export includes this module and its imports."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

from evoray.data.cells import cell, structure_in, without_thoughts
from evoray.data.dataset import Dataset, Row
from evoray.matching.labels import bare, match_label
from evoray.matching.numbers import number_in
from evoray.matching.queries import query_in_reply
from evoray.matching.structures import set_in
from evoray.matching.texts import (
    BOLD,
    EXPLANATION,
    FENCED,
    MARKS,
    before_next_question,
    json_in,
    marked,
    unwrapped,
)

OPTION = re.compile(r"(?m)(?:^|(?<=\s))\(?([A-Z])[).:] +(.{1,500}?)(?= {1,9}\(?[A-Z][).:] |$)")
"""An option that a question lists as `(A) ...` or `A. ...`."""
LAYOUT = ("inputs", "target", "labels", "set_labels", "options", "first_option", "named_options", "titles")
"""The fields of a data set that decide how a reply is read."""


def rules_of(kind: str, data: Dataset) -> dict[str, Any]:
    """What `answer_of` needs, as JSON. The `kind` is a `match`, or `text` where the whole reply is scored."""
    answers = [row[data.target] for row in data.splits["train"]]
    rules: dict[str, Any] = {"kind": kind, "data": {name: getattr(data, name) for name in LAYOUT}}
    rules |= {"decimal_comma": data.decimal_comma, "is_list": all(each.startswith("[") for each in answers)}
    sentences = sum(each.endswith(".") or bool(EXPLANATION.search(each)) for each in answers)
    return json.loads(json.dumps(rules | {"has_sentences": sentences > len(answers) / 10}))


def answer_of(reply: str, row: Mapping[str, object], rules: Mapping[str, Any], cut_off: bool = False) -> str:
    """The label, the number, the JSON or the query that a reply gives, or else its text without any thoughts."""
    text, data = without_thoughts(reply), Dataset(splits={}, **rules["data"])
    cells = {column: cell(row.get(column)) for column in data.inputs}
    first = before_next_question(text, question_in(cells, data), list(map(data.title, data.inputs)))
    found = _extracted(first, cells, data, rules, False) if first != text else None
    return found or _extracted(text, cells, data, rules, cut_off) or text


def label_in(answer: str, row: Row, data: Dataset, cut_off: bool) -> str | None:
    options = _options(row, data)
    return match_label(answer, list(dict.fromkeys([*data.labels, *options])), options, cut_off)


def question_in(row: Row, data: Dataset) -> str:
    return "\n".join(row[column] for column in data.inputs)


def _extracted(text: str, row: Row, data: Dataset, rules: Mapping[str, Any], cut_off: bool) -> str | None:
    match rules["kind"]:
        case "label":
            return label_in(text, row, data, cut_off)
        case "number":
            number = number_in(text, cut_off, question=question_in(row, data), decimal_comma=rules["decimal_comma"])
            return None if number is None else _written(number, rules["decimal_comma"])
        case "set" | "json" if (
            structure_in(text) is not None and isinstance(structure_in(text), list) == rules["is_list"]
        ):
            return text
        case "set":
            members, labels = set_in(text, data.set_labels, cut_off), _by_bare_name(tuple(data.set_labels))
            return (
                None if members is None else json.dumps(sorted(labels.get(m, m) for m in members), ensure_ascii=False)
            )
        case "json":
            value = json_in(text, list if rules["is_list"] else dict, cut_off)
            return None if value is None else json.dumps(value, ensure_ascii=False)
        case "sql":
            return query_in_reply(text, cut_off)
        case "exact" | "math":
            return _passage(text, cut_off, rules["has_sentences"])
    return None


def _written(number: Fraction, decimal_comma: bool) -> str:
    """Format a number without rounding: as a decimal if that terminates, and otherwise as a fraction."""
    if number.denominator == 1 or (decimal := Decimal(number.numerator) / number.denominator) != number:
        return str(number)
    return f"{decimal:f}".replace(".", "," if decimal_comma else ".")


def _passage(reply: str, cut_off: bool, has_sentences: bool) -> str:
    """The answer that a reply marks, fences or puts in bold. Unless answers are sentences, any explanation is cut."""
    text, cut_off = unwrapped(reply, cut_off)
    passages = marked(text, cut_off, MARKS[:2])
    passage = [*passages, text][0].strip()
    if len(fenced := FENCED.findall(passage)) == 1:
        return fenced[0].strip()
    if not has_sentences:
        starts = (each.start() for each in EXPLANATION.finditer(passage))
        passage = passage[: next((at for at in starts if len(passage[at:].split()) > 3), None)].removesuffix(".")
    if len(bold := re.findall(rf"(?<!\w){BOLD.pattern}(?!\w)", passage)) == 1:
        return bold[0]
    # `marked` has already removed the opening asterisks of a bold passage.
    return passage.removesuffix("**") if passages else passage


def _options(row: Row, data: Dataset) -> dict[str, str]:
    """Each option's other name in this row: its text where the labels are letters or numbers, else its letter."""
    labels, listed = _by_bare_name(tuple(data.labels)), data.options_of(row)
    if not data.first_option.isdigit() and not all(re.fullmatch("[a-z]", name) for name in labels):
        return {labels.get(bare(text), text): letter for letter, text in listed.items() if text}
    texts = listed or dict(OPTION.findall("\n".join(f"{each}: {row[each]}" for each in data.inputs)))
    return {labels[bare(name)]: text for name, text in texts.items() if bare(name) in labels}


@lru_cache(maxsize=16)
def _by_bare_name(labels: tuple[str, ...]) -> dict[str, str]:
    return {bare(label): label for label in labels}
