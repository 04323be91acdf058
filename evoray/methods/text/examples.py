"""The examples of a `text` run by their role. Each is a row with one column, which holds it as JSON."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from evoray.data.dataset import SPLITS, Dataset, Row, Sets
from evoray.data.sources import Records
from evoray.errors import InputError
from evoray.methods.text.spec import AnyTextSpec
from evoray.report.progress import Progress
from evoray.search.candidates import digest
from evoray.spec.common import ONLY_SET

COLUMN = "example"
FEWEST_TO_SPLIT = 80
"""Fewer examples leave too few to confirm a gain on, so all of them are the problem, like a suite of tests."""
SHARES = {"train": 0.3, "validation": 0.5, "test": 0.2}
FEWEST_TO_CONFIRM = 20


@dataclass(frozen=True)
class Examples:
    """Each example as JSON. A problem without examples has one, which is empty."""

    train: Sequence[str] = ("",)
    """The operator sees these, with their feedback."""
    validation: Sequence[str] = ("",)
    confirmation: Sequence[str] = ()
    test: Sequence[str] = ()

    @classmethod
    def of(cls, sets: Sets) -> "Examples":
        splits = sets[ONLY_SET].splits if sets else {}
        return cls(**{name: [row[COLUMN] for row in rows] for name, rows in splits.items()})


def read_examples(spec: AnyTextSpec, progress: Progress) -> Sets:
    if spec.examples is None and not spec.data:
        return {}
    given: Any = spec.examples
    if spec.data:
        given = (records := Records(spec.data, spec.seed)).tables
        for note in records.notes:
            progress.say(f"Note: {note}.")
    splits = _rows(given if isinstance(given, Mapping) else {"train": given})
    data = Dataset([COLUMN], "", [], {}, has_answers=False)

    def groups(rows: Sequence[Row]) -> list[list[Row]]:
        """Examples that count as the same stay together, and the groups are in random order."""
        same: dict[str, list[Row]] = {}
        for row in rows:
            same.setdefault(digest(spec.seed, data.question(row)), []).append(row)
        return [same[key] for key in sorted(same)]

    def without(rows: Sequence[Row], others: Sequence[Row]) -> list[Row]:
        known = set(map(data.question, others))
        return [row for row in rows if data.question(row) not in known]

    if splits.keys() == {"train"} and len(rest := groups(splits["train"])) >= FEWEST_TO_SPLIT:
        sizes = {name: round(share * len(rest)) for name, share in SHARES.items()} | {"test": len(rest)}
        for name, size in sizes.items():
            splits[name], rest = list(chain(*rest[:size])), rest[size:]
    for name, most in spec.data.limit if spec.data else ():
        if most and name in splits:
            splits[name] = list(chain(*groups(splits[name])))[:most]
    train, validation = splits["train"], splits.get("validation", splits["train"])
    unseen = groups(without(validation, train))
    confirmation = list(chain(*unseen[::2])) if len(unseen) >= 2 * FEWEST_TO_CONFIRM else []
    roles = {"train": train, "validation": without(validation, confirmation), "confirmation": confirmation}
    roles["test"] = without(splits.get("test", []), [*train, *validation])
    if dropped := len(splits.get("test", [])) - len(roles["test"]):
        progress.say(f"Note: {dropped:,} test examples are left out, since the search has them too.")
    return {ONLY_SET: Dataset([COLUMN], "", [], roles, rows_read=sum(map(len, splits.values())), has_answers=False)}


def _rows(given: Mapping[str, Any]) -> dict[str, list[Row]]:
    if given.keys() - set(SPLITS) or any(isinstance(each, str | Mapping) for each in given.values()):
        raise InputError("examples: expected a list, or lists under the keys train, validation and test.")
    try:
        splits: dict[str, list[Row]] = {
            name: [{COLUMN: json.dumps(each, ensure_ascii=False, default=_plain)} for each in examples]
            for name, examples in given.items()
        }
    except (TypeError, ValueError) as error:
        raise InputError(
            f"examples: a run saves its examples as JSON, and {error}. Pass dicts, or indices into your own list."
        ) from error
    if not splits.get("train"):
        raise InputError("examples: there are none to train on. For a problem without examples, leave them out.")
    return {name: rows for name, rows in splits.items() if rows}


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist") or hasattr(value, "isoformat"):
        return value.tolist() if hasattr(value, "tolist") else value.isoformat()
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")
