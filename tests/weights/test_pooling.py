import pytest
import torch
import transformers

from evoray.storage.files import write_files
from evoray.weights import models, pooling
from tests.weights.support import saved, tiny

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
