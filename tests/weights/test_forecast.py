"""EGA's racing: which children a few rows rule out."""

import numpy as np
import pytest
import torch
from numpy.random import default_rng

from evoray.methods.ega.racing import margins
from evoray.weights.forecast import rows_to_rule_out
from tests.weights.support import spec_of

ROWS = 3072


def family(seed, noise, gain=0.0):
    """Two parents that are right on about 58% of the rows, and a child between them with noise of its own."""
    rng = default_rng(seed)
    near = rng.normal(0.2, 1, ROWS)
    far = near + rng.normal(0, 0.05, ROWS)
    return [near, far], 0.75 * near + 0.25 * far + rng.normal(gain, noise, ROWS), rng.integers(2, size=ROWS)


def ruled_out(parents, child, targets, bar):
    return rows_to_rule_out(child.__getitem__, parents, targets, bar, default_rng(0))


@pytest.mark.parametrize(("noise", "behind"), [(0.003, 0), (0.05, 0.01), (2, 0.06)])
def test_a_child_that_does_not_exceed_the_bar_is_mostly_ruled_out_within_a_sixth_of_the_rows(noise, behind):
    families = [family(seed, noise) for seed in range(10)]
    rows = [ruled_out(*each, np.mean(each[1] > 0) + behind) for each in families]
    assert rows.count(None) <= 2 and max(filter(None, rows)) <= ROWS / 6


def test_a_child_that_exceeds_the_bar_by_a_single_row_is_ruled_out_at_most_one_time_in_twenty():
    families = [family(seed, noise) for seed in range(40) for noise in (0, 0.003, 0.05, 0.5, 2)]
    assert np.mean([bool(ruled_out(*each, (np.sum(each[1] > 0) - 1) / ROWS)) for each in families]) <= 0.05


def test_a_child_that_is_better_than_both_parents_is_kept():
    parents, child, targets = family(0, 0.05, gain=0.1)
    assert ruled_out(parents, child, targets, max(np.mean(each > 0) for each in parents)) is None


def test_few_rows_and_an_overflow_rule_out_nothing():
    parents, child, targets = family(0, 0.05)
    assert ruled_out([each[:100] for each in parents], child[:100], targets[:100], 1) is None
    assert ruled_out(parents, child * np.nan, targets, 1) is None


def test_a_margin_is_the_lead_of_the_true_label_over_the_best_other():
    assert margins(torch.tensor([[3.0, 1, 2], [3, 1, 2]]), np.array([0, 1])).tolist() == [1, -2]


def test_only_accuracy_races_and_only_with_a_mutation_that_a_sample_would_show():
    others = ({"racing": False}, {"objectives": ["f1"]}, {"mutation.share": 1e-6})
    assert spec_of("ega").races and not any(spec_of("ega", **keys).races for keys in others)
