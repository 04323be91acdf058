import numpy as np
import pytest
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance
from pymoo.util.nds.non_dominated_sorting import NonDominatedSorting

from evoray.search.candidates import Candidate, Objective, Score
from evoray.search.pareto import best_first, crowding, front, ranks, survivors

SEEDS = range(40)


def awkward(seed):
    """Few distinct values, so ties and duplicates abound, with some constant objectives and invalid rows."""
    rng = np.random.default_rng(seed)
    costs = rng.integers(0, 4, (rng.integers(1, 30), rng.integers(1, 5))).astype(float)
    costs[:, rng.random(costs.shape[1]) < 0.2] = 7
    broken = rng.random(costs.shape) < 0.04
    costs[broken] = rng.choice([np.nan, np.inf, -np.inf], broken.sum())
    return costs


def candidates(*rows):
    return [Candidate(str(place), 0, "given", (), {}, Score(row)) for place, row in enumerate(rows)]


@pytest.mark.parametrize("seed", SEEDS)
def test_ranks_agree_with_pymoo(seed):
    costs = np.nan_to_num(awkward(seed), posinf=9, neginf=-9)
    assert ranks(costs).tolist() == NonDominatedSorting().do(costs, return_rank=True)[1].tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rank_is_one_behind_the_worst_dominator_and_invalid_rows_come_last(seed):
    costs = awkward(seed)
    rank, valid = ranks(costs), np.isfinite(costs).all(axis=1)
    for row in np.flatnonzero(valid):
        dominators = valid & (costs <= costs[row]).all(axis=1) & (costs < costs[row]).any(axis=1)
        assert rank[row] == rank[dominators].max(initial=-1) + 1
    assert (rank[~valid] == rank[valid].max(initial=-1) + 1).all()


@pytest.mark.parametrize("seed", SEEDS)
def test_crowding_agrees_with_pymoo(seed):
    rng = np.random.default_rng(seed)
    costs = rng.random((rng.integers(3, 30), rng.integers(2, 5))) * 100
    np.testing.assert_allclose(crowding(costs), calc_crowding_distance(costs))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_is_complete_follows_the_fronts_and_ignores_units(seed):
    costs = awkward(seed)
    order = best_first(costs)
    assert sorted(order) == list(range(len(costs)))
    assert (np.diff(ranks(costs)[order]) >= 0).all()
    assert best_first(costs * 64.0 ** np.arange(costs.shape[1]) + 5).tolist() == order.tolist()


def test_a_constant_objective_protects_nobody():
    assert crowding(np.array([[1.0, 5], [0, 5], [4, 5], [2, 5]])).tolist() == [0.25, np.inf, np.inf, 0.375]


def test_a_duplicate_goes_before_any_distinct_member_of_its_front():
    assert best_first(np.array([[0.0, 9], [0, 9], [4, 4], [9, 0]])).tolist() == [0, 3, 2, 1]


def test_one_objective_keeps_the_best_and_ties_go_to_the_earlier():
    pool = candidates({"a": 1}, {"a": 3}, {}, {"a": 3}, {"a": 2})
    assert [each.id for each in survivors(pool, [Objective("a", maximize=True)], 4)] == ["1", "3", "4", "0"]


def test_the_front_respects_directions_and_has_no_failed_candidate():
    objectives = [Objective("a", maximize=True), Objective("b", maximize=False)]
    pool = candidates({"a": 1, "b": 1}, {"a": 2, "b": 2}, {"a": 1, "b": 2}, {"a": float("nan"), "b": 0})
    assert [each.id for each in front(pool, objectives)] == ["0", "1"]
    assert front(candidates({}), objectives) == front([], objectives) == []
