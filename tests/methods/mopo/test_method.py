from collections import Counter

import pytest
from numpy.random import default_rng

from evoray.methods.mopo import layer2
from evoray.methods.mopo.archive import MopoArchive
from evoray.methods.mopo.strategy import Mopo, selection
from evoray.operators.text.templates import TemplateEditor
from evoray.search.candidates import Generation
from tests.methods.mopo.support import WARM, candidate, spec_of
from tests.support import context_of

POPULATION = [candidate("a", 0.9, 0.1), candidate("b", 0.6, 0.6), candidate("c", 0.1, 0.9), candidate("d", 0.2, 0.2)]


def proposals(finished=1, seed=0, **settings):
    spec = spec_of(**{"variation": ["sentence", "combine", "word"], "offspring": 1000} | settings)
    last = Generation(finished, (), (), {}, [vars(each) for each in layer2.starting(spec.variation)])
    return Mopo(spec, TemplateEditor(spec.placeholder, spec.conditions, 1, None, None), None, last).propose(
        POPULATION, default_rng(seed)
    )


def kinds(proposed):
    return Counter(proposal.operator.partition(":")[0] for proposal in proposed)


def pairs(proposed):
    return {
        "".join(sorted(each.id for each in proposal.parents)) for proposal in proposed if len(proposal.parents) == 2
    }


def test_each_family_meets_each_layer_2_prompt_and_has_three_children():
    assert kinds(proposals()) == {"sentence": 4 * 3 * 3, "combine": 1 * 3 * 3, "word": 4 * 3}


def test_the_cap_on_offspring_cuts_each_kind_alike():
    assert kinds(proposals(offspring=18)) == {"sentence": 6, "combine": 6, "word": 6}


@pytest.mark.parametrize("variation", [["sentence", "word"], ["combine"], ["word"]])
def test_an_ablation_leaves_its_operators_out(variation):
    assert set(kinds(proposals(variation=variation))) == set(variation)


def test_the_winners_of_the_objectives_are_combined_and_at_first_random_members():
    assert pairs(proposals()) == {"ac"}
    assert pairs(proposals(objectives=[WARM])) == {"ab"}
    assert len({pair for seed in range(20) for pair in pairs(proposals(finished=0, seed=seed))}) > 3


def test_each_objectives_best_survives_beside_what_nsga_ii_keeps():
    names = [f"m:{letter}" for letter in "xyz"]
    members = [candidate(name, 0, 0) for name in names]
    for member in members:
        member.score.values.update({name: float(name == member.id) for name in names})
    assert {each.id for each in selection(members, spec_of(objectives=names, population=2))} == set(names)
    assert {each.id for each in selection(POPULATION, spec_of())} == {"a", "b", "c"}


def test_the_layer_2_prompt_whose_children_fared_worst_goes_and_an_untried_one_stays():
    templates = [layer2.Template(name, "sentence", name) for name in "abcde"]
    kept = layer2.selected(templates, dict.fromkeys("abcd", 3), {"a": 1, "c": 3, "d": 2})
    records = [(each.id, each.births, each.survivors) for each in layer2.tried(kept, "sentence")]
    assert records == [("c", 3, 3), ("d", 3, 2), ("a", 3, 1)]
    turns = ["".join(each.id for each in layer2.in_turn(kept, "sentence", number)) for number in (1, 2)]
    assert turns == ["ceda", "ecda"]


def test_the_best_mean_is_a_finalist_and_is_recommended_though_crowding_drops_it():
    spec, members = spec_of(population=2), POPULATION[:3]
    members += [candidate("late", 0.7, 0.7, generation=1, operator="word:add")]
    assert {each.id for each in selection(members, spec)} == {"a", "c"}
    archive = MopoArchive(context_of(spec))
    archive.add(Generation(0, tuple(members), (), {}))
    assert ([each.id for each in archive.front], archive.start.id) == (["late", "a", "c"], "b")
