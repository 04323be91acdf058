import math

import numpy as np
import pytest
from numpy.random import default_rng

from evoray.search.interfaces import Objective
from evoray.search.racing import Rival, blocks_of, is_hopeless, rounds

OBJECTIVES = [Objective("accuracy", True), Objective("cost", False)]
RIVAL = {"accuracy": np.tile([1.0, 1, 1, 0], 80), "cost": np.arange(320.0) % 40 + 50}


def hopeless(accuracy, extra_cost, limits=None):
    seen = {name: column[:32] for name, column in RIVAL.items()}
    child = {"accuracy": np.resize(accuracy, 32).astype(float), "cost": seen["cost"] + extra_cost}
    return is_hopeless(child, [Rival(RIVAL, seen)], OBJECTIVES, limits or {})


@pytest.mark.parametrize("rows", [1, 32, 33, 300, 5000])
def test_the_rounds_cover_each_row_once_in_blocks_of_like_size(rows):
    blocks = [block for each in rounds(blocks_of(rows)) for block in each]
    assert [row for block in blocks for row in block] == list(range(rows))
    assert max(map(len, blocks)) <= min(32, min(map(len, blocks)) + 1)


def test_only_a_child_that_is_worse_and_no_cheaper_is_dropped():
    assert hopeless([1, 0, 0, 0], 0) and hopeless([1, 0, 0, 0], 9)
    assert not hopeless([1, 0, 0, 0], -1) and not hopeless([1], 9)
    assert not hopeless([1, 1, 1, 0], 9), "a tie on a few rows proves nothing"


def test_a_child_that_breaks_a_limit_is_dropped_however_good():
    assert hopeless([1], 20, {"cost": (-math.inf, 80)}) and not hopeless([1], 5, {"cost": (-math.inf, 80)})
    assert hopeless([1, 0, 0, 0], -9, {"accuracy": (0.7, math.inf)})


@pytest.mark.parametrize(("lead", "least", "most"), [(0.08, 0.75, 1), (-0.08, 0, 0.03)])
def test_clearly_better_children_mostly_finish_and_worse_ones_rarely(lead, least, most):
    rng, finished = default_rng(0), []
    for _ in range(200):
        rival = rng.random(320) < 0.6
        child = np.where(rng.random(320) < 0.4, rng.random(320) < 0.6 + lead / 0.4, rival) * 1.0
        looks = [blocks[-1].stop for blocks in rounds(blocks_of(320))][:-1]
        rivals = {n: [Rival({"accuracy": rival * 1.0}, {"accuracy": rival[:n] * 1.0})] for n in looks}
        finished.append(not any(is_hopeless({"accuracy": child[:n]}, rivals[n], OBJECTIVES[:1], {}) for n in looks))
    assert least <= np.mean(finished) <= most
