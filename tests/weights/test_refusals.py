"""Bad input for a search of weights, refused before Ray starts."""

import json
from pathlib import Path

import numpy as np
import pytest
import transformers

from evoray.engine.lifecycle import resolve
from evoray.engine.specs import read_spec, recorded_spec
from evoray.report.progress import Progress
from evoray.storage.files import write_files
from evoray.weights import models
from evoray.weights.founders import gather
from evoray.weights.problem import checkpoints_of
from tests.support import TEAMS, arguments
from tests.weights.support import flat, saved, spec_of, tiny


@pytest.fixture(autouse=True)
def _no_ray(monkeypatch, tmp_path):
    monkeypatch.setattr("ray.init", lambda *arguments, **settings: pytest.fail("Ray was started"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def first(tmp_path_factory, tokenizer):
    return saved(tiny(), tmp_path_factory.mktemp("first"), tokenizer)


def refusal(cli, *settings, recipe="weights"):
    ran = cli("run", recipe, "data.path=recipe:tickets", *settings, "--out", "run")
    assert ran.exit_code == 2 and not Path("run").exists()
    return ran.stderr.partition("Error: ")[2]


@pytest.mark.parametrize(
    ("other", "difference"),
    [
        ({"hidden_size": 8}, "hidden_size is 16 in the first and 8 in the second"),
        ({"num_hidden_layers": 2}, "num_hidden_layers is 3 in the first and 2 in the second"),
        ({"num_attention_heads": 4}, "num_attention_heads is 2 in the first and 4 in the second"),
        ({"layer_norm_eps": 0.1}, "layer_norm_eps is 1e-12 in the first and 0.1 in the second"),
        ({"kind": "roberta"}, "model_type is bert in the first and roberta in the second"),
        ({"labels": TEAMS[::-1]}, "the label order is 'account', 'billing', 'shipping', 'technical' in the first and"),
        ({"labels": ["no", "yes"]}, "has the labels 'no', 'yes', and the data has 'account'"),
    ],
)
def test_founders_that_do_not_fit_together_are_refused_naming_the_difference(cli, first, other, difference):
    assert difference in refusal(cli, *arguments({"founders": [first, saved(tiny(**other), "other")]}))


def test_so_are_founders_with_another_vocabulary(cli, first, tokenizer):
    words = tokenizer.get_vocab()
    words["cat"], words["dog"] = words["dog"], words["cat"]
    other = saved(tiny(), "other", transformers.BertTokenizer(words))
    assert "their vocabularies differ, first at token 3899" in refusal(cli, *arguments({"founders": [first, other]}))


def test_founders_read_their_rows_with_their_own_tokenizer_and_not_with_their_bases(cli, first, tokenizer):
    cased = transformers.BertTokenizer(tokenizer.get_vocab(), do_lower_case=False)
    founders = [saved(tiny(seed=seed), f"cased-{seed}", cased) for seed in (1, 2)]
    spec = read_spec("weights", {"data.path": "x", "model.name": first, "founders": founders, "evolve": "all"})
    assert gather(spec, TEAMS, lambda *_: None)[0].tokenizer.tokenize("Hello") == ["[UNK]"]
    assert "split the same text differently" in refusal(cli, *arguments({"founders": [first, founders[0]]}))


def test_so_are_founders_that_differ_where_nothing_evolves(cli, first):
    message = refusal(cli, *arguments({"founders": [first, saved(tiny(seed=1), "other")]}), "evolve=head")
    assert "which does not evolve. Set evolve=all" in message


def test_damaged_weights_and_a_missing_tokenizer_are_named(cli, tokenizer):
    assert "has no tokenizer" in refusal(cli, f"model.name={saved(tiny(), 'model')}")
    Path(saved(tiny(), "model", tokenizer), "model.safetensors").write_bytes(b"cut short")
    assert "model.name: cannot load" in refusal(cli, "model.name=model")


@pytest.mark.parametrize("change", [{"num_hidden_layers": 4}, {"intermediate_size": 8}])
def test_tensors_that_do_not_load_are_not_left_random(cli, tokenizer, change):
    config = Path(saved(tiny(labels=None), "encoder", tokenizer), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | change))
    assert "encoder has no tensor bert.encoder.layer." in refusal(cli, "model.name=encoder")


def test_a_new_head_has_to_evolve(cli, tokenizer):
    encoder = saved(tiny(labels=None), "encoder", tokenizer)
    assert "would stay random" in refusal(cli, f"model.name={encoder}", "evolve=['*.2']")


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("strategy=merge", "two or more fine-tuned classifiers"),
        ("objectives=drift", "drift alone would keep the model as it is"),
        ("model.name=.", "is no model and holds none"),
        ("data.path=null", "expected either data.path=... or data.sets="),
        ("instructions=Sort.", "It is a key of: auto, prompt, instoptima, mopo, adapter."),
        ("adam_step=1", "Did you mean adam_steps?"),
        ("method=cmaes", "expected one of auto, prompt, text, instoptima, mopo, ega, weights, adapter, custom"),
        ("beta=[1, 2, 3]", "beta: "),
        ("objectives=acuracy", "there is no 'acuracy'. Give accuracy"),
        ("objectives=no_such_module:score", "failed with ModuleNotFoundError"),
        ("objectives=math:sqrt", "Expected a function from the true and the predicted labels"),
        ("founders=[a/b, a/b]", "the same checkpoint twice"),
        ("founders={path: a/b, count: 2}", "there is no folder"),
        ("evolve=haed", "'haed' matches no tensor"),
    ],
)
def test_a_wrong_setting_is_refused_with_its_cure(cli, first, setting, message):
    assert message in refusal(cli, f"model.name={first}", setting)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": "ga", "model.name": None}, "strategy=ga expects model.name=ENCODER, or founders="),
        ({"strategy": "es", "beta": 1}, "beta is a key of strategy=ga, and has no meaning with es"),
        ({"strategy": "ga", "objectives": ["f1", "drift"]}, "drift needs strategy=adam or es"),
        ({"strategy": "es", "evolve": "*.pooler"}, "strategy=es moves token embeddings, whole blocks and the head"),
    ],
)
def test_so_is_one_that_does_not_suit_the_strategy(cli, first, settings, message):
    assert message in refusal(cli, *arguments({"model.name": first} | settings))


def test_the_strategy_is_the_one_that_suits_the_model_and_the_founders(first, tokenizer):
    second, bare = saved(tiny(seed=1), "second"), saved(tiny(labels=None), "bare", tokenizer)
    cases = {
        "adam": [
            {},
            {"model.name": bare},
            {"model.name": bare, "evolve": "all"},
            {"model.name": bare, "evolve": ["head", "*.2"], "objectives": "mine:score"},
            {"model.name": bare, "strategy": "adam", "adam_steps": 3},
            {"founders": [first, bare]},
            {"founders": [first, second], "objectives": ["f1", "drift"]},
        ],
        "es": [{"model.name": bare, "es.steps": 3}],
        "ga": [{"model.name": bare, "objectives": "mine:score"}, {"founders": [first, second], "adam_steps": 1}],
        "merge": [{"founders": [first, second]}],
    }
    for strategy, settings in ((name, each) for name in cases for each in cases[name]):
        # A sweep writes a spec down before it is resolved.
        spec = recorded_spec(read_spec("weights", {"data.path": "recipe:tickets"} | settings).model_dump())
        assert resolve(spec, Progress(quiet=True))[0].strategy == strategy


def test_a_merges_origin_is_its_base_as_it_was_before_any_export_and_another_model_is_refused(cli, tokenizer):
    base = models.load(saved(tiny(labels=None), "bare", tokenizer), TEAMS)
    for name in ("base", "a", "b"):
        write_files(Path(name), models.pack(base, tokenizer))
    spec, kept = read_spec("weights", {"data.path": "x", "model.name": "base", "founders": ["a", "b"]}), {}
    gather(
        spec.model_copy(update={"strategy": "merge", "evolve": ["all"]}),
        TEAMS,
        lambda k, g: kept.update({k: flat(g.read())}),
    )
    assert len(kept) == 3 and all(np.array_equal(each, kept["origin"]) for each in kept.values())
    other = saved(tiny(labels=None, hidden_size=8), "other", tokenizer)
    assert "is not the founders' base" in refusal(cli, "founders=[a, b]", f"model.name={other}")


def test_sets_must_share_their_labels_and_ega_takes_one(cli, first):
    Path("moods.jsonl").write_text("\n".join(json.dumps({"text": f"no. {n}", "label": "ab"[n % 2]}) for n in range(20)))
    sets = [f"model.name={first}", "data.path=null", "data.sets={teams: 'recipe:tickets', moods: moods.jsonl}"]
    assert "Give them the same words with data.sets.moods.labels" in refusal(cli, *sets)
    assert "ega ranks by one objective" in refusal(cli, *sets, recipe="ega")
    assert "In the set moods: data.target" in refusal(cli, *sets, "data.sets.moods={path: moods.jsonl, target: mood}")


def test_a_set_takes_what_it_leaves_out_from_data():
    sets = {"a": "a.csv", "b": {"path": "b.csv", "target": "mood", "limit.test": 5}}
    data = spec_of("weights", data={"path": None, "sets": sets, "target": "label", "limit.train": 9}).data.each()
    assert [(each.target, each.limit.train, each.limit.test) for each in data.values()] == [
        ("label", 9, None),
        ("mood", 9, 5),
    ]


def test_a_folder_of_checkpoints_is_a_group_in_the_order_of_its_seeds():
    for name in ("seed-10", "seed-2", "seed-1", ".seed-3.part"):
        Path("wiki", name).mkdir(parents=True)
        Path("wiki", name, "config.json").touch()
    found = checkpoints_of(spec_of("ega", founders=[{"path": "wiki", "count": 2}]))
    assert [(Path(each.name).name, each.group) for each in found] == [("seed-1", "wiki"), ("seed-2", "wiki")]


def test_no_command_overwrites_a_users_files(cli, first):
    Path("mine/weights").mkdir(parents=True)
    Path("text.txt").write_text("Some text.")
    data = ["data.path=recipe:tickets", f"model.name={first}"]
    for command in (["run", "weights", *data], ["train", *data], ["pretrain", "text.txt"]):
        assert cli(*command, "--out", "mine").exit_code == 2
    assert list(Path("mine").rglob("*")) == [Path("mine/weights")]
