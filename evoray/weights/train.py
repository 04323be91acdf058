"""The Adam baseline: fine-tune a classifier, keep its best epoch on validation, and test that once."""

import json
import math
import time
from collections.abc import Callable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from numpy.random import default_rng

from evoray.data.dataset import SPLITS, Dataset, Sets, commonest_label
from evoray.errors import RunError
from evoray.formatting import Say
from evoray.models.training import descend, warm_then_decay
from evoray.search.metrics import LABEL_METRICS
from evoray.spec.weights import TrainSpec
from evoray.storage.files import write_folder
from evoray.weights import adam, models
from evoray.weights.founders import load_base
from evoray.weights.judging import Judge
from evoray.weights.network import Network
from evoray.weights.problem import EPOCHS, HEAD_EPOCHS, labels_of
from evoray.weights.rows import encode, shortened

PAPER_EPOCHS = 15
"""How long the EGA paper trains its own encoder (appendix A.5)."""


def train(spec: TrainSpec, sets: Sets, say: Callable[[str], None]) -> tuple[models.Files, dict[str, Any]]:
    """The model's files, and the record of its training."""
    began, training = time.monotonic(), spec.training
    base = load_base(list(filter(None, [spec.model.name])), spec, labels_of(sets), spec.seed)
    rows = encode(sets, base.tokenizer, base.labels)
    for note in shortened(rows, base.tokenizer):
        say(f"Note: {note}.")
    network = Network(base.model, base.evolving, rows, spec.precision, spec.fast_paths)
    judge = Judge(base.labels, LABEL_METRICS, {})
    network.keep([network.below(SPLITS)])

    paper = models.is_paper_encoder(base.model.config)
    epochs = training.epochs or (HEAD_EPOCHS if adam.only_head(network) else PAPER_EPOCHS if paper else EPOCHS)
    per_epoch = math.ceil(sum(len(data.splits["train"]) for data in sets.values()) / training.batch_size)
    steps, rate = training.steps or epochs * per_epoch, training.learning_rate or adam.default_rate(network)
    say(f"Training {', '.join(spec.evolve)}: {steps} steps of {training.batch_size} rows, at a rate up to {rate:g}.")

    losses = islice(adam.label_losses(network, training.batch_size, default_rng(spec.seed)), steps)
    best: dict[str, Any] = {}
    for step in descend(network.model, losses, warm_then_decay(rate, steps), training.weight_decay, spec.seed):
        if step % per_epoch and step < steps:
            continue
        score = judge.score(network, "validation")
        if score.error:
            raise RunError(f"The model {score.error} by step {step}. Lower training.learning_rate.")
        say("step {}/{} | validation accuracy {accuracy:.3f}, loss {loss:.3f}".format(step, steps, **score.values))
        if not best or score.values["accuracy"] > best["validation"]["accuracy"]:
            best, weights = {"step": step, "validation": score.values}, list(network.genes.read())
    network.genes.write(weights)
    record = best | {"test": judge.score(network, "test").values, "steps": steps, "learning_rate": rate}
    record |= {"seconds": round(time.monotonic() - began, 1), "spec": spec.model_dump()}
    return models.pack(network.model.cpu(), base.tokenizer), record


def train_into(out: Path, spec: TrainSpec, sets: Mapping[str, Dataset], say: Say) -> dict[str, Any]:
    """Write the trained model to a folder, and return the record that is saved beside it."""
    files, record = train(spec, sets, say)
    record["commonest"] = list(commonest_label(sets) or ())
    write_folder(out, {**files, "training.json": json.dumps(record, indent=1).encode()})
    return record
