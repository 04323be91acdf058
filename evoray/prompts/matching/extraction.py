"""The answer that a reply gives, found without the true one. An export carries this module and its imports."""

import json
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Any

from evoray.data.cells import cell, structure_in, without_thoughts
from evoray.data.dataset import Dataset, Row
from evoray.prompts.matching.labels import bare, match_label
from evoray.prompts.matching.numbers import number_in
from evoray.prompts.matching.queries import query_in_reply
from evoray.prompts.matching.structures import set_in
from evoray.prompts.matching.texts import before_next_question, json_in, phrasings

OPTION = re.compile(r"(?m)(?:^|(?<=\s))\(?([A-Z])[).:] +(.{1,500}?)(?= {1,9}\(?[A-Z][).:] |$)")
"""An option that a question lists as `(A) ...` or `A. ...`."""
LAYOUT = ("inputs", "target", "labels", "set_labels", "options", "first_option", "named_options", "titles")
"""The fields of a data set that decide how a reply is read."""


def rules_of(kind: str, data: Dataset) -> dict[str, Any]:
    """What `answer_of` needs, as JSON. The `kind` is a `match`, or `text` where the whole reply is scored."""
    answers = [row[data.target] for row in data.splits["train"]]
    rules: dict[str, Any] = {"kind": kind, "data": {name: getattr(data, name) for name in LAYOUT}}
    rules |= {"decimal_comma": data.decimal_comma, "is_list": all(each.startswith("[") for each in answers)}
    return json.loads(json.dumps(rules))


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
            written = None if number is None else f"{Decimal(number.numerator) / number.denominator:f}"
            return written and (written.replace(".", ",") if rules["decimal_comma"] else written)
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
            # The last phrasing is the narrowest: what the reply marks, or sets in a fence or in bold.
            return [text, *phrasings(text, cut_off)][-1].strip(" *\n")
    return None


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
