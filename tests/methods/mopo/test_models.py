"""The classifiers, the masked model and the generator, for real."""

from functools import partial

import huggingface_hub
import pytest
import transformers

import evoray
from evoray.methods.mopo import critic
from evoray.runtime.cluster import connected
from tests.methods.mopo.support import spec_of
from tests.support import CHAT, ROBERTA, outcome
from tests.weights.support import MINILM, saved, tiny

LABELS = ["Spring", "winter", "October", "November"]
AUTUMN = {"october": "late autumn", "November": "late autumn"}


@pytest.fixture
def folder(tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM, model_max_length=32)
    return saved(tiny(labels=LABELS), tmp_path / "model", tokenizer)


def test_batched_probabilities_are_those_of_plain_transformers(folder):
    spec = spec_of(classifiers={"mine": {"model": folder, "labels": AUTUMN}})
    texts = ["Leaves.", "The first warm day, " * 30, "Fog lies on the fields."]
    classify = transformers.pipeline("text-classification", folder, device="cpu", top_k=None, truncation=True)
    plain = [{each["label"]: each["score"] for each in classify([text])[0]} for text in texts]
    fast = critic.TextClassifier(spec, "mine", folder)(
        list(zip(texts, ["spring", "spring", "late autumn"], strict=True))
    )
    assert fast == pytest.approx([plain[0]["Spring"], plain[1]["Spring"], sum(map(plain[2].get, LABELS[2:]))], abs=1e-4)


def test_a_model_without_the_conditions_or_without_a_head_is_refused(folder):
    with pytest.raises(evoray.InputError, match=r"Its labels: Spring, winter, October, November.\nThe conditions: spr"):
        critic.fetch_models(spec_of(classifiers={"mine": folder}))
    with pytest.raises(evoray.InputError, match="is no text classifier"):
        critic.fetch_models(spec_of(classifiers={"mine": MINILM}))


def test_a_further_key_adds_to_a_short_form(folder):
    short = {"classifiers": {"mine": folder, "posts": "recipe:feelings/posts", "base": ROBERTA}}
    further = {"mine.labels": AUTUMN, "posts.data.limit.train": 20, "base.data": "recipe:feelings/posts"}
    mine, posts, base = spec_of(**short, **{f"classifiers.{k}": v for k, v in further.items()}).classifiers.values()
    assert (mine.model, mine.labels, base.model) == (folder, AUTUMN, ROBERTA)
    assert (posts.data.path, posts.data.limit.train) == ("recipe:feelings/posts", 20)


def test_the_masked_model_fills_a_gap_and_reads_its_own_mask_as_text():
    model = {"name": "mock", "base_url": "http://127.0.0.1:1/v1"}
    fill = critic.Critic(spec_of(variation="word", word_model=ROBERTA, model=model), {}).fill
    assert fill("The capital of France is ", ".")[0] == fill("<mask>! The capital of France is ", ".")[0] == "Paris"


@pytest.mark.long
def test_the_recipe_runs_on_embedded_models_and_trains_its_classifier_once(tmp_path, monkeypatch, capsys):
    empty_cache = partial(huggingface_hub.cached_assets_path, assets_dir=tmp_path / "assets")
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", empty_cache)
    settings = {
        "model": {"name": CHAT, "max_tokens": 16},
        "operator.name": CHAT,
        "classifiers": {"posts": "recipe:feelings/posts"},
        "conditions": ["joy", "fear"],
        "instructions": ["Write a sentence that shows <emotion>.", "Describe an event that causes <emotion>."],
    }
    settings |= {"population": 2, "generations": 1, "texts": 2, "final_texts": 2, "precision": "fp32"}
    with connected(None):
        first = evoray.run("mopo", settings | {"actors": 1}, out=tmp_path / "first")
        assert "Training the classifier" in capsys.readouterr().err
        second = evoray.run(tmp_path / "first/spec.yaml", {"actors": 2}, out=tmp_path / "second")
        assert "Training the classifier" not in capsys.readouterr().err
    assert outcome(first) == outcome(second) and first.usage.candidates > 4
    assert first.classifiers["posts"]["f1"] > 0.5 and 0 < first.best.test["masked"] < 1
    assert len(list(tmp_path.glob("assets/evoray/classifiers/*/model"))) == 1
