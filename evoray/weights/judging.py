"""From logits to objectives: the built-in metrics, and the user's own functions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from evoray.data.roles import validation_half
from evoray.search.candidates import Score
from evoray.search.evidence import of_strata, worst
from evoray.search.metrics import LABEL_METRICS, label_columns, label_metrics
from evoray.spec.functions import tried
from evoray.weights.network import Network
from evoray.weights.problem import BUILT_IN, FIRST_HALF, PICKING, ROW_LOSSES, quality_name

OVERFLOW = "overflowed"
Outputs = Mapping[str, tuple[Tensor, NDArray[np.int64]]]
"""For each set, its logits and its true labels."""
RowDetails = Mapping[str, Callable[[Tensor, NDArray[np.int64]], NDArray[Any]]]
"""For each detail of a score, a function from logits and true labels to a value for each row."""
MERGE_DETAILS: RowDetails = {ROW_LOSSES: lambda logits, targets: _losses(logits, targets).round(6)}
JACKKNIFE_GROUPS = 100


class Undefined(Exception):
    """A metric has no value for these outputs, which is the member's loss and no fault of its actor."""


@dataclass(frozen=True)
class Judge:
    labels: Sequence[str]
    metrics: Sequence[str]
    """The metrics that are objectives. Accuracy and loss are measured in any case."""
    functions: Mapping[str, Callable[..., float]]

    def score(self, network: Network, split: str, count: int | None = None, details: RowDetails | None = None) -> Score:
        """With several sets, a set's name stands for its objective, and plain names for the mean over the sets.

        The first half of validation picks a challenger, and the second half is the split `confirmation`.
        """
        outputs = {}
        for name in dict.fromkeys(name for name, _ in network.rows):
            part = (name, "validation" if split == "confirmation" else split)
            logits = network.predict(part, count)
            if not logits.isfinite().all():
                return Score(error=OVERFLOW)
            outputs[name] = (logits, network.rows[part].targets[:count])
        try:
            score = (
                self._confirmation(_half(outputs, "confirmation"))
                if split == "confirmation"
                else self._score(outputs, split)
            )
        except Undefined as undefined:
            return Score(error=str(undefined))
        if not details:
            return score
        columns = {name: np.concatenate([of(*each) for each in outputs.values()]) for name, of in details.items()}
        return replace(score, details={name: column.tolist() for name, column in columns.items()})

    def _score(self, outputs: Outputs, split: str) -> Score:
        values = self._values(outputs)
        details = _columns(outputs) if split == "test" else self._mistakes(outputs) if split == "validation" else {}
        if split == "validation":
            # A metric of the user's may be undefined on half of the rows, and yet defined on all.
            with suppress(Undefined):
                details[PICKING] = fmean(self._quality(*each) for each in _half(outputs, "picking").values())
                details[FIRST_HALF] = self._values(_half(outputs, "picking"))
        return Score(values, sum(len(targets) for _, targets in outputs.values()), details=details)

    def _values(self, outputs: Outputs) -> dict[str, float]:
        by_set = {name: self.measure(*each) for name, each in outputs.items()}
        sets = list(by_set.values())
        values = {metric: float(np.mean([each[metric] for each in sets])) for metric in sets[0]}
        return values | {name: each[self.metrics[0]] for name, each in by_set.items() if name}

    def _quality(self, logits: Tensor, targets: NDArray[np.int64]) -> float:
        """The mean of the objectives, where higher is better."""
        values = self.measure(logits, targets)
        return fmean(-values[name] if name == "loss" else values[name] for name in self.metrics)

    def _confirmation(self, outputs: Outputs) -> Score:
        """The user's metric has no value for each row, so a jackknife over groups of rows stands in for those."""
        if not self.functions:
            columns = _columns(outputs)["columns"]
            quality = np.mean([np.array(columns[name]) * (-1 if name == "loss" else 1) for name in self.metrics], 0)
        else:
            quality = of_strata([self._jackknife(*each) for each in outputs.values()])
        rows = sum(len(targets) for _, targets in outputs.values())
        return Score(rows=rows, details={"columns": {quality_name(self.metrics): quality.tolist()}})

    def _jackknife(self, logits: Tensor, targets: NDArray[np.int64]) -> NDArray[np.float64]:
        count = min(len(targets), JACKKNIFE_GROUPS)
        if count < 2:
            raise Undefined("had too few rows")
        groups = np.arange(len(targets)) % count
        without = np.array([self._quality(logits[groups != each], targets[groups != each]) for each in range(count)])
        return self._quality(logits, targets) + (count - 1) * (without.mean() - without)

    def measure(self, logits: Tensor, targets: NDArray[np.int64]) -> dict[str, float]:
        answers, log_probabilities = logits.argmax(dim=1).numpy(), logits.double().log_softmax(dim=1).numpy()
        loss = -log_probabilities[np.arange(len(targets)), targets].mean()
        values = {"accuracy": float(np.mean(answers == targets)), "loss": float(loss)}
        if set(self.metrics).intersection(LABEL_METRICS).difference(values):
            values |= label_metrics(targets, answers)
        words = np.array(self.labels)
        for name, function in self.functions.items():
            extra = {}
            if "probabilities" in inspect.signature(function).parameters:
                extra["probabilities"] = dict(zip(self.labels, np.exp(log_probabilities.T), strict=True))
            try:
                values[name] = float(function(words[targets], words[answers], **extra))
            except Exception as error:
                raise Undefined(f"made {name} fail with {type(error).__name__}: {str(error)[:200]}") from error
        if undefined := [name for name, value in values.items() if not np.isfinite(value)]:
            raise Undefined(f"had no finite {undefined[0]}")
        return values

    def _mistakes(self, outputs: Outputs) -> dict[str, Any]:
        found = []
        for name, (logits, targets) in outputs.items():
            answers = logits.argmax(dim=1).numpy()
            found += [[name, place, self.labels[answers[place]]] for place in worst(answers == targets)]
        return {"mistakes": found}


def _half(outputs: Outputs, role: Literal["picking", "confirmation"]) -> Outputs:
    places = {name: validation_half(len(true), role) for name, (_, true) in outputs.items()}
    return {name: (logits[places[name]], true[places[name]]) for name, (logits, true) in outputs.items()}


def _losses(logits: Tensor, targets: NDArray[np.int64]) -> NDArray[np.float64]:
    return torch.nn.functional.cross_entropy(logits.double(), torch.tensor(targets), reduction="none").numpy()


def _columns(outputs: Outputs) -> dict[str, Any]:
    """Each metric's value for each row. Several sets weigh the same, whatever their sizes."""
    sets = []
    for logits, targets in outputs.values():
        sets.append(label_columns(targets, logits.argmax(dim=1).numpy()) | {"loss": _losses(logits, targets)})
    return {"columns": {metric: of_strata([each[metric] for each in sets]).tolist() for metric in sets[0]}}


def judge_for(metrics: Sequence[str], labels: Sequence[str]) -> Judge:
    targets = np.arange(2 * len(labels)) % len(labels)

    def trial(function: Callable[..., float]) -> None:
        try:
            Judge(labels, [], {"": function}).measure(torch.eye(len(labels))[targets], targets)
        except Undefined as undefined:
            if undefined.__cause__:
                raise undefined.__cause__ from None

    expected = "the true and the predicted labels to a number"
    return Judge(labels, metrics, {name: tried(name, trial, expected) for name in metrics if name not in BUILT_IN})
