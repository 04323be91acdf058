"""The rule for a recommendation, on simulated rows whose true accuracies are known."""

import asyncio

import numpy as np
import pytest
from numpy.random import default_rng

from evoray.search.candidates import Candidate, Score
from evoray.search.evidence import confidence_at, lead
from evoray.search.recommendation import Contest, recommend


def score(rows, unanswered=()):
    return Score(details={"columns": {"accuracy": list(rows)}}, unanswered=unanswered)


def recommended(members, confirmation, tolerance=0):
    """`members` are (validation accuracy, price) by id, the start first."""
    candidates = [
        Candidate(name, 0, "", (), {}, Score({"accuracy": a, "price": p})) for name, (a, p) in members.items()
    ]

    def value(name):
        return lambda member: member.score.values[name]

    async def compare(first, second, margin):
        return lead(score(confirmation[first.id]), score(confirmation[second.id]), "accuracy")

    best_first = sorted(candidates, key=value("accuracy"), reverse=True)
    calibrated = next((each for each in candidates if each.id == "calibrated"), None)
    contest = Contest(candidates[0], best_first, value("accuracy"), value("price"), tolerance, calibrated)
    return asyncio.run(recommend(contest, compare))


@pytest.mark.parametrize(
    ("rows", "others", "changes"), [(50, [0.685] * 60, range(6)), (300, [0.66] * 59 + [0.85], range(80, 101))]
)
def test_the_luckiest_of_many_is_seldom_recommended_and_a_better_one_usually_is(rows, others, changes):
    def search(rng):
        truth = dict(enumerate([0.7, *others]))
        members = {name: (np.mean(rng.random(rows) < chance), 1) for name, chance in truth.items()}
        return recommended(members, {name: rng.random(rows) < chance for name, chance in truth.items()}).member.id

    assert sum(search(default_rng(seed)) != 0 for seed in range(100)) in changes


@pytest.mark.parametrize(("tolerance", "member"), [(0, "start"), (0.02, "same"), (0.06, "same"), (0.1, "cheap")])
def test_accuracy_is_traded_for_cost_only_within_the_tolerance(tolerance, member):
    members = {"start": (0.88, 500), "same": (0.88, 499), "cheap": (0.82, 100)}
    confirmation = {name: np.arange(400) < 400 * accuracy for name, (accuracy, _) in members.items()}
    assert recommended(members, confirmation, tolerance).member.id == member


@pytest.mark.parametrize(
    ("calibrated", "reworded", "member"),
    [
        (0.7, 0.8, "reworded"),
        (0.7, 0.72, "calibrated"),
        (0.7, 0.7, "calibrated"),
        (0.7, 0.5, "calibrated"),
        (0.5, 0.5, "start"),
    ],
)
def test_new_words_get_no_credit_for_what_the_offsets_gain(calibrated, reworded, member):
    members = {"start": (0.5, 1), "calibrated": (0.7, 1), "reworded": (0.8, 1)}
    accuracies = {"start": 0.5, "calibrated": calibrated, "reworded": reworded}
    confirmation = {name: np.arange(100) < round(100 * accuracy) for name, accuracy in accuracies.items()}
    assert recommended(members, confirmation).member.id == member


def test_a_lead_allows_for_any_answer_to_the_unanswered_rows():
    rows = np.arange(100) < 60
    same = lead(score(rows), score(rows & (np.arange(100) >= 40), unanswered=range(40)), "accuracy")
    assert (same.mean, same.unanswered) == (0, 40) and same.low < 0 < same.high
    clear = lead(score(rows), score(np.arange(100) < 20, unanswered=[98, 99]), "accuracy")
    assert clear.low > 0.2


def test_the_chances_of_all_looks_sum_to_five_in_a_hundred():
    assert confidence_at(1) == 0.95
    assert 0.0499 < sum((1 - confidence_at(look)) / 2 for look in range(1, 1000)) < 0.05


@pytest.mark.parametrize("spread", [lambda rows: rows < 0.7, lambda rows: rows])
def test_twenty_equal_challengers_pass_in_few_searches_where_a_fixed_interval_lets_them_pass_in_many(spread):
    def is_fooled(rng, confidence):
        start, *others = (score(spread(rng.random(100))) for _ in range(21))
        leads = (lead(each, start, "accuracy", (), confidence(look)) for look, each in enumerate(others, start=1))
        return any(each.low > 0 for each in leads)

    rising, fixed = (
        sum(is_fooled(default_rng(n), each) for n in range(60)) for each in (confidence_at, lambda _: 0.95)
    )
    assert rising <= 3 and fixed >= 10
