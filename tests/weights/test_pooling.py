import pytest
import torch
import transformers
from numpy.random import default_rng

from evoray.storage.files import write_files
from evoray.weights import heads, models, pooling
from evoray.weights.network import Network
from evoray.weights.rows import encode
from tests.support import TEAMS, tickets
from tests.weights.support import MINILM, saved, tiny

TEXTS = ["Short.", "A rather longer text, so that the short one is padded.", "One of middling length."]


def test_the_papers_encoder_has_the_papers_size():
    assert models.load(None, ["negative", "positive"]).num_parameters() == 9_428_737


@pytest.fixture(params=[2, 5])
def pooled(request, tmp_path):
    model = models.load(saved(tiny(labels=None), tmp_path), list("abcde"[: request.param]))
    torch.nn.init.normal_(model.classifier.bias)
    return model


@torch.no_grad()
def test_a_score_does_not_depend_on_the_batch(pooled, tokenizer):
    alone = torch.cat([pooled(**tokenizer([text], return_tensors="pt")).logits for text in TEXTS])
    assert torch.allclose(pooled(**tokenizer(TEXTS, padding=True, return_tensors="pt")).logits, alone, atol=1e-5)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-3), (torch.float16, 0.02), (torch.bfloat16, 0.1)])
@torch.no_grad()
def test_a_stock_bert_gives_the_same_probabilities(pooled, tokenizer, tmp_path, dtype, tolerance):
    folder = saved(pooling.fold(pooled), tmp_path / "stock")
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(folder, dtype=dtype)
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    assert type(stock) is transformers.BertForSequenceClassification
    assert torch.allclose(stock(**inputs).logits.float().softmax(1), pooled(**inputs).logits.softmax(1), atol=tolerance)


@torch.no_grad()
def test_so_it_does_for_many_labels_with_large_logits(tokenizer, tmp_path):
    model = models.load(saved(tiny(labels=None, hidden_size=384), tmp_path), list(map(str, range(77))))
    model.classifier.bias.copy_(torch.linspace(-80, 0, 77))
    inputs = tokenizer(TEXTS, padding=True, return_tensors="pt")
    assert torch.allclose(pooling.fold(model)(**inputs).logits.softmax(1), model(**inputs).logits.softmax(1), atol=5e-3)


def test_saving_and_loading_restores_every_bit(pooled, tmp_path):
    write_files(tmp_path / "model", models.pack(pooled))
    before, again = pooled.state_dict(), models.load(str(tmp_path / "model"))
    assert type(again) is pooling.MeanPooled and again.state_dict().keys() == before.keys()
    assert all(torch.equal(tensor, before[name]) for name, tensor in again.state_dict().items())


def test_native_pooling_keeps_the_architectures_own_head(tmp_path):
    model = models.load(saved(tiny(labels=None), tmp_path), ["a", "b"], mean=False)
    assert type(model) is transformers.BertForSequenceClassification


def trained(model, tokenizer, folder, rate, epochs=2):
    """Some epochs with transformers' Trainer, as its tutorial has it. It returns the test accuracy before and after."""
    data, labels = tickets(), model.config.label2id
    train, test = (
        [dict(tokenizer(row["ticket"], truncation=True), label=labels[row[data.target]]) for row in data.splits[split]]
        for split in ("validation", "test")
    )
    settings = {"learning_rate": rate, "weight_decay": 0.01, "num_train_epochs": epochs, "save_strategy": "no"}
    settings = transformers.TrainingArguments(folder, report_to=[], use_cpu=True, disable_tqdm=True, **settings)
    trainer = transformers.Trainer(model, settings, train_dataset=train, processing_class=tokenizer)

    def accuracy():
        said = trainer.predict(test)
        return (said.predictions.argmax(1) == said.label_ids).mean()

    before = accuracy()
    trainer.train()
    return before, accuracy()


@pytest.fixture(scope="module")
def export(tmp_path_factory, tokenizer):
    """MiniLM under a fitted head, as a run exports it."""
    model, data = models.load(MINILM, TEAMS), tickets()
    rows = encode({"": data}, tokenizer, TEAMS)
    features = Network(model, ["classifier.weight"], rows, "fp32").features(("", "train"))
    heads.fit(model.classifier, features, torch.tensor(rows["", "train"].targets), len(TEAMS), default_rng(0))
    write_files(folder := tmp_path_factory.mktemp("export"), models.pack(model, tokenizer))
    return str(folder)


@pytest.mark.long
def test_an_export_stands_further_training_and_then_loads_as_it_was_trained(export, tokenizer, tmp_path):
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(export)
    before, after = trained(stock, tokenizer, tmp_path, 5e-5)
    assert after >= before - 0.03 > 0.7
    again, inputs = models.load(saved(stock, tmp_path / "trained")), tokenizer(TEXTS, padding=True, return_tensors="pt")
    assert torch.equal(again(**inputs).logits, stock.eval()(**inputs).logits)


@pytest.mark.long
def test_transformers_can_train_a_new_head_for_other_labels_on_an_export(export, tokenizer, tmp_path):
    labels = ["other", *TEAMS[::-1]]
    names = {"id2label": dict(enumerate(labels)), "label2id": {label: place for place, label in enumerate(labels)}}
    torch.manual_seed(0)
    stock = transformers.AutoModelForSequenceClassification.from_pretrained(
        export, ignore_mismatched_sizes=True, **names
    )
    before, after = trained(stock, tokenizer, tmp_path, 2e-4, epochs=5)
    assert before < 0.4 and after > 0.6


def test_so_can_evoray(export, tokenizer):
    old, new = models.load(export), models.with_new_head(export, ["no", "maybe", "yes"], True, 0)
    assert type(new) is pooling.MeanPooled and new.classifier.out_features == 3
    assert all(torch.equal(*pair) for pair in zip(old.bert.parameters(), new.bert.parameters(), strict=True))
