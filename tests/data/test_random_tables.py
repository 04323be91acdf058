"""Seeded random tables, saved as people save them, are read back cell for cell."""

import csv
import json
import random
from contextlib import suppress

import pytest

from evoray.data.sources import Source
from evoray.data.splits import read_dataset
from evoray.errors import InputError
from evoray.spec.common import Data

WORDS = ["order", "is", "late", "don't", "Größe", "饺子", "🙂", "007", "NA", "null", "1.0"]
WORDS += ["{a}", "C:\\new", "#1", "=A1", '"quoted"', '15"', "[1]"]
GAPS = [" "] * 9 + [", ", "; ", ". ", ",", "\t", " | ", "\n", "\n\n"]
ENCODINGS, LINE_ENDS = ["utf-8", "utf-8-sig", "utf-16"], ["\n", "\r\n"]


def random_table(rng):
    def text():
        return "".join(rng.choice(WORDS) + rng.choice(GAPS) for _ in range(rng.randint(3, 9))).strip()

    columns = rng.sample(["text", "label", "note"], 3) if rng.random() < 0.5 else ["text", "label"]
    cells = {"text": text, "label": lambda: rng.choice(["billing", "007"]), "note": lambda: rng.choice([text(), ""])}
    return [{column: cells[column]() for column in columns} for _ in range(rng.randint(8, 16))]


def read_back(path):
    return Source(Data(path=str(path))).tables["train"]


@pytest.mark.parametrize(("name", "delimiter"), [("a.csv", ","), ("a.csv", ";"), ("a.tsv", "\t"), ("a.txt", "|")])
def test_a_delimited_table_is_read_back_cell_for_cell(tmp_path, name, delimiter):
    for seed in range(12):
        rows = random_table(rng := random.Random(seed))
        dialect = {"quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]), "lineterminator": rng.choice(LINE_ENDS)}
        with (tmp_path / name).open("w", encoding=rng.choice(ENCODINGS), newline="") as file:
            csv.writer(file, delimiter=delimiter, **dialect).writerows([rows[0], *(row.values() for row in rows)])
        assert read_back(tmp_path / name) == rows, seed


@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_a_json_table_is_read_back_cell_for_cell(tmp_path, name):
    for seed in range(12):
        rows = random_table(rng := random.Random(seed))
        lines = [json.dumps(row, ensure_ascii=rng.random() < 0.5) for row in rows]
        text = json.dumps(rows, indent=2) if name == "a.json" and seed % 2 else "\n".join(lines) + "\n" * (seed % 3)
        (tmp_path / name).write_text(text, rng.choice(ENCODINGS), newline=rng.choice(LINE_ENDS))
        assert read_back(tmp_path / name) == rows, seed


def test_rows_of_any_shape_give_a_data_set_or_an_input_error(tmp_path):
    turns = [{"role": "system", "content": "Sort it."}, {"role": "user", "content": "Hi"}, {"role": "assistant"}]
    values = [None, "", 0, 1, -1, "²", "A", "a, b", "b, a", "<think>", "```", [], [""], [0, 1, 1], ["a", "b"], [[1]]]
    values += [{}, turns, turns[:1], turns[:2], [*turns[:2], {"role": "assistant", "content": "A"}]]
    for seed in range(100):
        rng = random.Random(seed)
        columns = [rng.choice(["label", "labels", "answer", "team"]), rng.choice(["choices", "messages", "prompt"])]
        pools = {column: rng.sample(values, rng.randint(1, 3)) for column in columns}
        rows = [{"text": f"t{n}"} | {column: rng.choice(pools[column]) for column in columns} for n in range(12)]
        (tmp_path / "a.json").write_text(json.dumps(rows))
        with suppress(InputError):
            data = read_dataset(Data(path=str(tmp_path / "a.json")), seed, rng.choice([None, None, "set", "json"]))
            assert all(row[data.target] for split in data.splits.values() for row in split), seed
