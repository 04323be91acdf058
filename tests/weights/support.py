"""Tiny encoders of real architectures, with the real uncased vocabulary."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
import transformers

from evoray.engine.specs import recorded_spec
from evoray.methods.ega import variation as ega
from evoray.methods.weights import variation as weights
from evoray.storage.files import write_files
from evoray.weights import models
from evoray.weights.breeder import Breeder
from evoray.weights.genome import choose
from evoray.weights.judging import judge_for
from tests.support import TEAMS

BREED = {"ega": ega.breed, "weights": weights.breed}
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
TINY = {"vocab_size": 30522, "hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "pad_token_id": 0}
TINY |= {"intermediate_size": 32, "max_position_embeddings": 64, "initializer_range": 0.3}


def tiny(kind="bert", seed=0, labels=TEAMS, **changes):
    """A classifier, or with no labels a bare encoder."""
    torch.manual_seed(seed)
    names = {"id2label": dict(enumerate(labels))} if labels else {}
    config = transformers.AutoConfig.for_model(kind, **TINY | names | changes)
    return (
        (transformers.AutoModelForSequenceClassification if labels else transformers.AutoModel)
        .from_config(config)
        .eval()
    )


def saved(model, folder, tokenizer=None):
    for each in filter(None, (model, tokenizer)):
        each.save_pretrained(folder)
    return str(folder)


def spec_of(recipe, **overrides):
    """With the settings of `strategy=ga` that a run would fill in."""
    settings = {"data.path": "recipe:tickets", "model.name": "tiny", "precision": "fp32"}
    ga = {"population": 20, "generations": 100, "beta": [0, 1.5], "mutation.probability": 0.5}
    return recorded_spec(recipe, settings | (ga if recipe == "weights" else {}) | overrides)


def breeder(rows, recipe="ega", evolve=("all",), model=None, kind=Breeder, **overrides):
    model, spec = model or tiny(), spec_of(recipe, **overrides)
    breed, fits_heads = partial(BREED[spec.method], spec), spec.method == "weights" and spec.head == "fitted"
    with TemporaryDirectory() as folder:
        write_files(Path(folder, "base"), models.pack(model))
        judge = judge_for(spec.metrics, TEAMS)
        made = kind(spec, f"{folder}/base", choose(model, evolve), rows, judge, breed, fits_heads)
    made.keep([made.below(["train", "validation", "test"], 0, 1)[1:]])
    return made


def flat(layers):
    return np.concatenate([array.ravel() for layer in layers for array in layer.values()])


def plain_accuracy(folder, data, split="test"):
    """As a user without evoray would measure it."""
    classify, rows = transformers.pipeline("text-classification", str(folder), device="cpu"), data.splits[split]
    answers = classify([row[data.inputs[0]] for row in rows], truncation=True, batch_size=8)
    return np.mean([answer["label"] == row[data.target] for answer, row in zip(answers, rows, strict=True)])


CONFIGS = {
    "t5": transformers.T5Config(
        d_model=32, d_kv=8, d_ff=48, num_layers=2, num_heads=2, feed_forward_proj="gated-gelu", decoder_start_token_id=0
    ),
    "llama": transformers.LlamaConfig(
        vocab_size=49152, hidden_size=32, intermediate_size=48, num_hidden_layers=2, num_attention_heads=2
    ),
}


def tiny_generator(kind, seed=0):
    torch.manual_seed(seed)
    loader = transformers.AutoModelForSeq2SeqLM if kind == "t5" else transformers.AutoModelForCausalLM
    return loader.from_config(CONFIGS[kind])
