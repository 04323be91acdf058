"""The cached and length-sorted forward pass against the plain one."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from evoray.errors import InputError
from evoray.weights.genome import choose
from evoray.weights.network import Network
from evoray.weights.pooling import MeanPooled
from tests.weights.support import tiny

TRAIN = ("", "train")
KINDS = {"bert": {}, "roberta": {"type_vocab_size": 2}, "distilbert": {"hidden_dim": 32}, "mpnet": {}}
KINDS |= {"electra": {"embedding_size": 8}, "deberta-v2": {"relative_attention": True}, "modernbert": {}}


@torch.no_grad()
def plain(model, rows):
    inputs = {key: torch.tensor(ids).long() for key, ids in rows.inputs.items()}
    return model(**inputs).logits


def disturbed(network):
    with torch.no_grad():
        for tensor in network.genes.tensors.values():
            tensor.add_(torch.randn_like(tensor), alpha=0.1)
    return network


@pytest.mark.parametrize("evolve", [["head"], ["head", "*.2"]], ids=["head", "last block"])
@pytest.mark.parametrize("kind", KINDS)
def test_kept_outputs_give_the_plain_logits_without_running_frozen_blocks(rows, kind, evolve):
    model = tiny(kind, **KINDS[kind])
    network = Network(model, choose(model, evolve), rows, "fp32")
    network.batch_tokens = 100
    network.keep([network.below(["train"], share, 3) for share in range(3)])
    disturbed(network)
    expected, ran = plain(model, rows[TRAIN]), []
    for name, module in model.named_modules():
        if ".0." in name or ".1." in name:
            module.register_forward_hook(lambda *arguments, name=name: ran.append(name))
    assert torch.allclose(network.predict(TRAIN), expected, atol=1e-4)
    assert torch.allclose(network.predict(TRAIN, 5), expected[:5], atol=1e-4)
    assert ran == []


@pytest.mark.parametrize(
    ("kind", "evolve"),
    [
        ("bert", ["all"]),
        ("bert", ["*word_embeddings*"]),
        ("albert", ["*ffn*"]),
        ("deberta-v2", ["*rel_embeddings*"]),
        ("longformer", ["head", "*.2"]),
    ],
)
def test_nothing_is_kept_that_an_evolving_tensor_changes_or_that_the_model_pads_itself(rows, kind, evolve):
    model = tiny(kind, **(KINDS | {"longformer": {"attention_window": 62}}).get(kind, {}))
    network = Network(model, choose(model, evolve), rows, "fp32")
    network.keep([network.below(["train"])])
    assert torch.allclose(disturbed(network).predict(TRAIN), plain(model, rows[TRAIN]), atol=1e-4)


def test_bf16_is_close_and_leaves_the_weights_and_the_test_split_in_fp32(rows):
    model = tiny()
    network = Network(model, choose(model, ["all"]), rows, "bf16")
    gap = (network.predict(TRAIN) - plain(model, rows[TRAIN])).abs().max()
    assert 1e-4 < gap < 0.2
    assert torch.allclose(network.predict(("", "test")), plain(model, rows["", "test"]), atol=1e-5)
    assert {array.dtype for layer in network.genes.read() for array in layer.values()} == {np.dtype("float32")}


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.2)])
@pytest.mark.parametrize("activation", ["relu", "gelu", "silu"])
def test_the_unpadded_pass_gives_the_plain_logits_of_each_new_child(rows, activation, precision, tolerance):
    model = MeanPooled(tiny(hidden_act=activation).config).eval()
    types = rows[TRAIN].inputs["input_ids"] % 2
    rows = rows | {TRAIN: replace(rows[TRAIN], inputs=rows[TRAIN].inputs | {"token_type_ids": types})}
    network = Network(model, choose(model, ["all"]), rows, precision)
    assert network.has_own_pass and not Network(model, choose(model, ["all"]), rows, precision, fast=False).has_own_pass
    for _ in range(2):
        assert torch.allclose(disturbed(network).predict(TRAIN), plain(model, rows[TRAIN]), atol=tolerance)
    assert {tensor.dtype for tensor in model.parameters()} == {torch.float32}


def test_a_tied_tensor_evolves_once_under_either_name_and_buffers_never():
    model = tiny()
    first, second, _ = model.bert.encoder.layer
    second.output.dense.weight = first.output.dense.weight
    assert choose(model, ["*.1.output.dense.weight"]) == ["bert.encoder.layer.0.output.dense.weight"]
    assert len(choose(model, ["all", "head"])) == len(list(model.parameters()))
    assert dict(model.named_buffers()) and not dict(model.named_buffers()).keys() & set(choose(model, ["*"]))


def test_a_glob_that_matches_nothing_is_refused_with_the_layers():
    with pytest.raises(
        InputError, match=r"'layer.9' matches no tensor.*'bert.encoder.layer.2', 'bert.pooler', 'classifier'"
    ):
        choose(tiny(), ["layer.9"])
