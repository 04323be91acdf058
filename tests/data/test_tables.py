import json

import datasets
import pyarrow.parquet
import pytest

from evoray.data.tables import read_tables
from evoray.errors import InputError

ROWS = [
    {"text": 'Caf\u00e9 "cr\u00e8me", tr\u00e8s bon; vraiment\nmerci', "label": "007"},
    {"text": "NA", "label": "null"},
    {"text": "{braces} and \\n", "label": "1.0"},
]
CSV = 'text,label\n"Caf\u00e9 ""cr\u00e8me"", tr\u00e8s bon; vraiment\nmerci",007\nNA,null\n{braces} and \\n,1.0\n'
LINES = "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV.encode()),
        ("a.CSV", CSV.replace("\n", "\r\n").encode("utf-8-sig")),
        (
            "a.csv",
            CSV.replace("text,", "text;").replace('",007', '";007').replace("A,", "A;").replace("n,", "n;").encode(),
        ),
        ("a.csv", (CSV + ",\n\n").encode("utf-16")),
        ("a.csv", CSV.replace("NA", "NA\0").encode()),
        ("a.jsonl", LINES.encode()),
        ("a.jsonl", (LINES + "\n\n").replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.json", json.dumps(ROWS).encode()),
    ],
)
def test_each_format_gives_the_texts_as_typed(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_tables(str(tmp_path / name)) == {"train": ROWS}


@pytest.mark.parametrize(
    ("cells", "texts"),
    [
        (['"I never finished', "Fine", 'It has 15"'], None),
        (['"Great" is not the word', "Fine"], None),
        (['"A ""fine"" one"', "Fine"], ['A "fine" one', "Fine"]),
        (['"Two\nlines"', "Fine"], ["Two\nlines", "Fine"]),
    ],
)
def test_quotation_marks_in_a_tsv_are_text_unless_they_quote_whole_cells(tmp_path, cells, texts):
    (tmp_path / "a.tsv").write_text("text\tlabel\n" + "".join(f"{cell}\tx\n" for cell in cells * 5))
    assert [row["text"] for row in read_tables(str(tmp_path / "a.tsv"))["train"]] == (texts or cells) * 5


def test_a_folder_gives_its_splits(tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "train.parquet")
    (tmp_path / "dev.jsonl").write_text('{"text": "half \\ud83d", "label": 1, "other": null}')
    assert read_tables(str(tmp_path)) == {"train": ROWS, "validation": [{"text": "half ?", "label": "1", "other": ""}]}


def test_a_hub_set_gives_its_label_names_and_no_name_for_minus_one(monkeypatch):
    features = datasets.Features(text=datasets.Value("string"), label=datasets.ClassLabel(names=["bad", "good"]))
    rows = datasets.Dataset.from_dict({"text": ["a", "b"], "label": [1, -1]}, features)
    monkeypatch.setattr(datasets, "load_dataset", lambda *name: {"train": rows} if name == ("o/glue", "sst2") else {})
    assert read_tables("o/glue:sst2") == {"train": [{"text": "a", "label": "good"}, {"text": "b", "label": ""}]}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "has no rows"),
        ("a.csv", "text,label\n", "has no rows"),
        ("a.csv", "text,text\na,b\n", "names 'text' twice"),
        ("a.csv", "text,label\na,b\nc,d,e\nf,g\n", "line 3 has 3 cells, but the header has 2"),
        ("a.csv", 'text,label\n"never closed,b\nc,d\n', "unexpected end of data"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2 is not JSON"),
        ("a.jsonl", "[1]", "row 1 is a list"),
        ("a.json", "{}", "a list of objects"),
        ("a.parquet", "text", "cannot read"),
        ("a.docx", "text", "Expected one of .csv"),
    ],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_tables(str(tmp_path / name))
