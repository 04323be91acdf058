import math

import numpy as np
import pytest
import torch

from evoray.weights.judging import judge_for
from tests.weights.support import breeder

LOGITS = torch.tensor([[0.8, 0.2], [0.4, 0.6], [0.1, 0.9], [0.3, 0.7]]).log()
TARGETS = np.array([0, 0, 1, 1])


def sureness(truth, predicted, probabilities):
    return probabilities["spam"][truth == "spam"].mean()


def undefined(truth, predicted):
    return math.nan


def test_metrics_and_functions_see_the_same_predictions():
    names = ["f1", "sklearn.metrics:matthews_corrcoef", f"{__name__}:sureness"]
    values = judge_for(names, ["ham", "spam"]).measure(LOGITS, TARGETS)
    assert [values[name] for name in names] == pytest.approx([(2 / 3 + 4 / 5) / 2, 1 / math.sqrt(3), 0.8])
    assert (values["accuracy"], values["loss"]) == pytest.approx((0.75, -math.log(0.8 * 0.4 * 0.9 * 0.7) / 4))


def test_a_function_that_gives_no_number_gives_no_score(rows):
    made = breeder(rows, objectives=[f"{__name__}:undefined"])
    assert "had no finite" in made.score([], "train").error


def test_each_set_is_an_objective_and_plain_names_are_their_mean(rows):
    two = {("a", "train"): rows["", "train"], ("b", "train"): rows["", "test"]}
    values, alone = breeder(two).score([], "train").values, breeder(rows)
    a, b = (alone.score([], split).values["accuracy"] for split in ("train", "test"))
    assert (values["a"], values["b"], values["accuracy"]) == (a, b, (a + b) / 2)
