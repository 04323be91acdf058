import math

import pytest

from evoray.search.candidates import Candidate, Objective, Score
from evoray.search.racing import presumed, promising, rows_a_child, rungs
from evoray.search.trials import blocks_of

AIMS = [Objective("accuracy", True), Objective("cost", False)]


def scored(name, accuracy, cost):
    return Candidate(name, 0, "", (), {}, Score({"accuracy": accuracy, "cost": cost}))


def raced(name, accuracy, cost):
    forecast = {"accuracy": accuracy, "cost": cost}
    return Candidate(name, 1, "", (), {}, Score(dropped=True, details={"forecast": forecast}))


@pytest.mark.parametrize("rows", [1, 32, 33, 300, 5000])
def test_the_blocks_cover_each_row_once_and_are_of_like_size(rows):
    blocks = blocks_of(rows)
    assert [row for block in blocks for row in block] == list(range(rows))
    assert max(map(len, blocks)) <= min(32, min(map(len, blocks)) + 1)


def test_the_rungs_end_before_half_of_the_rows():
    assert (rungs(4, 100), rungs(12, 300), rungs(12, 23)) == ([4, 12, 36], [12, 36, 108], [])
    assert rows_a_child([12, 36, 108]) == 12 + 24 / 3 + 72 / 9


def test_a_forecast_stands_in_for_values_only_where_it_is_asked_for():
    child = raced("child", 0.8, 9)
    assert not child.score.values and presumed(child).score.values == {"accuracy": 0.8, "cost": 9}


def test_the_most_accurate_take_turns_with_those_that_add_most_and_the_dominated_promise_nothing():
    children = [raced("worse", 0.6, 50), raced("good", 0.75, 60), raced("cheap", 0.69, 20), raced("best", 0.8, 70)]
    found = promising([*children, raced("equal", 0.7, 50)], [scored("rival", 0.7, 50)], AIMS, {})
    assert [each.id for each in found] == ["best", "cheap", "good"]


@pytest.mark.parametrize("place", range(3))
def test_the_leading_child_promises_most_wherever_it_stands(place):
    children = [raced("worse", 0.6, 50), raced("good", 0.75, 50)]
    children.insert(place, raced("best", 0.8, 50))
    assert [each.id for each in promising(children, [scored("rival", 0.7, 50)], AIMS, {})] == ["best", "good"]


def test_a_child_that_breaks_a_limit_promises_nothing_unless_it_is_the_nearest_so_far():
    children, limits = [raced("far", 0.9, 90), raced("near", 0.1, 45)], {"cost": (-math.inf, 40)}
    assert not promising(children, [scored("within", 0.2, 40)], AIMS, limits)
    assert [each.id for each in promising(children, [scored("over", 0.7, 50)], AIMS, limits)] == ["near"]
