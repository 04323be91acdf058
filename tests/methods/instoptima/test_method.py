import asyncio
from collections import Counter

import pytest
from numpy.random import default_rng

from evoray.backends.chat import Reply
from evoray.engine.specs import read_spec
from evoray.methods.instoptima.archive import InstOptimaArchive
from evoray.methods.instoptima.strategy import NEWCOMER, InstOptima
from evoray.operators.text.writer import Writer
from evoray.prompts.instruction import Instruction
from evoray.search import operators
from evoray.search.candidates import Candidate, Generation, Score
from evoray.search.operators import Rejected
from evoray.spec.common import ONLY_SET
from tests.support import SMALL_SEARCH, context_of, steady, tickets

DATA = tickets()
TRAIN = DATA.splits["train"]


def member(name, accuracy, length, examples=(), operator="given"):
    score = Score({"accuracy": accuracy, "length": length})
    return Candidate(name, 0, operator, (), Instruction(f"Sort it, {name}.", tuple(examples)).genome, score)


def method(asked=None, reply=None, **overrides):
    async def ask(request):
        (asked if asked is not None else []).append(request)
        body = steady({"messages": request.messages, "seed": request.seed})[1]
        return Reply(reply or body["choices"][0]["message"]["content"])

    spec = read_spec(SMALL_SEARCH, {"objectives": ["accuracy", "length"], "examples": 2, "replacement": 0} | overrides)
    return InstOptima(spec, Writer(ask, DATA, 1.0, spec.guidance, spec.examples))


def front_of(candidates, spec):
    archive = InstOptimaArchive(context_of(spec, {ONLY_SET: tickets()}))
    archive.add(Generation(0, tuple(candidates), (), {}))
    return archive.front


def made(proposal, seed=0):
    return Instruction.of(asyncio.run(operators.made(proposal, default_rng(seed))).genome)


PARENTS = [member("a", 0.61, 300, TRAIN[:2]), member("b", 0.42, 200, TRAIN[2:4]), member("c", 0.3, 100, TRAIN[4:5])]


def test_each_member_mates_in_turn_with_a_random_other_by_a_random_operator():
    proposals = method(population=600).propose(PARENTS, default_rng(0))
    assert [proposal.parents[0].id for proposal in proposals] == list("abc") * 200
    assert len({proposal.parents[0].id + proposal.parents[1].id for proposal in proposals if proposal.parents[1:]}) == 6
    counts = Counter(proposal.operator for proposal in proposals)
    assert len(counts) == 4 and all(120 < count < 180 for count in counts.values())


def test_each_operator_changes_its_own_part_alone():
    sizes = set()
    for seed, proposal in enumerate(method(population=80).propose(PARENTS, default_rng(0))):
        child, parent = made(proposal, seed), Instruction.of(proposal.parents[0].genome)
        assert (child.definition != parent.definition) == proposal.operator.startswith("definition")
        assert len(child.examples) <= 2
        if proposal.operator.startswith("definition"):
            assert child.examples == parent.examples
        elif proposal.operator == "example crossover":
            assert all(any(each in p.genome["examples"] for p in proposal.parents) for each in child.examples)
        else:
            assert child.examples != parent.examples
            sizes.add(len(child.examples) - len(parent.examples))
    assert sizes == {-1, 0, 1}


@pytest.mark.parametrize("guidance", [True, False])
def test_every_operator_shows_the_scores_unless_guidance_is_off(guidance):
    asked = []
    for seed, proposal in enumerate(
        method(asked, population=40, guidance=guidance).propose(PARENTS[:2], default_rng(0))
    ):
        made(proposal, seed)
    assert len({request.turns[0] for request in asked}) == 4
    for request in asked:
        shown = any(scores in request.turns[-1] for scores in ("61%, 300 characters", "42%, 200 characters"))
        assert shown == ("accuracy" in "".join(request.turns)) == ("perplexity" in request.turns[0]) == guidance


def test_founders_are_the_given_instruction_and_its_mutations_with_train_examples():
    founders = [
        made(proposal, seed) for seed, proposal in enumerate(method(population=20).initial_population(default_rng(0)))
    ]
    assert founders[0] == Instruction(read_spec(SMALL_SEARCH).instructions[0])
    assert {len(founder.examples) for founder in founders} == {0, 1, 2}
    assert all(example in TRAIN for founder in founders for example in founder.examples)


@pytest.mark.parametrize(("reply", "reason"), [("Is this email spam?", "off topic"), ("Sort  it, a.", "duplicate")])
def test_an_echo_of_the_request_is_no_child(reply, reason):
    mutate = method(reply=reply).writer.mutate_definition
    with pytest.raises(Rejected, match=reason):
        asyncio.run(mutate(Instruction("Sort it, a."), "", default_rng(0)))


def test_newcomers_replace_members_of_the_front_and_the_result_keeps_the_best():
    instoptima = method(population=4, replacement=1)
    assert [proposal.operator for proposal in instoptima.propose(PARENTS, default_rng(0))][4:] == [NEWCOMER] * 3
    children = [member("dominated", 0.2, 400), *(member(f"new{n}", 0.1, 500, operator=NEWCOMER) for n in range(3))]
    population = instoptima.select(PARENTS, children, default_rng(0))
    assert {each.id for each in population} == {"dominated", "new0", "new1", "new2"}
    assert front_of(PARENTS + children, instoptima.spec) == PARENTS


def test_the_best_is_recommended_and_ties_go_to_the_shorter_then_the_older():
    candidates = [member("start", 0.5, 9), member("long", 0.7, 30), member("old", 0.7, 20), member("young", 0.7, 20)]
    front = front_of(candidates, method(objectives=["accuracy"]).spec)
    assert [each.id for each in front] == ["old", "young", "long"]
