import pytest

from evoray.data.dataset import Dataset
from evoray.llm.chat import Reply
from evoray.prompts.matching import match_label
from evoray.prompts.metrics import judge


def scored(truth, replies, labels=("a", "b")):
    data = Dataset(["x"], "y", labels, {"test": [{"y": answer} for answer in truth]})
    return judge([Reply(each) if isinstance(each, str) else each for each in replies], data, "test", {})


def test_performance_is_the_reciprocal_of_the_four_metrics():
    f1, precision, recall = (4 / 5 + 2 / 3) / 2, (1 + 1 / 2) / 2, (2 / 3 + 1) / 2
    expected = {"accuracy": 0.75, "f1": f1, "precision": precision, "recall": recall}
    assert scored("aaab", "aabb").values == pytest.approx(expected | {"performance": 1 / sum(expected.values())})


def test_all_wrong_is_a_finite_performance():
    assert scored("ab", "ba").values["performance"] == 1000


def test_rows_without_an_answer_count_as_wrong_and_are_named():
    score = scored("aaaa", ["a", Reply(failure="timeout"), "no idea", "<think>a"])
    assert score.values["accuracy"] == 0.25
    assert score.caveats == {"unanswered: timeout": 1, "answered with no label": 2}


def test_no_answer_at_all_is_no_score():
    score = scored("ab", [Reply(failure="refusal")] * 2)
    assert (score.values, score.error) == ({}, "no row was answered: refusal")


def test_an_empty_summary_is_named_and_only_empty_ones_are_no_score():
    assert scored("ab", ["a", " "], labels=()).caveats == {"unanswered: empty reply": 1}
    assert scored("ab", ["", "<think>So"], labels=()).error == "no row was answered: empty reply"


def test_summaries_are_scored_by_rouge_in_any_alphabet():
    score = scored(
        ["cats eat fish", "\u03b3\u03ac\u03c4\u03b5\u03c2"], ["Cats eat", "\u03b3\u03ac\u03c4\u03b5\u03c2"], labels=()
    )
    expected = {"rouge1": 0.9, "rouge2": 1 / 3, "rougeL": 0.9}
    assert score.values == pytest.approx(expected | {"performance": 1 / sum(expected.values())})


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("Positive.", "positive"),
        ("**very positive**", "very positive"),
        ("The review is very positive, I think", "very positive"),
        ("negative\nIt is far from positive.", "negative"),
        ("It isn't negative but positive", "positive"),
        ("Label: C++", "c++"),
        ("not positive", None),
        ("This is not a very positive review", None),
        ("positive or negative", None),
        ("positively", None),
        ("not **positive**", None),
        ("It is not 'positive'", None),
        ("It cannot be positive", None),
        ("I would not say it is positive", None),
        ("Mood: negative\nThe start was positive.", "negative"),
        ("Negative. Only the start was positive.", "negative"),
        ("Paid twice", "paid_twice?"),
    ],
)
def test_free_text_is_matched_to_a_label(answer, label):
    assert match_label(answer, ["positive", "very positive", "negative", "c++", "paid_twice?"]) == label


@pytest.mark.parametrize(
    ("answer", "label"),
    [
        ("I cannot give a class", None),
        ("There is no way to tell", None),
        ("No, it is off.", "no"),
        ("It is (A).", "A"),
        ("The answer is A because of this", "A"),
        ("No it does not", "no"),
    ],
)
def test_a_word_of_the_sentence_is_no_label(answer, label):
    assert match_label(answer, ["A", "B", "yes", "no"]) == label
