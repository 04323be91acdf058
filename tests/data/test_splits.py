import json
from collections import Counter

import pytest

from evoray.data.splits import read_dataset
from evoray.errors import InputError
from evoray.spec.common import Data

SORTED = [{"text": f"text {n}", "label": "common" if n < 160 else "rare"} for n in range(200)]


@pytest.fixture
def read(tmp_path):
    def read(train, seed=0, test=None, **spec):
        for name, rows in {"train": train, "test": test}.items():
            if rows:
                (tmp_path / f"{name}.json").write_text(json.dumps(rows))
        return read_dataset(Data(path=str(tmp_path), **spec), seed)

    return read


def test_a_label_is_corrected_or_skipped_without_naming_the_others(read):
    rows = [*SORTED, {"text": "a", "label": "comon"}, {"text": "b", "label": "#N/A"}, {"text": "c", "label": -1}]
    data = read(rows, labels={"Comon": "common"}, skip_labels=["#n/a", -1])
    labels = Counter(row["label"] for split in data.splits.values() for row in split)
    assert labels == {"common": 161, "rare": 40} and "2 rows of '#N/A', '-1' skipped" in data.notes[0]
    with pytest.raises(InputError, match="no word for 'common'"):
        read(SORTED, labels={"comon": "usual", "rare": "odd"})
    with pytest.raises(InputError, match="no word for '1'"):
        read([{"text": f"t{n}", "label": n % 2} for n in range(20)], labels={0: "bad"})


def test_missing_splits_are_cut_apart_and_stratified_from_a_sorted_file(read):
    splits = read(SORTED).splits
    assert sorted(row["text"] for rows in splits.values() for row in rows) == sorted(row["text"] for row in SORTED)
    assert [Counter(row["label"] for row in rows)["rare"] for rows in splits.values()] == [20, 10, 10]
    assert [len(rows) for rows in splits.values()] == [100, 50, 50]


def test_limits_sample_with_the_seed_and_leave_the_other_splits_alone(read):
    limited = read(SORTED, limit={"validation": 10})
    assert Counter(row["label"] for row in limited.splits["validation"]) == {"common": 8, "rare": 2}
    assert limited == read(SORTED, limit={"validation": 10}) != read(SORTED, seed=1, limit={"validation": 10})
    assert limited.splits["test"] == read(SORTED).splits["test"]


def test_a_repeated_text_lands_in_one_split(read):
    texts = [{row["text"] for row in rows} for rows in read(SORTED * 2).splits.values()]
    assert sum(map(len, texts)) == 200


def test_skipped_rows_and_rows_in_two_splits_are_reported(read):
    notes = read([*SORTED, {"text": " ", "label": "rare"}, {"text": "x"}], test=SORTED[:3]).notes
    assert notes[0].startswith("2 of the 202 rows read for train skipped")
    assert notes[1] == "3 train rows dropped as duplicates of validation or test rows"


@pytest.mark.parametrize(
    ("row", "inputs", "target", "labels"),
    [
        (lambda n: {"id": n, "Ticket": f"t{n}", "Team": "ab"[n % 2]}, ["Ticket"], "Team", ["a", "b"]),
        (
            lambda n: {"premise": f"p{n}", "hypothesis": f"h{n}", "label": "ab"[n % 2]},
            ["premise", "hypothesis"],
            "label",
            ["a", "b"],
        ),
        (
            lambda n: {"Text": f"t{n}", "Team": "ab"[n % 2], "Year": 1, "Note": str(n) * (n < 3)},
            ["Text"],
            "Team",
            ["a", "b"],
        ),
        (lambda n: {"text": f"t{n}", "summary": f"s{n}"}, ["text"], "summary", []),
        (lambda n: {"text": f"t{n}", "label": ["Yes", "Yes", "yes. ", "no"][n % 4]}, ["text"], "label", ["Yes", "no"]),
    ],
)
def test_columns_and_labels_are_inferred_where_one_reading_is_possible(read, row, inputs, target, labels):
    data = read([row(n) for n in range(20)])
    assert (data.inputs, data.target, data.labels) == (inputs, target, labels)


def test_labels_that_are_merged_rare_or_at_odds_are_said(read):
    odd = [{"text": "a", "label": "RARE"}, {"text": "b", "label": "very\u00a0 rare"}, {"text": "a", "label": "common"}]
    data = read([*SORTED, *odd])
    assert (data.labels, data.rows_read) == (["common", "rare", "very rare"], 203)
    merged, rare, at_odds, _ = data.notes
    assert merged.endswith("counted as 'rare', 'very rare'") and "label 'very rare'" in rare
    assert at_odds.startswith("1 row with duplicate inputs but a different label")


def test_labels_that_pandas_saved_as_floats_get_their_words(read):
    rows = [{"text": f"t{n}", "label": float(n % 2)} for n in range(20)]
    assert read(rows, labels={0: "bad", 1: "good"}).labels == ["bad", "good"]


def test_stored_labels_get_their_words(read):
    data = read([{"text": f"t{n}", "label": n % 2 * 2 - 1} for n in range(20)], labels={-1: "bad", 1: "good"})
    assert {row["text"]: row["label"] for rows in data.splits.values() for row in rows}["t0"] == "bad"


@pytest.mark.parametrize(
    ("rows", "spec", "message"),
    [
        (SORTED, {"target": "mood"}, "no column 'mood'. The columns are 'text', 'label'"),
        (SORTED, {"inputs": ["text", "label"], "target": "LABEL"}, "would be shown the answer"),
        (SORTED, {"test": [{"text": "a", "label": "rar"}]}, "'rar' is in another split but missing from train"),
        (SORTED, {"test": [{"text": "a"}]}, "test split has no column 'label'"),
        (SORTED, {"test": [{"text": "a", "label": -1}]}, "The label -1, in 1 row, often"),
        (SORTED[:50], {}, "found 1: 'common'"),
        (SORTED[158:161], {}, "too few"),
        ([row | {"label_text": row["label"]} for row in SORTED], {}, "Set data.inputs"),
        ([{"a": f"a{n}", "b": f"b{n}"} for n in range(20)], {}, "Set data.target"),
        (
            [{"Summary": f"s{n}", "text": f"t{n}", "Team": n % 2} for n in range(20)],
            {"inputs": "text"},
            "Set data.target",
        ),
    ],
)
def test_unclear_data_is_refused_with_the_cause(read, rows, spec, message):
    with pytest.raises(InputError, match=message):
        read(rows, **spec)
