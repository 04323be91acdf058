import numpy as np
import pytest
import torch

from evoray.methods.ega.variation import breed
from evoray.weights.genome import Genes, choose
from evoray.weights.judging import OVERFLOW
from evoray.weights.problem import Plan
from tests.weights.support import breeder, flat, spec_of, tiny

NO_MUTATION = {"mutation.probability": 0}


def weights_of(seed, evolve=("all",)):
    model = tiny(seed=seed)
    return list(Genes(model, choose(model, evolve)).read())


@pytest.fixture(scope="module")
def parents():
    return weights_of(1), weights_of(2)


def child(made, parents, seed=0):
    return made.make(Plan(["near", "far"], seed), parents, True)[1:]


@pytest.mark.parametrize("beta", [0, 0.5, 1.2])
def test_the_two_children_are_those_of_the_papers_equations(rows, parents, beta):
    made, (one, two) = breeder(rows, beta=beta, **NO_MUTATION), map(flat, parents)
    assert np.allclose(flat(child(made, parents)), 0.5 * ((1 + beta) * one + (1 - beta) * two), atol=1e-6)
    assert np.allclose(flat(child(made, parents[::-1])), 0.5 * ((1 - beta) * one + (1 + beta) * two), atol=1e-6)


def test_a_fifth_of_egas_children_get_draws_from_minus_one_to_one_on_random_weights():
    model, spec = tiny(vocab_size=50), spec_of("ega", **{"mutation.share": 0.01, "mutation.reach": "all"})
    genes = Genes(model, choose(model, ["all"]))
    parent, changes = list(genes.read()), []
    for seed in range(300):
        breed(spec, genes, parent, parent, np.random.default_rng(seed))
        changes.append(flat(genes.read()) - flat(parent))
    mutated = np.array([change for change in changes if change.any()])
    assert 45 <= len(mutated) <= 75
    assert set(np.count_nonzero(mutated, axis=1)) == {round(0.01 * mutated.shape[1])}
    assert -1 <= mutated.min() < -0.99 and 0.99 < mutated.max() <= 1
    assert mutated.any(axis=0).mean() > 0.3


@pytest.mark.parametrize(("evolve", "mutated"), [("all", "bert.embeddings.word_embeddings"), ("head", "classifier")])
def test_ega_mutates_the_token_embeddings_unless_they_are_frozen(evolve, mutated):
    model, spec = tiny(vocab_size=50), spec_of("ega", **{"mutation.probability": 1, "mutation.share": 0.5})
    genes = Genes(model, choose(model, [evolve]))
    parent, before = list(genes.read()), {name: each.clone() for name, each in model.named_parameters()}
    breed(spec, genes, parent, parent, np.random.default_rng(0))
    changed = {name.rpartition(".")[0] for name, each in model.named_parameters() if not each.equal(before[name])}
    assert changed == {mutated}


@pytest.mark.parametrize(("per", "spread_within"), [("layer", False), ("weight", True)])
def test_beta_is_drawn_for_each_layer_or_each_weight(rows, parents, per, spread_within):
    layers = child(breeder(rows, "weights", beta=[0.2, 0.8], beta_per=per, **NO_MUTATION), parents)
    betas = []
    for mine, one, two in (map(flat, ([each] for each in three)) for three in zip(layers, *parents, strict=True)):
        apart = abs(one - two) > 0.05
        betas.append(((2 * mine - one - two)[apart] / (one - two)[apart]).round(3))
    assert all(0.199 <= each.min() <= each.max() <= 0.801 for each in betas)
    assert all((np.ptp(each) > 0.3) == spread_within for each in betas)
    assert len({each[0] for each in betas}) > 3


@pytest.mark.parametrize("size", [0.1, 100])
def test_scaled_mutation_follows_the_size_of_its_tensor(rows, size):
    name = "bert.embeddings.word_embeddings.weight"
    made = breeder(rows, "weights", [name], mutation={"probability": 1, "scale": 0.05})
    parent = [{name: np.full((30522, 16), size, np.float32)}]
    assert (flat(child(made, [parent, parent])) - size).std() == pytest.approx(0.05 * size, rel=0.01)


@pytest.mark.parametrize(("recipe", "steps"), [("ega", 0), ("weights", 0), ("weights", 2)])
def test_a_plan_gives_the_same_child_whatever_came_before_and_parents_stay_bit_identical(rows, parents, recipe, steps):
    made = breeder(rows, recipe, adam_steps=steps, **{"mutation.probability": 1})
    before = [flat(parent).tobytes() for parent in parents]
    first, other, again = (flat(child(made, parents, seed)).tobytes() for seed in (1, 2, 1))
    assert first == again != other
    assert [flat(parent).tobytes() for parent in parents] == before


def test_tied_tensors_cross_once_and_stay_tied_and_buffers_are_left_alone():
    model = tiny()
    first, second, _ = model.bert.encoder.layer
    second.output.dense.weight = first.output.dense.weight
    genes, buffers = Genes(model, choose(model, ["all"])), [each.clone() for each in model.buffers()]
    ones, threes = ([{name: np.full_like(a, n) for name, a in layer.items()} for layer in genes.read()] for n in (1, 3))
    breed(spec_of("ega", beta=0.5, **NO_MUTATION), genes, ones, threes, np.random.default_rng(0))
    assert second.output.dense.weight is first.output.dense.weight and (first.output.dense.weight == 1.5).all()
    assert all(map(torch.equal, model.buffers(), buffers))


@pytest.mark.parametrize("size", [1e30, 3e38])
def test_a_child_that_overflows_gets_no_score_and_spoils_no_other(rows, parents, size):
    made = breeder(rows)
    huge = [{name: np.full_like(array, size) for name, array in layer.items()} for layer in parents[0]]
    usual = made.make(Plan(["a", "b"], 0), parents, True)[0]
    assert made.make(Plan(["a", "b"], 0), [huge, parents[1]], True)[0].error == OVERFLOW
    assert made.make(Plan(["a", "b"], 0), parents, True)[0] == usual


def test_gradient_steps_lower_the_loss_and_touch_only_what_evolves(rows):
    evolve, settings = ["head", "*.2"], {"training.learning_rate": 0.003, **NO_MUTATION}
    parent, hybrid = weights_of(0, evolve), breeder(rows, "weights", evolve, adam_steps=8, **settings)
    score = hybrid.make(Plan(["a", "a"], 0), [parent, parent], True)[0]
    assert score.values["loss"] < hybrid.score(parent, "train").values["loss"] - 0.1
    assert all(map(torch.equal, hybrid.network.model.parameters(), tiny().parameters()))


def test_a_childs_rate_warms_up_only_without_moments_and_decays_as_planned(rows, monkeypatch):
    rates, step = [], torch.optim.AdamW.step
    monkeypatch.setattr(
        torch.optim.AdamW, "step", lambda self, *_: rates.append(self.param_groups[0]["lr"]) or step(self)
    )
    hybrid = breeder(rows, "weights", ["head"], adam_steps=4, **{"training.learning_rate": 0.01})
    child = hybrid.make(Plan(["a", "a"], 0, rate=2), [weights_of(0, ["head"])] * 2, False)[1:]
    hybrid.make(Plan(["b", "b"], 0, rate=2, decay=0.75), [child, child], False)
    assert rates == pytest.approx([0.01, 0.02, 0.02, 0.02, *[0.005] * 4])


def test_founders_are_random_encoders_or_the_mean_of_their_checkpoints(rows, parents):
    made = breeder(rows)
    one, two, again = (flat(made.make(Plan([], seed, ["random"], True), [], True)[1:]) for seed in (1, 2, 1))
    assert np.array_equal(one, again) and (one != two).mean() > 0.99
    three = [*parents, weights_of(3)]
    mean = flat(made.make(Plan(list("abc"), 0, list("abc")), three, True)[1:])
    assert np.allclose(mean, np.mean([flat(each) for each in three], axis=0), atol=1e-6)


@pytest.mark.parametrize("evolve", [["head"], ["all"]])
def test_a_fitted_head_fits_the_train_rows_with_no_gradient(rows, evolve, monkeypatch):
    monkeypatch.setattr(torch.autograd, "backward", None)
    plan, accuracy = Plan(["a"], 0, ["a"], new_head=True), {}
    for head in ("fitted", "random"):
        score = breeder(rows, "weights", evolve, head=head).make(plan, [weights_of(0, evolve)], True)[0]
        accuracy[head] = score.values["accuracy"]
    assert accuracy["fitted"] > accuracy["random"] + 0.2
