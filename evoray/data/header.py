"""Turns rows of cells into records by finding the header, which may have title lines above it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, takewhile, zip_longest
from statistics import median

from evoray.data.cells import folded
from evoray.data.columns import TARGET_NAMES
from evoray.formatting import counted, listed
from evoray.spec.common import Reading

Line = tuple[int, Sequence[str]]
"""A line's number in the file, and its cells."""
ROWS_TO_FIND_HEADER = 200


def records(lines: Iterable[Line], spec: Reading, notes: list[str]) -> Iterator[dict[str, str]]:
    filled = (line for line in lines if any(map(str.strip, line[1])))
    top = [(number, [each.strip() for each in cells]) for number, cells in islice(filled, ROWS_TO_FIND_HEADER)]
    if not top:
        return
    named = _named_place(top, spec)
    place = 0 if spec.skip_rows is not None else _first_full(top) if named is None else named
    header, body = (spec.columns, top[place:]) if spec.columns else (top[place][1], top[place + 1 :])
    names = [each.casefold() for each in header]

    def is_header(cells: Sequence[str]) -> bool:
        return all(each.strip().casefold() == name for each, name in zip_longest(cells, names, fillvalue=""))

    if place:
        notes.append(f"{counted(top[place][0] - 1, 'line')} skipped as a title. data.skip_rows sets how many")
    if spec.skip_rows is None and named is None:
        _check_header(None if spec.columns else top[place], [line for line in body if not is_header(line[1])])
    if twice := [name for name, count in Counter(map(folded, filter(None, header))).items() if count > 1]:
        raise ValueError(f"the header names {listed(twice)} twice. Rename one, or set data.columns and data.skip_rows")
    repeats = 0
    for number, cells in chain(body, filled):
        if any(map(str.strip, cells[len(header) :])):
            raise ValueError(
                f"line {number} has {len(cells)} cells, but the header has {len(header)}. "
                "Put a text that holds the separator in double quotes, or set data.delimiter"
            )
        if is_header(cells):
            repeats += 1
        else:
            yield {name: each for name, each in zip(header, cells, strict=False) if name}
    if repeats:
        notes.append(f"{counted(repeats, 'row')} skipped for repeating the header")


def _named_place(top: Sequence[Line], spec: Reading) -> int | None:
    """The index of the first row that has the columns which the spec names, and more than one cell."""
    names = set(map(folded, [*spec.inputs, *spec.targets()]))
    rows = (set(map(folded, filter(None, cells))) for _, cells in top if names)
    return next((place for place, cells in enumerate(rows) if names <= cells and len(cells) > 1), None)


def _first_full(top: Sequence[Line]) -> int:
    """The index of the first row that fills all the usual columns, except pandas' unnamed index column."""
    rows = [{place for place, each in enumerate(cells) if each} for _, cells in top]
    usual = {place for place, count in Counter(chain(*rows)).items() if count > len(rows) / 2}
    needed = usual - {0} if len(usual) > 2 else usual
    return next((place for place, cells in enumerate(rows) if needed <= cells), 0)


def _check_header(header: Line | None, body: Sequence[Line]) -> None:
    """Reject a header that contains a label from the data, or a row near the top that looks like a second header."""
    counts = Counter((place, folded(each)) for _, cells in body for place, each in enumerate(cells) if each)
    labelled = {place for place, kinds in Counter(place for place, _ in counts).items() if kinds <= len(body) / 2}

    def has_label(line: Line, least: int) -> bool:
        return any(counts[place, folded(each)] >= least for place, each in enumerate(line[1]) if place in labelled)

    if header and has_label(header, 1) and {"text", *TARGET_NAMES}.isdisjoint(map(folded, header[1])):
        raise ValueError(
            f"line {header[0]} looks like data, and no line above it names all columns. Name them, as in "
            f"'data.columns=[text, label]'. If that line is the header, set data.skip_rows={header[0] - 1}"
        )
    if labelled and median(map(_most_words, body)) > 3:
        unlabelled = takewhile(lambda line: not has_label(line, 2), body[:10])
        if others := [line for line in unlabelled if _most_words(line) <= 2 and sum(map(bool, line[1])) > 1]:
            number, names = others[-1]
            raise ValueError(
                f"line {number} looks like a header too: {listed(names)}. Set data.skip_rows to the number of lines "
                f"above the {'header' if header else 'first row'}, such as {number - bool(header)}"
            )


def _most_words(line: Line) -> int:
    return max(len(each.split()) for each in line[1])
