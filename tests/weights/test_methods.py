"""Mating, survival and who is reported, on scores alone."""

import asyncio
import math
from collections import Counter
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.random import default_rng

from evoray.engine.specs import definition_of
from evoray.methods.ega.strategy import Ega
from evoray.operators.weights.genetic import Genetic
from evoray.operators.weights.hybrid import Hybrid
from evoray.search.candidates import GIVEN, Candidate, Generation, Score
from evoray.search.trials import score_key
from evoray.weights.problem import PICKING, Checkpoint, CheckpointSet, key_of
from tests.support import context_of
from tests.weights.support import spec_of

RECIPES = {Ega: "ega", Genetic: "weights"}
SETS = {"data.path": None, "data.sets": {"a": "a.csv", "b": "b.csv"}}


def stock(headless=(), classifiers=()):
    checkpoints = [Checkpoint(f"{group}/{n}", group) for n, group in enumerate([*headless, *classifiers])]
    return CheckpointSet(checkpoints, [each.key for each in checkpoints[: len(headless)]], [], [], 1, 1, 1)


def genomes(proposals):
    return [proposal.make(None)["weights"] for proposal in proposals]


def member(name, generation=0, parents=(), groups=(), operator="crossover", **values):
    genome = {"parents": list(parents), "seed": name, "groups": groups or ([] if parents else ["x"])}
    return Candidate(
        name, generation, operator, parents, {"weights": genome}, Score({"loss": 1, "accuracy": 0.5} | values)
    )


def ids(members):
    return [each.id for each in members]


def test_the_ega_recipe_has_the_papers_settings():
    spec = spec_of("ega", **{"model.name": None})
    assert (spec.population, spec.generations, spec.mutation.probability) == (20, 100, 0.2)
    assert (spec.objectives, spec.adam_steps, spec.model.max_length, spec.data.limit.train) == (
        ["accuracy"],
        0,
        128,
        3072,
    )


@pytest.mark.parametrize(
    ("method", "settings", "checkpoints", "expected"),
    [
        (Ega, {}, stock(), {("random",): 20}),
        (Ega, {"founders": "x"}, stock(["wiki"] * 5 + ["news"] * 5), {("wiki",): 5, ("news",): 5, ("random",): 10}),
        (Ega, {}, stock(["bert"]), {("bert",): 20}),
        (Genetic, {}, stock(["bert"]), {("bert",): 20}),
        (Genetic, {}, stock([], "ab"), {("a",): 1, ("b",): 1, ("a", "b"): 1}),
    ],
)
def test_the_founders_follow_from_the_checkpoints(method, settings, checkpoints, expected):
    proposals = method(spec_of(RECIPES[method], **settings), checkpoints).initial_population(default_rng(0))
    assert Counter(tuple(genome["groups"]) for genome in genomes(proposals)) == expected


@pytest.mark.parametrize(("names", "pairs"), [("abcd", "ad bc cb da"), ("abc", "ac bb ca")])
def test_ega_mates_rank_i_with_rank_n_minus_i_plus_one(names, pairs):
    proposals = Ega(spec_of("ega", population=len(names)), stock()).propose(list(map(member, names)), default_rng(0))
    assert " ".join("".join(ids(proposal.parents)) for proposal in proposals) == pairs


def test_the_best_n_of_2n_survive_and_only_our_search_breaks_ties_by_loss():
    parents = [member("old", accuracy=0.7), member("poor", accuracy=0.1)]
    children = [member("surer", accuracy=0.7, loss=0.5), member("best", accuracy=0.8, loss=9)]
    for method, expected in ((Ega, ["best", "old"]), (Genetic, ["best", "surer"])):
        spec = spec_of(RECIPES[method], population=2)
        assert ids(method(spec, stock()).select(parents, children, None)) == expected


def test_our_search_mates_no_member_with_itself_unless_it_is_alone():
    method = Genetic(spec_of("weights", population=200), stock())
    proposals = method.propose(list(map(member, "abc")), default_rng(0))
    assert all(len(set(ids(proposal.parents))) == 2 for proposal in proposals)
    assert len(method.propose([member("a")], default_rng(0))) == 200


def archive_of(spec):
    return definition_of(spec.method).archive(context_of(spec))


def add(archive, population, validation):
    number = len(archive.history)
    new = tuple(each for each in population if each.generation == number)
    for each in new:
        if each.id in validation:
            archive.context.journal.add_score(score_key(each.genome, "validation"), Score(validation[each.id]))
    archive.add(Generation(number, new, tuple(population), {}))


def test_ega_recommends_the_best_on_validation_of_each_generations_fittest_beside_the_last():
    archive = archive_of(spec_of("ega", beta=0.5))
    wiki, news = member("wiki", groups=["wiki"], accuracy=0.6), member("news", groups=["news"], accuracy=0.4)
    add(archive, [wiki, news], {"wiki": {"accuracy": 0.5}, "news": {"accuracy": 0.9}})
    first = member("first", 1, ("wiki", "news"))
    add(archive, [first, wiki], {"first": {"accuracy": 0.7}})
    add(archive, [member("last", 2, ("first", "wiki")), first], {"last": {"accuracy": 0.6}})
    assert ids(archive.front) == ["first", "last"]
    assert archive.ancestry["first"] == {"wiki": 0.75, "news": 0.25}
    assert archive.ancestry["last"] == {"wiki": 0.75 * 0.75 + 0.25, "news": 0.75 * 0.25}
    assert archive.history[0]["train"]["accuracy"] == pytest.approx({"mean": 0.5, "deviation": 0.1, "best": 0.6})
    assert archive.history[2]["validation"]["accuracy"]["mean"] == pytest.approx(0.65)


def test_a_fittest_member_without_a_validation_score_gives_way_to_the_next():
    archive, population = archive_of(spec_of("ega")), (member("undefined"), member("next"))
    add(archive, population, {"next": {"accuracy": 0.5}})
    assert ids(archive.front) == ["next"]


def test_a_front_of_merges_is_judged_on_validation_and_stays_within_a_population():
    archive = archive_of(spec_of("weights", population=3, **SETS))
    given = [member(name, operator=GIVEN, a=0, b=0) for name in "ab"]
    add(archive, given, {"a": {"a": 0.9, "b": 0.5}, "b": {"a": 0.4, "b": 0.9}})
    for number, (a, b) in enumerate([(0.6, 0.85), (0.8, 0.8), (0.8, 0.8), (0.7, 0.7), (0.85, 0.6)], start=1):
        add(archive, [member(f"c{number}", number, ("a", "b"), a=0, b=0)], {f"c{number}": {"a": a, "b": b}})
    assert ids(archive.front) == ["c2", "a", "b"]
    assert (archive.start.id, list(archive.baselines)) == ("a", ["a", "b"])


@pytest.mark.parametrize(("generations", "children"), [(1, math.inf), (100, 25)])
def test_the_soup_of_the_last_generation_that_fits_takes_in_a_member_unless_that_makes_it_worse(generations, children):
    places = {"a": 0.1, "b": -0.2, "c": 3.0, "d": 0.25}
    members = [Candidate(name, 0, "", (), {"weights": {"name": name}}, Score()) for name in places]
    by_key = {key_of(each.genome): places[each.id] for each in members}

    class Store:
        async def examine(self, genome, split="train"):
            place = np.mean([by_key[key] for key in genome["weights"].get("parents", [key_of(genome)])])
            return Score({"accuracy": 1}, details={PICKING: -abs(place)})

        score = save = examine
        room = children

    method = Hybrid(spec_of("weights", generations=generations), None, Store())
    soup, *_ = asyncio.run(method.adapt(Generation(1, (), tuple(members), {}), None)).population
    assert (soup.operator, soup.parents) == ("soup", ("a", "b", "d"))


@pytest.mark.parametrize(("generations", "children"), [(4, math.inf), (100, 7)])
def test_the_hybrids_rates_begin_far_apart_stay_with_their_lines_and_decay_to_the_end(generations, children):
    spec, rng = spec_of("weights", population=4, generations=generations), default_rng(0)
    method = Hybrid(spec, None, SimpleNamespace(room=children))
    first = genomes(method.propose([member("founder")], rng))
    assert [each["rate"] for each in first] == pytest.approx([1, 2, 4, 8]) and "decay" not in first[0]
    lines = [Candidate(str(place), 3, "crossover", (), {"weights": plan}, Score()) for place, plan in enumerate(first)]
    last = genomes(method.propose(lines, rng))
    assert [each["parents"][0] for each in last] == [key_of(each.genome) for each in lines]
    assert all(
        0.5 < new["rate"] / old["rate"] < 2 and new["rate"] != old["rate"] for new, old in zip(last, first, strict=True)
    )
    assert {each["decay"] for each in last} == {0.75}


def test_the_hybrid_drops_only_its_worst_children_and_only_if_they_fall_behind_every_parent():
    select = partial(Hybrid(spec_of("weights", population=4), None, None).select, rng=default_rng(0))
    parents = [member("good", accuracy=0.9, loss=0.1), member("poor", loss=0.4)]
    children = [member(f"c{n}", 1, accuracy=0.8 - n / 10, loss=0.3 + n / 10) for n in range(4)]
    assert ids(select(parents, children[::-1])) == ["c0", "c1", "c2"]
    assert ids(select([member("start", loss=0.7)], children)) == ids(select([], children)) == ids(children)
    assert ids(select(parents, children[-1:])) == ["c3"] and select(parents, []) == parents


def test_founders_may_be_path_objects_as_pretrain_returns_them(tmp_path):
    spec = spec_of("ega", founders=[tmp_path, {"path": tmp_path.parent, "count": 1}])
    assert [each.path for each in spec.founders] == [str(tmp_path), str(tmp_path.parent)]
