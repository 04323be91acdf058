import numpy as np
import pytest
from numpy.random import default_rng

from evoray.data.columns import holds_labels
from evoray.search.metrics import label_metrics
from evoray.search.outcomes import Outcome, columns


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
