"""From stored tables to three checked splits."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from numpy.random import Generator, default_rng

from evoray.data import fields, roles, targets
from evoray.data import labels as naming
from evoray.data.cells import Table, answer_in, folded
from evoray.data.columns import choose_columns, columns_of, holds_labels, rating_scale, shared_instruction
from evoray.data.dataset import SPLITS, Dataset, ListMeaning, Row
from evoray.data.ratings import rated_in, rating_columns
from evoray.data.sources import Source
from evoray.data.tools import Tools, list_calls
from evoray.errors import InputError
from evoray.formatting import counted, listed
from evoray.spec.common import Data


def read_dataset(
    spec: Data,
    seed: int,
    match: str | None = None,
    placeholders: Sequence[str] = (),
    earlier: Mapping[str, Sequence[str]] | None = None,
    outside_train: bool = False,
    needs_answers: bool = True,
    tools: Tools | None = None,
) -> Dataset:
    """Reads and splits the data. `match` says what a list of answers means: `unused` if the user's code scores it.

    Rows keep the roles that they had `earlier`. With `outside_train`, no row of the train file is scored if there
    is another split.
    """
    source = Source(spec, seed, tools)
    tables, notes = source.tables, source.notes
    read = [row for table in tables.values() for row in table]
    inputs, columns = choose_columns(tables["train"], spec, placeholders, rating_columns(read, spec))
    if not columns and (needs_answers or source.tools):
        raise InputError(
            "data.target=none: rows without answers need `evoray run prompt` with rubrics, a pipeline or a metric of "
            "your own and no tools, or `evoray run auto` with an agreement, such as 0.95."
        )
    if columns and spec.rating:
        raise InputError("data.rating checks a judge on rows without answers. Set data.target=none.")
    if not columns:
        target = fields.joined_name(inputs)
        splits = {name: _unanswered_rows(table, name, inputs, target, notes) for name, table in tables.items()}
        data = Dataset(inputs, target, [], splits, notes, source.rows_read, titles=source.titles, has_answers=False)
        data = replace(data, system=source.system, earlier=earlier or {}, rated=rated_in(read, inputs, spec))
        return _split(data, spec, seed, outside_train)
    target, joined = _one_target(source, inputs, columns, [source.titles.get(each, each) for each in columns])
    match = "json" if source.tools else match or ("json" if joined else None)
    if source.tools:
        list_calls(read, target, source.tools)
    used = {name.partition(".")[0] for name in source.titles}.union(inputs, columns, [target])
    if unused := [name for name in columns_of(tables["train"]) if name not in used]:
        notes.append(f"{counted(len(unused), 'column')} not used: {listed(unused)}")
    if instruction := shared_instruction(tables["train"], unused):
        notes.append("all rows have the same instruction, which is used as the system message")
    targets.fill_empty_lists(tables, target, match, notes)
    splits = {name: _usable_rows(table, name, inputs, target, notes) for name, table in tables.items()}
    splits = {name: naming.without_skipped(rows, target, spec.skip_labels, notes) for name, rows in splits.items()}
    if not splits["train"]:
        raise InputError(f"The train split has no row left with {target!r} and one of {listed(inputs)} filled in.")
    everything = [row for rows in splits.values() for row in rows]
    classify, lists = _kind_of_target(splits["train"], everything, inputs, target, spec, match)
    if classify:
        for row in everything:
            row[target] = targets.as_one_label(row[target])
        naming.rename(everything, target, spec.labels, notes)
    labels = naming.checked_labels(splits, target, notes) if classify else []
    set_labels = targets.name_members(everything, target, spec.labels) if lists == "all" else []
    options, first_option = targets.options_among(everything, inputs, target)
    keys = {} if classify else fields.fields_of([row[target] for row in everything], inputs)
    data = Dataset(inputs, target, labels, {}, notes, source.rows_read, lists, set_labels, options, first_option)
    data = replace(data, titles=source.titles, joined=joined, fields=keys, splits=splits, earlier=earlier or {})
    data = replace(data, named_options=targets.are_named(everything, options, first_option), tools=source.tools)
    if not classify and not options:
        data = replace(data, scale=targets.checked_scale([row[target] for row in everything], target, match))
    questions = list(map(data.question, everything))
    if conflicts := len(set(zip(questions, (row[target] for row in everything), strict=True))) - len(set(questions)):
        notes.append(f"{counted(conflicts, 'row')} with duplicate inputs but a different {target}. All are kept")
    return _split(replace(data, system=f"{source.system}\n{instruction}".strip()), spec, seed, outside_train)


def _split(data: Dataset, spec: Data, seed: int, outside_train: bool) -> Dataset:
    """The data in three splits that share no question, each in a random order and within its limit."""

    def shuffled(data: Dataset, names: Sequence[str], purpose: int) -> Dataset:
        rngs = {name: default_rng([seed, SPLITS.index(name), purpose]) for name in names}
        own = {name: _stratified(data.splits[name], data, rng) for name, rng in rngs.items()}
        return replace(data, splits={name: own.get(name, data.splits[name]) for name in SPLITS})

    data = roles.without_leaks(data)
    given = [name for name in ("validation", "test") if data.splits[name]]
    source = given[0] if given and outside_train else "train"
    data = roles.with_all_splits(shuffled(data, [source] if len(given) < 2 else [], 0), source)
    data = shuffled(data, SPLITS, 1)
    if source != "train":
        data = roles.with_confirmation_outside_train(data, spec.limit.validation)
    limited = {name: data.splits[name][: getattr(spec.limit, name)] for name in SPLITS}
    return replace(data, splits={**data.splits, **limited})


def _one_target(
    source: Source, inputs: Sequence[str], columns: list[str], keys: Sequence[str]
) -> tuple[str, list[str]]:
    """The column of the true answer, and the columns that are joined into it under `keys`, where there are several."""
    if len(columns) == 1:
        return columns[0], []
    if source.spec.task == "classification" or source.spec.labels or source.spec.skip_labels:
        raise InputError(
            "data.target: several columns are answered as one JSON object. A classifier, match=label, data.labels and "
            "data.skip_labels need a single column."
        )
    for split, table in source.tables.items():
        if absent := [column for column in columns if table and column not in columns_of(table)]:
            raise InputError(f"The {split} split has no column {listed(absent)}.")
    rows, target = [row for table in source.tables.values() for row in table], fields.joined_name(inputs)
    fields.join(rows, dict(zip(keys, columns, strict=True)), target)
    return target, columns


def _kind_of_target(
    train: Table, everything: Table, inputs: Sequence[str], target: str, spec: Data, match: str | None
) -> tuple[bool, ListMeaning | None]:
    """Whether each row has one label and, if not, what the target's lists mean."""
    if spec.task == "classification" and match not in ("set", "json"):
        return True, None
    values = [row[target] for row in everything]
    lists = targets.list_meaning(values, target, match)
    if spec.task or lists == "all" or ((lists or match in ("json", "unused")) and not targets.are_single(values)):
        return False, lists
    single = [{target: targets.as_one_label(row[target])} for row in train]
    if spec.labels or not holds_labels(single, target) or rating_scale(values, target):
        return bool(spec.labels), None if spec.labels else lists
    counts = targets.are_counts([row[target] for row in single], target)
    return (False, lists) if counts and not targets.options_among(everything, inputs, target)[0] else (True, None)


def with_new_test(data: Dataset, spec: Data, seed: int) -> Dataset:
    """`data` with the rows of `spec` as its test split: all of a file, or the test split of a source that has one."""
    source = Source(spec, seed, data.tools or None)
    table, notes = source.tables.get("test") or source.tables["train"], source.notes
    wanted, present = [*spec.inputs, *(spec.targets() if data.has_answers else ())], columns_of(table)
    if absent := [name for name in wanted if folded(name) not in map(folded, present)]:
        raise InputError(
            f"The new rows have {listed(present)}, and no column {listed(absent)}. data.inputs names those to read "
            f"in place of the run's {listed(data.inputs)}, and data.target the one in place of {data.named_target!r}."
        )
    inputs, columns = choose_columns(table, spec)
    answers = (data.joined or [data.target]) if data.has_answers else []
    for key, new, old in (("inputs", inputs, data.inputs), ("target", columns, answers)):
        if len(new) != len(old):
            raise InputError(f"data.{key}: expected a column for each of {listed(old) or 'none'}.")
    target = _one_target(source, inputs, columns, list(data.fields))[0] if columns else fields.joined_name(inputs)
    if data.tools:
        list_calls(table, target, data.tools)
    if not data.labels:
        targets.fill_empty_lists({"test": table}, target, "set" if data.lists == "all" else None, notes)
    names = dict(zip([*data.inputs, data.target], [*inputs, target], strict=True))
    usable = (_usable_rows if columns else _unanswered_rows)(table, "test", inputs, target, notes)
    rows = [{name: row[names[name]] for name in names} for row in usable]
    rows = naming.without_skipped(rows, data.target, spec.skip_labels, notes)
    if len(rows) < 2:
        raise InputError(f"Expected two rows or more with {target!r} and one of {listed(inputs)} filled in.")
    if data.lists == "all":
        targets.name_members(rows, data.target, spec.labels)
    if data.labels:
        for row in (row for row in rows if row[data.target] not in data.labels):
            row[data.target] = targets.as_one_label(row[data.target])
        naming.rename(rows, data.target, spec.labels, notes, data.labels)
        if unknown := Counter(row[data.target] for row in rows if row[data.target] not in data.labels):
            raise InputError(
                f"The run has no label {listed(sorted(unknown))}, as in {counted(unknown.total(), 'new row')}. "
                f"It has {listed(data.labels)}. {naming.REMEDY}."
            )
    test = _stratified(_unseen(rows, data, notes), data, default_rng(seed))[: spec.limit.test]
    return replace(data, splits={**data.splits, "test": test}, notes=notes, rows_read=source.rows_read)


def _unseen(rows: Table, data: Dataset, notes: list[str]) -> Table:
    """The new rows without those that helped to make or to choose the run's members."""
    searched = {data.question(row) for name, split in data.splits.items() if name != "test" for row in split}
    searched.update(*(questions for role, questions in data.earlier.items() if role != "test"))
    unseen = [row for row in rows if data.question(row) not in searched]
    if len(unseen) < 2:
        raise InputError("These rows are in the run's train or validation split, so they cannot test it. Give others.")
    if len(unseen) < len(rows):
        notes.append(f"{counted(len(rows) - len(unseen), 'row')} dropped: already in the run's train or validation")
    return unseen


def _usable_rows(table: Table, split: str, inputs: Sequence[str], target: str, notes: list[str]) -> Table:
    """The rows that have their target and at least one of their inputs, with only those columns."""
    present = columns_of(table)
    if absent := [column for column in (*inputs, target) if column not in present]:
        raise InputError(f"The {split} split has no column {listed(absent)}. Its columns are {listed(present)}.")

    def is_usable(row: Row) -> bool:
        return bool(row[target]) and any(map(row.get, inputs))

    table = [row | {target: answer_in(row.get(target, ""))} for row in table]
    rows = [{column: row.get(column, "") for column in (*inputs, target)} for row in filter(is_usable, table)]
    if len(rows) < len(table):
        first = next(row for row in table if not is_usable(row))
        notes.append(
            f"{len(table) - len(rows)} of the {len(table)} rows read for {split} skipped: the input or the target is "
            f"empty. The first has {listed(list(filter(None, first.values())), 4) or 'nothing'}"
        )
    return rows


def _unanswered_rows(table: Table, split: str, inputs: Sequence[str], target: str, notes: list[str]) -> Table:
    rows = _usable_rows([row | {target: "?"} for row in table], split, inputs, target, notes)
    return [row | {target: ""} for row in rows]


def _stratified(rows: Sequence[Row], data: Dataset, rng: Generator) -> list[Row]:
    """A random order in which every slice has the labels in their overall proportions, even rare ones."""
    groups: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        groups[data.stratum(row)].append(row)
    placed = [
        (place, row)
        for group in groups.values()
        for place, row in zip((rng.permutation(len(group)) + rng.random()) / len(group), group, strict=True)
    ]
    return [row for _, row in sorted(placed, key=lambda pair: pair[0])]
