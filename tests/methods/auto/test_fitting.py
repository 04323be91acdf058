"""Scores out of fold are those of a head that never saw the row."""

import numpy as np
import pytest
from sklearn.linear_model import Ridge

from evoray.evaluators.system import fitting
from evoray.evaluators.system.fitting import OUT_OF_FOLD, centroids, readout_head, ridge, stacked
from evoray.systems.features import scores

RNG = np.random.default_rng(0)
TRUTHS = np.arange(60) % 3
TARGETS = np.eye(3)[TRUTHS]
INPUTS = RNG.normal(size=(60, 8)) + 2 * np.eye(8)[TRUTHS]


def test_a_centroids_score_out_of_fold_is_that_of_a_fit_without_the_row():
    others = centroids(INPUTS[1:], TARGETS[1:])
    assert centroids(INPUTS, TARGETS)[OUT_OF_FOLD][0] == pytest.approx(scores(others, INPUTS[:1])[0], abs=1e-5)


@pytest.mark.parametrize(("exact_rows", "fold"), [(4000, 1), (50, 12)])
def test_a_ridges_score_out_of_fold_is_that_of_a_fit_without_its_fold(monkeypatch, exact_rows, fold):
    monkeypatch.setattr(fitting, "EXACT_ROWS", exact_rows)
    monkeypatch.setattr(fitting, "PENALTIES", np.array([3.0]))
    expected = Ridge(3).fit(INPUTS[fold:], TARGETS[fold:]).predict(INPUTS[:fold])
    assert ridge(INPUTS, TARGETS)[OUT_OF_FOLD][:fold] == pytest.approx(expected, abs=1e-6)


def test_a_readout_does_not_depend_on_the_scale_or_the_offset_of_a_dimension():
    stretched = INPUTS * np.logspace(-2, 3, 8) + 50
    plain = scores(readout_head(INPUTS, TARGETS), INPUTS)
    assert scores(readout_head(stretched, TARGETS), stretched) == pytest.approx(plain, abs=0.01)


def test_a_blend_ignores_a_signal_that_is_noise():
    truths = np.arange(600) % 3
    stack, _ = stacked([np.eye(3)[truths] + RNG.normal(size=(600, 3)), RNG.normal(size=(600, 3))], truths)
    assert stack["weights"][0] > 0.7 and abs(stack["weights"][1]) < 0.15
