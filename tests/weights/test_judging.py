import math

import numpy as np
import pytest
import torch

from evoray.weights.judging import judge_for
from evoray.weights.problem import PICKING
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


def fragile(truth, predicted):
    if len(truth) > 8:
        raise KeyError("billing")
    return 1


def agreement(truth, predicted):
    return (truth == predicted).mean()


def test_an_exception_in_a_function_fails_the_member_and_not_its_actor(rows):
    made = breeder(rows, objectives=[f"{__name__}:fragile"])
    assert made.score([], "train").error == f"made {__name__}:fragile fail with KeyError: 'billing'"


@pytest.mark.parametrize("objective", ["accuracy", f"{__name__}:agreement"])
def test_one_half_of_validation_picks_a_challenger_and_the_other_confirms_it(rows, objective):
    made = breeder(rows, objectives=[objective])
    right = made.network.predict(("", "validation")).argmax(dim=1).numpy() == rows["", "validation"].targets
    assert made.score([], "validation").details[PICKING] == pytest.approx(right[:6].mean())
    assert made.score([], "confirmation").details["columns"][objective] == pytest.approx(right[6:].astype(float))
