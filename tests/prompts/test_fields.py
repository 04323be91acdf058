"""JSON answers, as a whole and by field."""

import json

import pytest

from evoray.data import fields
from evoray.data.dataset import Dataset
from evoray.data.splits import read_dataset, with_new_test
from evoray.matching import Matcher
from evoray.matching.metrics import further_metrics
from evoray.spec.common import Data

TRUTH = {"mood": "glad", "people": [{"name": "Ada", "is": "cook"}, {"name": "Bo", "is": "guest"}], "box": [1, 2]}


def matched(truth, reply, **keys):
    row = {"q": "?", "a": json.dumps(truth)}
    keys["fields"] = {key: ["glad", "sad"] * (key == "mood") for key in truth} if isinstance(truth, dict) else {}
    data = Dataset(["q"], "a", [], {"train": [row]}, **keys)
    match = Matcher("json", data)(reply if isinstance(reply, str) else json.dumps(reply), row)
    assert sorted(match.metrics) == sorted(further_metrics("json", data))
    return match


@pytest.mark.parametrize(
    ("change", "feedback"),
    [
        ({}, ""),
        ({"mood": "Glad"}, ""),
        ({"people": TRUTH["people"][::-1]}, ""),
        ({"mood": "sad"}, """The field 'mood' is "sad", and should be "glad"."""),
        ({"box": [2, 1]}, "The field 'box' is [2, 1], and should be [1, 2]."),
        ({"people": TRUTH["people"][:1]}, """The field 'people' lacks [{"name": "Bo", "is": "guest"}]."""),
    ],
)
def test_feedback_names_the_wrong_field_and_entities_are_a_set(change, feedback):
    match = matched(TRUTH, TRUTH | change)
    assert (match.right, match.feedback, match.metrics["validity"]) == (not feedback, feedback, 1)
    assert match.metrics["fields"] == pytest.approx(1 - bool(feedback) / 3)


@pytest.mark.parametrize(
    ("reply", "right", "flaw"),
    [
        (f"```json\n{json.dumps(TRUTH)}\n```", True, "a fence or words"),
        ({"mood": "glad"}, False, "lacks the key 'people', 'box'"),
        (TRUTH | {"mood": "merry"}, False, "has to be one of 'glad', 'sad'"),
        (TRUTH | {"box": 1}, False, "'box' has to be a list"),
        (TRUTH | {"box": [float("nan")]}, False, ""),
        ("No idea.", False, "no valid JSON"),
        ('{"mood": ' + "[" * 900 + "]" * 900 + "}", False, ""),
    ],
)
def test_a_reply_that_a_program_could_not_use_is_not_valid(reply, right, flaw):
    match = matched(TRUTH, reply)
    assert (match.right, match.metrics["validity"]) == (right, 0) and flaw in match.feedback


def test_a_list_of_entities_gets_part_credit_and_a_plain_list_keeps_its_order():
    pairs = [["Ada", "cook"], ["Bo", "guest"]]
    assert matched(pairs, pairs[::-1]).right and not matched(pairs, [pair[::-1] for pair in pairs]).right
    assert matched(pairs, pairs[:1]).metrics == {"validity": 1, "f1": 2 / 3, "precision": 1, "recall": 0.5}
    assert matched(TRUTH, TRUTH | {"people": TRUTH["people"][:1]}).metrics["people_f1"] == 2 / 3
    assert not matched(["a", "b"], ["b", "a"]).right


def test_columns_have_no_types_and_may_come_with_a_reason():
    truth, columns = {"stars": 5, "place": "Oslo", "note": None}, ["stars", "place", "note"]
    assert matched(truth, {"why": "Clear.", "stars": "5", "place": "oslo"}, joined=columns).right
    assert not matched(truth, {"why": "Clear."} | truth).right and not matched(truth, truth | {"stars": "5"}).right


def test_a_price_keeps_its_digits_and_may_be_answered_as_a_number():
    rows = [{"total": "10.50", "version": "3.10"}, {"total": "3", "version": "2"}]
    fields.join(rows, {"total": "total", "version": "version"}, "a")
    truth, columns = json.loads(rows[0]["a"]), ["total", "version"]
    assert (
        truth == {"total": "10.50", "version": "3.10"} and matched(truth, truth | {"total": 10.5}, joined=columns).right
    )
    assert not matched(truth, truth | {"version": "3.1"}, joined=columns).right


def test_several_columns_become_one_typed_object_also_on_new_rows(tmp_path):
    lines = [f'Text {n},{n % 2 == 0},{n % 3},0{n},"{["a", "b"][: n % 3] or ""}"' for n in range(12)]
    (old := tmp_path / "old.csv").write_text("\n".join(["text,urgent,stars,zip,tags", *lines]))
    (new := tmp_path / "new.csv").write_text("\n".join(["text,a,b,c,d", *(f"New {line}" for line in lines)]))
    data = read_dataset(Data(path=str(old), target=["urgent", "stars", "zip", "tags"]), seed=0)
    answers = {row["text"]: json.loads(row["answer"]) for rows in data.splits.values() for row in rows}
    assert answers["Text 2"] == {"urgent": True, "stars": 2, "zip": "02", "tags": ["a", "b"]}
    assert data.fields == {"urgent": ["false", "true"], "stars": ["0", "1", "2"], "zip": [], "tags": []}
    renewed = with_new_test(data, Data(path=str(new), inputs="text", target=list("abcd")), seed=0)
    assert {row["text"][4:]: json.loads(row["answer"]) for row in renewed.splits["test"]} == answers
