"""Classifiers that are trained from a data set once, and kept for later runs."""

import json
from dataclasses import asdict, replace
from itertools import cycle, islice
from pathlib import Path

import huggingface_hub
import torch

from evoray.data.dataset import Dataset
from evoray.engine import Progress
from evoray.errors import RunError
from evoray.methods.mopo.spec import MopoSpec
from evoray.search.candidates import digest
from evoray.search.turns import interleaved
from evoray.spec.common import ONLY_SET
from evoray.spec.weights import TrainSpec
from evoray.weights.train import train_into

FEW_ROWS = 2000
"""Below this, three epochs of the whole encoder learn less than a head on its features."""


def with_even_labels(data: Dataset) -> Dataset:
    """The data with as many train rows as before, of which each label has the same share. Rare rows are repeated."""
    train = data.splits["train"]
    groups = [rows for label in data.labels if (rows := [row for row in train if row[data.target] == label])]
    even = interleaved(list(islice(cycle(rows), len(train) // len(groups))) for rows in groups)
    return replace(data, splits={**data.splits, "train": even})


def trained(spec: MopoSpec, name: str, data: Dataset, progress: Progress) -> tuple[Path, dict[str, float]]:
    """The classifier's folder, and its scores on the set's test split."""
    entry = spec.classifiers[name]
    data = with_even_labels(data) if entry.balanced else data
    evolve = entry.evolve or ["head" if len(data.splits["train"]) < FEW_ROWS else "all"]
    settings = {"model": {"name": entry.model}, "evolve": evolve, "training": entry.training.model_dump()}
    settings |= {"precision": spec.precision}
    folder = huggingface_hub.cached_assets_path("evoray", "classifiers", digest(settings, asdict(data))[:24]) / "model"
    if not folder.exists():
        progress.say(f"Training the classifier {name}, which is kept for later runs in {folder}.")
        job = TrainSpec.model_validate(settings | {"data": entry.data and entry.data.model_dump()})
        try:
            train_into(folder, job, {ONLY_SET: data}, lambda line: None)
        except RunError:
            # Another run may have been quicker.
            if not folder.exists():
                raise
        torch.cuda.empty_cache()
    test = json.loads((folder / "training.json").read_bytes())["test"]
    progress.say(f"Classifier {name}: macro F1 {test['f1']:.3f} on {len(data.splits['test'])} test rows.")
    return folder, {metric: test[metric] for metric in ("f1", "accuracy")}
