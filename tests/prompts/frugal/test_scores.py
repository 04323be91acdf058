from fractions import Fraction

import numpy as np
import pytest
from numpy.random import default_rng

from evoray.data.columns import holds_labels
from evoray.data.metrics import label_metrics
from evoray.prompts.frugal.finals import recommended
from evoray.prompts.frugal.outcomes import Outcome, columns
from evoray.prompts.matching import is_number, number_in, plain
from evoray.search.interfaces import Candidate, Score
from evoray.specfile import read_spec


@pytest.mark.parametrize(
    ("answer", "number"),
    [
        ("She has 3 + 4 = 7 apples.", 7),
        ("It costs $1,250.00.", 1250),
        ("48/2 = 24\n#### 72", 72),
        ("So $\\boxed{1{,}200}$ in 3 days", 1200),
        ("The answer is **-5**, after 2 steps.", -5),
        ("The answer is 3 * 6 = 18.", 18),
        ("Answer: 18. It took 2 steps.", 18),
        ("It fell to \u22124 degrees", -4),
        ("pages 3-4", 4),
        ("about .5 or 3/4", Fraction(3, 4)),
        ("1,2,3", 3),
        ("Here is the answer:\n\n1. Add 9 and 9.\nSo she makes $18.", 18),
        ("Answer: 18\n- 16 eggs are laid\n- 9 are sold", 18),
        ("Answer: 16 eggs minus 7 is 9, so she makes $18.", 18),
        ("She makes **$18** from 9 eggs.", 18),
        ("\\boxed{\\frac{1}{2}}", Fraction(1, 2)),
        ("The answer is $-5$ after 3 days", -5),
        ("I do not know...", None),
    ],
)
def test_the_number_of_an_answer(answer, number):
    assert number_in(answer) == number


def test_true_numbers_and_exact_answers():
    assert all(map(is_number, ["7", "-0.5", "$1,000", "12%", "Half of 4\n#### 2"]))
    assert not any(map(is_number, ["7 cats", "v1.2", "2020-01-01"]))
    assert plain('The answer is: **"New  York."**') == plain("new york") != plain("York")
    assert plain("C++") != plain("C#") and plain("-5") != plain("5")


def test_amounts_are_no_labels_but_numbered_classes_are():
    amounts = (default_rng(0).lognormal(3, 1.2, 500)).astype(int)
    assert not holds_labels([{"y": str(each)} for each in amounts], "y")
    assert holds_labels([{"y": str(each % 77 * 100)} for each in range(500)], "y")


@pytest.mark.parametrize("seed", range(5))
def test_macro_metrics_by_row_have_the_mean_of_scikit_learn_and_the_spread_of_a_bootstrap(seed):
    rng = default_rng(seed)
    truth = rng.choice(list("abc"), 200, p=[0.6, 0.25, 0.15])
    answers = np.where(rng.random(200) < 0.5, truth, rng.choice(["a", "b", "z", ""], 200))
    found = columns([Outcome(labels=pair) for pair in zip(truth, answers, strict=True)], ["f1", "precision", "recall"])
    expected = label_metrics(truth, answers)
    assert all(column.mean() == pytest.approx(expected[name]) for name, column in found.items())
    resampled = [label_metrics(truth[rows], answers[rows])["f1"] for rows in rng.integers(200, size=(60, 200))]
    assert found["f1"].std() / 200**0.5 == pytest.approx(np.std(resampled), rel=0.3)


def test_the_cheapest_that_is_not_clearly_worse_is_recommended():
    def member(right, cost):
        rows = (np.arange(200) < right).tolist()
        values = {"accuracy": right / 200, "cost": cost, "length": 1}
        return Candidate(str(right), 0, "", (), {}, Score(values, details={"columns": {"accuracy": rows}}))

    spec = read_spec("prompt", {"data.path": "x", "objectives": ["cost", "accuracy"]})
    assert recommended([member(160, 90), member(159, 50), member(158, 40), member(150, 10)], spec).id == "158"
