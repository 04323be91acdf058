"""The one grader of rows, as InstOptima sums its outcomes up."""

import asyncio

import pytest

from evoray.backends.chat import NO_ROOM, Reply
from evoray.data.dataset import Dataset
from evoray.engine.specs import read_spec
from evoray.evaluators.prompt.grading import Grader
from evoray.methods.instoptima.objectives import metrics_of, with_performance
from evoray.search.candidates import Score
from evoray.search.outcomes import Unscorable
from tests.support import SMALL_SEARCH


def scored(truth, replies, labels=("a", "b"), match=None):
    rows = [{"x": str(place), "y": answer} for place, answer in enumerate(truth)]
    data = Dataset(["x"], "y", labels, dict.fromkeys(("train", "validation", "test"), rows))
    given = [Reply(each) if isinstance(each, str) else each for each in replies]
    spec = read_spec(SMALL_SEARCH, {"objectives": ["performance"], "match": match})
    try:
        return with_performance(asyncio.run(Grader(spec, data, metrics_of(spec, data)).grade(given, rows)), spec, data)
    except Unscorable as unscorable:
        return Score(error=str(unscorable))


def test_performance_is_the_reciprocal_of_the_four_metrics():
    f1, precision, recall = (4 / 5 + 2 / 3) / 2, (1 + 1 / 2) / 2, (2 / 3 + 1) / 2
    expected = {"accuracy": 0.75, "f1": f1, "precision": precision, "recall": recall}
    assert scored("aaab", "aabb").values == pytest.approx(expected | {"performance": 1 / sum(expected.values())})


def test_all_wrong_is_a_finite_performance():
    assert scored("ab", "ba").values["performance"] == 1000


def test_numbers_are_matched_as_numbers_and_not_by_rouge():
    assert scored(["7", "9"], ["3 + 4 = 7", "The answer is 9."], (), "number").values["performance"] == 1


def test_refused_and_unmatched_rows_count_as_wrong_and_are_named():
    score = scored("aaaa", ["a", Reply(failure="refusal"), "no idea", Reply("<think>a", cut_off=True)])
    assert score.values["accuracy"] == 0.25 and not score.unanswered
    assert score.caveats == {"unanswered: refusal": 1, "answered with no label": 1, NO_ROOM: 1}


def test_a_row_that_a_server_failed_on_counts_neither_way():
    score = scored("aaaaa", ["a", Reply(failure="HTTP 503", unanswered=True), "a", "a", "b"])
    assert (score.values["accuracy"], score.unanswered, score.caveats) == (0.75, [1], {"unanswered: HTTP 503": 1})
    assert [place for _, place, _ in score.details["mistakes"]] == [4]


def test_too_few_answers_are_no_score():
    score = scored("ab", [Reply(failure="refusal")] * 2)
    assert (score.values, score.error) == ({}, "no row was answered: refusal")
    lost = Reply(failure="timeout", unanswered=True)
    assert scored("aaa", ["a", lost, lost]).error == "most rows got no answer (unanswered: timeout)"


def test_an_empty_summary_is_named():
    assert scored("ab", ["a", " "], labels=()).caveats == {"empty reply": 1}


@pytest.mark.parametrize(
    ("truth", "answer", "rouge1"),
    [
        ("cats eat fish", "Cats eat", 0.8),
        ("γάτες", "γάτες", 1),
        ("图书馆周一关门", "图书馆周二关门", 6 / 7),
        ("हिन्दी भाषा", "हिन्दी", 2 / 3),
    ],
)
def test_summaries_are_scored_by_rouge_in_any_script(truth, answer, rouge1):
    values = scored([truth], [answer], labels=()).values
    assert values["rouge1"] == pytest.approx(rouge1)
    assert values["performance"] == pytest.approx(1 / (values["rouge1"] + values["rouge2"] + values["rougeL"]))
