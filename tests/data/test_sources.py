import json

import datasets
import openpyxl
import pyarrow.parquet
import pytest

from evoray.data import cells, formats, sources
from evoray.errors import InputError
from evoray.spec.common import Data

ROWS = [
    {"text": 'Caf\u00e9 "cr\u00e8me", tr\u00e8s bon; vraiment\nmerci', "label": "007"},
    {"text": "NA", "label": "null"},
    {"text": "{braces} and \\n", "label": "1.0"},
]
CSV = 'text,label\n"Caf\u00e9 ""cr\u00e8me"", tr\u00e8s bon; vraiment\nmerci",007\nNA,null\n{braces} and \\n,1.0\n'
LINES = "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS)
TICKETS = [{"ticket": f"My order {n} has not come", "team": "ab"[n % 2]} for n in range(12)]
BODY = "".join(f"{row['ticket']},{row['team']}\n" for row in TICKETS)


def read_tables(path, **keys):
    return sources.Source(Data(path=str(path), **keys)).tables


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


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
        ("a.json", json.dumps({"version": 1, "data": ROWS}, indent=2).encode("utf-16")),
        ("a.json", LINES.encode()),
        ("a.jsonl", LINES.replace('"label": "null"', '" Label": "null"').encode()),
        ("a.csv", CSV.replace("\u00e9", "e\u0301").encode()),
        ("a.csv", CSV.replace("\n", "\r").encode()),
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


@pytest.mark.parametrize(
    ("text", "keys", "note"),
    [
        (f"Tickets of May\n\nExported today\nticket,team\n{BODY}", {}, "3 lines taken for a title"),
        (f"Tickets,,,\n,,,\nticket,team,,\n{BODY.replace(chr(10), ',,' + chr(10))}", {}, "2 lines taken"),
        (f"sep=;\nticket;team\n{BODY.replace(',', ';')}", {}, "1 line taken"),
        (f"Exported,today\nticket,team\n{BODY}", {"target": " TEAM"}, "1 line taken"),
        (f'"An odd" title,today\nticket,team\n{BODY}', {"skip_rows": 1}, None),
        (f"ticket,team\n{BODY}\ufeffTicket,Team\n", {}, "1 row skipped for repeating the header"),
        (BODY, {"columns": ["ticket", "team"]}, None),
        (f"x,y\n{BODY}", {"columns": ["ticket", "team"], "skip_rows": 1}, None),
        (f"ticket~team\n{BODY.replace(',', '~')}", {"delimiter": "~"}, None),
    ],
    ids=range(9),
)
def test_the_header_is_found_or_given_and_what_is_left_out_is_said(tmp_path, text, keys, note):
    (tmp_path / "a.csv").write_text(text)
    source = sources.Source(Data(path=str(tmp_path / "a.csv"), **keys))
    assert (source.tables, source.rows_read) == ({"train": TICKETS}, 12)
    assert [each[: len(note)] for each in source.notes] == ([note] if note else [])


def test_an_old_encoding_is_named_and_can_be_given(tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV.encode("cp1252"))
    assert "is not UTF-8" in sources.Source(Data(path=str(tmp_path / "a.csv"))).notes[0]
    assert read_tables(tmp_path / "a.csv", encoding="cp1252") == {"train": ROWS}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Make Hélène the admin of our £20 workspace.", "cp1252"),
        ("¿Dónde está mi pedido, señor?", "cp1252"),
        ("Não recebi a cobrança", "cp1252"),
        ("Příliš žluťoučký kůň úpěl", "cp1250"),
        ("ログインできません。助けてください", "cp932"),
        ("é", "utf-8"),
        ("Try +AGk- or ~{ab~} as the password", "ascii"),
    ],
)
def test_the_usual_encodings_are_told_apart(tmp_path, text, encoding):
    (tmp_path / "a.csv").write_bytes(("text;label\n" + f"{text};a\n" * 30).encode(encoding))
    assert read_tables(tmp_path / "a.csv")["train"][0]["text"] == text


def test_a_workbook_gives_its_one_sheet_a_chosen_one_or_its_splits(tmp_path):
    rows, path = [["text", "label"], *(list(row.values()) for row in ROWS)], tmp_path / "a.xlsx"
    assert read_tables(workbook(path, Export=[["A title"], [], *([None, *row] for row in rows)])) == {"train": ROWS}
    numbers = [["text", "label"], ["a_x000D_\nb", 1.0]]
    assert read_tables(workbook(path, Train=rows, dev=numbers))["validation"] == [{"text": "a\nb", "label": "1"}]
    assert read_tables(workbook(path, May=numbers, June=rows), sheet="june") == {"train": ROWS}
    with pytest.raises(InputError, match=r"set data.sheet.*'May', 'June'"):
        read_tables(path)


def test_under_limits_a_seeded_sample_of_the_whole_file_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "SAMPLE", 100)
    (tmp_path / "a.csv").write_text("text,label\n" + "".join(f"{n},{'ab'[n // 1000]}\n" for n in range(2000)))
    spec = Data(path=str(tmp_path / "a.csv"), limit=dict.fromkeys(("train", "validation", "test"), 5))
    first, again, other = (sources.Source(spec, seed) for seed in (0, 0, 1))
    assert first.tables == again.tables != other.tables
    assert (len(first.tables["train"]), first.rows_read) == (100, 2000) and "100 of 2,000" in first.notes[0]
    assert 35 < sum(row["label"] == "a" for row in first.tables["train"]) < 65
    assert len(read_tables(tmp_path / "a.csv", limit={"test": 5})["train"]) == 2000


def test_a_file_or_a_cell_beyond_its_limit_is_refused(tmp_path):
    with (tmp_path / "a.csv").open("wb") as sparse:
        sparse.truncate(2 * formats.LARGEST_FILE)
    (tmp_path / "b.jsonl").write_text(json.dumps({"text": "x" * (cells.LARGEST_CELL + 1)}))
    for name, message in {"a.csv": "4.0 GiB, and may have 2", "b.jsonl": "may have 1,000,000"}.items():
        with pytest.raises(InputError, match=message):
            read_tables(tmp_path / name)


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
        ("a.csv", 'text,label\n"never closed,b\nc,d\n', "line 2: unexpected end of data"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 2 is not JSON"),
        ("a.jsonl", "[1]", "row 1 is a list"),
        ("a.json", "{}", "a list of objects"),
        ("a.parquet", "text", "cannot read"),
        ("a.xlsx", "text", "not a zip file"),
        ("a.json", "[" * 100_000, "recursion"),
        ("a.csv", BODY, "line 1 looks like data.*data.columns"),
        ("a.csv", f"Exported,today\nticket,team\n{BODY}", "line 2 looks like a header too.*such as 1"),
        ("a.docx", "text", "Expected one of .csv"),
    ],
    ids=lambda value: value[:20],
)
def test_a_broken_file_is_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        read_tables(str(tmp_path / name))
