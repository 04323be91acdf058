"""From logits to objectives: the built-in metrics, and the user's own functions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evoray.data.metrics import LABEL_METRICS, label_columns, label_metrics
from evoray.search.evidence import of_strata, worst
from evoray.search.interfaces import Score
from evoray.spec.functions import tried
from evoray.weights.network import Network
from evoray.weights.problem import BUILT_IN

OVERFLOW = "overflowed"
Outputs = Mapping[str, tuple[Tensor, NDArray[np.int64]]]
"""For each set, its logits and its true labels."""


@dataclass(frozen=True)
class Judge:
    labels: Sequence[str]
    metrics: Sequence[str]
    """Those that are objectives. Accuracy and loss are always given."""
    functions: Mapping[str, Callable[..., float]]

    def score(self, network: Network, split: str, count: int | None = None) -> Score:
        """With several sets, a set's name stands for its objective, and plain names for the mean over the sets."""
        by_set, outputs = {}, {}
        for name in dict.fromkeys(name for name, _ in network.rows):
            logits = network.predict((name, split), count)
            if not logits.isfinite().all():
                return Score(error=OVERFLOW)
            outputs[name] = (logits, network.rows[name, split].targets[:count])
            by_set[name] = self.measure(*outputs[name])
        sets = list(by_set.values())
        values = {metric: float(np.mean([each[metric] for each in sets])) for metric in sets[0]}
        values |= {name: each[self.metrics[0]] for name, each in by_set.items() if name}
        if undefined := [name for name, value in values.items() if not np.isfinite(value)]:
            return Score(error=f"had no finite {undefined[0]}")
        details = _columns(outputs) if split == "test" else self._mistakes(outputs) if split == "validation" else {}
        return Score(values, sum(len(targets) for _, targets in outputs.values()), details=details)

    def measure(self, logits: Tensor, targets: NDArray[np.int64]) -> dict[str, float]:
        answers, log_probabilities = logits.argmax(dim=1).numpy(), logits.double().log_softmax(dim=1).numpy()
        values = {
            "accuracy": float(np.mean(answers == targets)),
            "loss": float(-log_probabilities[np.arange(len(targets)), targets].mean()),
        }
        if set(self.metrics).intersection(LABEL_METRICS).difference(values):
            values |= label_metrics(targets, answers)
        words = np.array(self.labels)
        for name, function in self.functions.items():
            extra = {}
            if "probabilities" in inspect.signature(function).parameters:
                extra["probabilities"] = dict(zip(self.labels, np.exp(log_probabilities.T), strict=True))
            values[name] = float(function(words[targets], words[answers], **extra))
        return values

    def _mistakes(self, outputs: Outputs) -> dict[str, Any]:
        found = []
        for name, (logits, targets) in outputs.items():
            answers = logits.argmax(dim=1).numpy()
            found += [[name, place, self.labels[answers[place]]] for place in worst(answers == targets)]
        return {"mistakes": found}


def _columns(outputs: Outputs) -> dict[str, Any]:
    """Several sets weigh the same, whatever their sizes."""
    sets = []
    for logits, targets in outputs.values():
        losses = torch.nn.functional.cross_entropy(logits.double(), torch.tensor(targets), reduction="none")
        sets.append(label_columns(targets, logits.argmax(dim=1).numpy()) | {"loss": losses.numpy()})
    return {"columns": {metric: of_strata([each[metric] for each in sets]).tolist() for metric in sets[0]}}


def judge_for(metrics: Sequence[str], labels: Sequence[str]) -> Judge:
    targets = np.arange(2 * len(labels)) % len(labels)

    def trial(function: Callable[..., float]) -> None:
        Judge(labels, [], {"": function}).measure(torch.eye(len(labels))[targets], targets)

    expected = "the true and the predicted labels to a number"
    return Judge(labels, metrics, {name: tried(name, trial, expected) for name in metrics if name not in BUILT_IN})
