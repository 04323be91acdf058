"""Comparing a JSON answer with the true one: as a whole, field by field, and for whether a program could parse it."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evoray.data.cells import cell, folded
from evoray.data.chats import is_calls
from evoray.data.dataset import Dataset
from evoray.data.fields import label_of
from evoray.formatting import listed
from evoray.matching.texts import json_in
from evoray.search.metrics import set_metrics

SHOWN_CHARACTERS = 200


def value_in(reply: str, truth: Any, cut_off: bool = False) -> Any:
    """The JSON value of a reply that is of the true one's kind. A tool call may stand alone, or in a list."""
    if not is_calls(truth):
        return json_in(reply, type(truth), cut_off)
    return _like(json_in(reply, dict | list, cut_off), truth)


@dataclass(frozen=True)
class JsonAnswer:
    reply: str
    said: Any
    """The JSON value that was found in the reply, or None."""
    truth: Any
    data: Dataset

    @property
    def is_right(self) -> bool:
        """Extra keys are allowed if the target is several columns, but a stored JSON object must match in full.

        A top-level list of plain values is compared in order, since `match=set` covers the other case.
        """
        if not self.data.fields:
            as_set = _is_set(self.truth) and all(isinstance(each, dict | list) for each in self.truth)
            return self._key(self.said, as_set) == self._key(self.truth, as_set)
        has_all = self.said is not None and (bool(self.data.joined) or self.said.keys() == self.truth.keys())
        return has_all and not self.wrong_fields

    @cached_property
    def wrong_fields(self) -> list[str]:
        def is_right(name: str) -> bool:
            said, true = self._pair(name)
            is_there = name in self.said or name not in self.truth or (bool(self.data.joined) and true in (None, []))
            if self.data.joined and _are_one_number(said, true):
                return True
            return is_there and self._field_key(name, said, true) == self._field_key(name, true, true)

        return [name for name in self.data.fields if self.said is None or not is_right(name)]

    @cached_property
    def flaw(self) -> str | None:
        """Why a program that parses the whole reply could not use it, or None if it could."""
        try:
            value = json.loads(self.reply, parse_constant=int)  # `int` refuses NaN, which is not JSON.
        except (ValueError, RecursionError):
            return (
                "The reply is no valid JSON."
                if self.said is None
                else "The reply has a fence or words around its JSON."
            )
        if is_calls(self.truth):
            value = _like(value, self.truth)
        if not isinstance(value, type(self.truth)):
            return f"The reply has to be a JSON {'list' if isinstance(self.truth, list) else 'object'}."
        if missing := [name for name in self.data.fields if name in self.truth and name not in value]:
            return f"The reply lacks the key {listed(missing)}."
        if single := [name for name in self.data.list_fields if not isinstance(value.get(name), list | None)]:
            return f"{single[0]!r} has to be a list."
        unknown = (name for name, (_, said) in self.labels().items() if not said and name in value)
        return next((f"{name!r} has to be one of {listed(self.data.fields[name])}." for name in unknown), None)

    def metrics(self) -> dict[str, float]:
        values = {"validity": float(not self.flaw)}
        if isinstance(self.truth, list):
            return values | self._overlap(self.said, self.truth)
        values |= {f"{name}_accuracy": float(name not in self.wrong_fields) for name in self.data.fields}
        values |= {f"{name}_f1": self._overlap(*self._pair(name))["f1"] for name in self.data.list_fields}
        return values | ({"fields": 1 - len(self.wrong_fields) / len(self.data.fields)} if self.data.fields else {})

    def labels(self) -> dict[str, tuple[str, str]]:
        """For each field of labels, the true one and the answered one, which is empty if it is none of them."""
        pairs = {}
        for name, labels in self.data.fields.items():
            known = {folded(label): label for label in labels}
            if known:
                said, true = (folded(label_of(each)) for each in self._pair(name))
                known.setdefault(true, label_of(self.truth.get(name)))  # New rows may bring a new label.
                pairs[name] = known[true], "" if self.said is None else known.get(said, "")
        return pairs

    def feedback(self) -> str:
        """What is wrong, with the name of each wrong field."""
        if self.said is None:
            return self.flaw or ""
        pairs = {f"The field {name!r}": self._pair(name) for name in self.wrong_fields}
        if isinstance(self.truth, list) and not self.is_right:
            pairs = {"The list": (self.said, self.truth)}
        return " ".join([*filter(None, [self.flaw]), *(self._fault(name, *pair) for name, pair in pairs.items())])

    def _fault(self, subject: str, said: Any, true: Any) -> str:
        if isinstance(said, list) and isinstance(true, list):
            ours, theirs = ({self._key(item): item for item in items} for items in (said, true))
            odd = {"lacks": [theirs[key] for key in theirs if key not in ours]}
            odd["wrongly has"] = [ours[key] for key in ours if key not in theirs]
            if faults := [f"{verb} {_shown(items)}" for verb, items in odd.items() if items]:
                return f"{subject} {' and '.join(faults)}."
        return f"{subject} is {_shown(said)}, and should be {_shown(true)}."

    def _pair(self, name: str) -> tuple[Any, Any]:
        return (self.said or {}).get(name), self.truth.get(name)

    def _overlap(self, said: Any, true: Any) -> dict[str, float]:
        ours, theirs = ({*map(self._key, each if isinstance(each, list) else ())} for each in (said, true))
        return set_metrics(None if self.said is None else ours, theirs)

    def _field_key(self, name: str, value: Any, true: Any) -> Hashable:
        if self.data.joined and value in (None, "", []):
            return None
        if self.data.fields[name] and isinstance(value, str):
            value = folded(value)
        return self._key(value, as_set=_is_set(true))

    def _key(self, value: Any, as_set: bool = False) -> Hashable:
        """A form in which equal values are equal: 1 is 1.0, and neither is `true`.

        A table's cells have no types, so there 5 is "5", and letter case does not count.
        """
        if isinstance(value, Mapping):
            return "object", frozenset((key, self._key(each, _is_set(each))) for key, each in value.items())
        if isinstance(value, list):
            return frozenset(map(self._key, value)) if as_set else ("list", *map(self._key, value))
        return folded(cell(value)) if self.data.joined else (isinstance(value, bool), value)


def _like(calls: Any, truth: Any) -> Any:
    """Tool calls as one object or as a list, to match the true answer, or None if they cannot be converted."""
    if isinstance(truth, list) and isinstance(calls, dict):
        return [calls]
    if isinstance(truth, dict) and isinstance(calls, list) and len(calls) == 1:
        calls = calls[0]
    return calls if isinstance(calls, type(truth)) else None


def _is_set(value: Any) -> bool:
    """Whether a list's order is irrelevant. It matters for numbers, as in a bounding box, and if items repeat."""
    if not isinstance(value, list) or len(set(map(repr, value))) < len(value):
        return False
    return not any(_is_number(each) or (isinstance(each, list) and all(map(_is_number, each))) for each in value)


def _are_one_number(first: Any, second: Any) -> bool:
    """Whether a number and a string have the same value, as 10.5 and "10.50" do."""
    try:
        return {type(first), type(second)} in ({int, str}, {float, str}) and float(first) == float(second)
    except (ValueError, OverflowError):
        return False


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _shown(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)[:SHOWN_CHARACTERS]
