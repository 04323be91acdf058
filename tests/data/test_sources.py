import csv
import json

import datasets
import openpyxl
import pyarrow.parquet
import pytest

from evoray.data import cells, corpus, formats, sources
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


def texts_in(path, **keys):
    return [row["text"] for row in read_tables(path, **keys)["train"]]


def plain(count):
    return [f"My case {n} is here" for n in range(count)]


def typed(path, texts, delimiter=","):
    """Writes a table as a person types it, with no quoting."""
    path.write_text(f"text{delimiter}label\n" + "".join(f"{text}{delimiter}billing\n" for text in texts))
    return path


def saved(path, texts, **dialect):
    """Writes a table as a program saves it, with the quoting that its texts need."""
    with path.open("w", newline="") as file:
        csv.writer(file, **dialect).writerows([("text", "label"), *((text, "billing") for text in texts)])
    return path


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


EARLY_AND_LATE = pytest.mark.parametrize("before", [3, 5000])
STRAY = ['"Unclosed quote', *plain(8), 'I ordered a screen of 27"']


@EARLY_AND_LATE
@pytest.mark.parametrize("delimiter", [",", ";", ", "])
@pytest.mark.parametrize("stray", [STRAY, [STRAY[0], STRAY[-1]], STRAY[:-1], ['"Great" is not the word']])
def test_a_stray_quotation_mark_in_a_csv_is_refused_with_its_line(tmp_path, before, delimiter, stray):
    with pytest.raises(InputError, match=rf"line {before + 2}\b.*\.xlsx"):
        read_tables(typed(tmp_path / "a.csv", [*plain(before), *stray, *plain(7)], delimiter))


@EARLY_AND_LATE
def test_stray_quotation_marks_in_a_tsv_are_text(tmp_path, before):
    texts = [*plain(before), *STRAY, *plain(7)]
    assert texts_in(typed(tmp_path / "a.tsv", texts, "\t")) == texts


@pytest.mark.parametrize("delimiter", ",\t")
def test_stray_quotation_marks_far_below_quoted_cells_are_refused(tmp_path, delimiter):
    path = typed(tmp_path / "a.csv", [*[f'"Late{delimiter} again"'] * 1000, *STRAY], delimiter)
    with pytest.raises(InputError, match="line 1002 is closed in a later line"):
        read_tables(path)


def test_a_quoted_line_break_far_below_bare_quotation_marks_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 1002 has too few cells"):
        read_tables(typed(tmp_path / "a.tsv", [*STRAY * 100, '"Two\nlines"'], "\t"))


@pytest.mark.parametrize(
    "dialect",
    [
        {"quotechar": "'", "delimiter": ";"},
        {"quotechar": "'", "quoting": csv.QUOTE_ALL},
    ],
)
def test_the_detected_quote_character_is_used(tmp_path, dialect):
    texts = ['"Twice?" I asked; it was charged again, and I don\'t see why', "It costs more"] * 12
    assert texts_in(saved(tmp_path / "a.csv", texts, **dialect)) == texts


@EARLY_AND_LATE
@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize(
    "texts",
    [
        ["'tis the season", "Fine", "It is the dogs'"],
        ["C:\\new\\", "a \\n b", "\\\\server\\share", 'a \\"b\\", c'],
        ["~hi~", "`ls`", "and/or /"],
        ["Late, again; and\tagain", 'It is "fine"', "Two\nlines"],
        ["Hello,\nit is late"],
    ],
    ids=["apostrophes", "backslashes", "other marks", "quoted cells", "a greeting"],
)
def test_an_ordinary_file_keeps_every_character(tmp_path, before, delimiter, texts):
    texts = [*plain(before), *texts, *plain(7)]
    assert texts_in(saved(tmp_path / "a.csv", texts, delimiter=delimiter)) == texts


def test_letters_with_a_comma_in_each_line_stay_whole(tmp_path):
    texts = [f'Hello,\n{text}, and it is "late".\nSorry, but it is.\nThanks,\nBob' for text in plain(100)]
    assert texts_in(saved(tmp_path / "a.csv", texts)) == texts


def test_single_quotes_that_may_be_text_are_refused_until_the_delimiter_is_set(tmp_path):
    texts = [*plain(3), "'Great'", *plain(7)]
    with pytest.raises(InputError, match=r"line 5 has single quotes.*data.delimiter"):
        read_tables(path := saved(tmp_path / "a.csv", texts))
    assert texts_in(path, delimiter=",") == texts


def test_quotation_marks_escaped_with_backslashes_are_refused(tmp_path):
    texts = [*plain(3), 'It is "fine", he said', *plain(7)]
    with pytest.raises(InputError, match="line 5"):
        read_tables(saved(tmp_path / "a.csv", texts, escapechar="\\", doublequote=False, quoting=csv.QUOTE_ALL))


@pytest.mark.parametrize("before", [3, 50_000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("name", "row"),
    [("a.csv", "Größe für Käse,a\n"), ("a.csv", "Größe für Käse,a\r"), ("a.jsonl", '{"text": "Größe für Käse"}\n')],
)
def test_a_broken_byte_in_utf8_is_refused_with_its_line(tmp_path, before, encoding, name, row):
    broken = row.encode().replace("ü".encode(), b"\xfc")
    (tmp_path / name).write_bytes((row * before).encode(encoding) + broken + row.encode() * 9)
    with pytest.raises(InputError, match=rf"line {before + 1} has bytes that are not valid utf-8.*data.encoding"):
        read_tables(tmp_path / name)


def test_a_broken_byte_in_a_corpus_is_refused_with_its_line(tmp_path):
    (tmp_path / "a.txt").write_bytes("Größe für Käse\n".encode() * 9 + b"f\xfcr\n")
    with pytest.raises(InputError, match=r"line 10 has bytes.*as UTF-8"):
        corpus.read_lines(str(tmp_path / "a.txt"))


def test_a_given_encoding_that_does_not_fit_is_refused_with_the_line(tmp_path):
    (tmp_path / "a.csv").write_bytes(CSV.encode("cp1252"))
    with pytest.raises(InputError, match="line 2 has bytes that are not valid utf-8"):
        read_tables(tmp_path / "a.csv", encoding="utf-8")


@pytest.mark.parametrize(
    ("text", "keys", "note"),
    [
        (f"Tickets of May\n\nExported today\nticket,team\n{BODY}", {}, "3 lines skipped as a title"),
        (f"Tickets,,,\n,,,\nticket,team,,\n{BODY.replace(chr(10), ',,' + chr(10))}", {}, "2 lines skipped"),
        (f"sep=;\nticket;team\n{BODY.replace(',', ';')}", {}, "1 line skipped"),
        (f"Exported,today\nticket,team\n{BODY}", {"target": " TEAM"}, "1 line skipped"),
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
    for name, message in {"a.csv": "4.0 GiB, but the limit is 2", "b.jsonl": "the limit is 1,000,000"}.items():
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
