"""The earlier replies that people have rated, which rows without answers may have."""

from collections.abc import Sequence

from evoray.data.cells import Table, folded
from evoray.data.columns import named_column, plain_number
from evoray.data.dataset import Rated
from evoray.errors import InputError
from evoray.formatting import listed
from evoray.spec.common import Data

MOST_RATED = 1000


def rating_columns(table: Table, spec: Data) -> list[str]:
    if bool(spec.reply) != bool(spec.rating):
        raise InputError("data.reply and data.rating name the columns of a reply and of its rating. Give both.")
    return [named_column(name, table, f"data.{key}") for key in ("reply", "rating") if (name := getattr(spec, key))]


def rated_in(table: Table, inputs: Sequence[str], spec: Data) -> Sequence[Rated]:
    if not (columns := rating_columns(table, spec)):
        return []
    reply, rating = columns
    numbers = {folded(word): number for word, number in spec.labels.items()}
    rows = [row for row in table if row.get(reply) and row.get(rating)]
    values = [plain_number(numbers.get(folded(row[rating]), row[rating])) for row in rows]
    if words := sorted({row[rating] for row, value in zip(rows, values, strict=True) if value is None}):
        remedy = "Give each a number, as in 'data.labels={good: 1, bad: 0}'."
        raise InputError(f"data.rating: {rating!r} has {listed(words)}. {remedy}")
    if len(set(values)) < 2:
        raise InputError(f"data.rating: expected replies with different ratings in {rating!r}.")
    rated = [({n: row.get(n, "") for n in inputs}, row[reply], v or 0) for row, v in zip(rows, values, strict=True)]
    return rated[:MOST_RATED]
