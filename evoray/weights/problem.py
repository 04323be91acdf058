"""What a search for weights starts from and aims at, as far as that needs no model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from evoray.data.dataset import Dataset
from evoray.data.metrics import LABEL_METRICS
from evoray.errors import InputError
from evoray.formatting import counted, listed
from evoray.search.interfaces import Objective, digest
from evoray.spec.weights import Founders, WeightSearchSpec

BUILT_IN = (*LABEL_METRICS, "loss")
PICKING = "quality on the first half"
"""The detail of a validation score by which a challenger is picked."""


@dataclass(frozen=True)
class Checkpoint:
    name: str
    group: str

    @property
    def key(self) -> str:
        return key_of(self.name)


@dataclass(frozen=True)
class CheckpointSet:
    """What reading the checkpoints showed. It is recorded, so that a run resumes without them."""

    checkpoints: Sequence[Checkpoint]
    headless: Sequence[str]
    """The keys of the checkpoints that have no head."""
    labels: Sequence[str]
    evolving: Sequence[str]
    layers: int
    weights: int
    """How many of the parameters evolve."""
    parameters: int

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "checkpoints": [Checkpoint(**each) for each in fields["checkpoints"]]})


@dataclass(frozen=True)
class Plan:
    """How an individual is made. This is its genome in the journal, and its weights follow from it."""

    parents: Sequence[str]
    """A child's two parents, the nearer first. A founder's checkpoints: their mean, or with none a random encoder."""
    seed: int
    groups: Sequence[str] = ()
    """A founder's, one for each of its checkpoints. A child has none."""
    new_head: bool = False


def key_of(genome: object) -> str:
    """The name of an individual's weights, in the object store and on disk."""
    return digest(genome)[:16]


def score_key(genome: object, split: str) -> str:
    """The name of an individual's score on a split, in the journal."""
    return digest(genome, split)


def checkpoints_of(spec: WeightSearchSpec) -> list[Checkpoint]:
    entries = spec.founders or ([Founders(path=spec.model.name)] if spec.model.name else [])
    ends = [Path(entry.path).name for entry in entries]
    found = []
    for entry, end in zip(entries, ends, strict=True):
        if (entry.count or 0) > 1 and not (folder := Path(entry.path).absolute()).is_dir():
            raise InputError(f"founders: there is no folder {folder}. `evoray pretrain` makes one.")
        names = _checkpoints_in(entry.path)
        if len(names) < (entry.count or 0):
            held = counted(len(names), "checkpoint")
            raise InputError(f"founders: count is {entry.count}, but {entry.path} has {held}.")
        group = entry.group or (end if ends.count(end) == 1 else entry.path)
        found += [Checkpoint(name, group) for name in names[: entry.count]]
    if len({each.name for each in found}) < len(found):
        raise InputError("founders has the same checkpoint twice.")
    if len(found) > spec.population:
        raise InputError(f"{len(found)} founders do not fit a population of {spec.population}.")
    return found


def _checkpoints_in(name: str) -> list[str]:
    folder = Path(name)
    if not folder.is_dir() or (folder / "config.json").is_file():
        return [name]
    names = [str(config.parent) for config in folder.glob("[!.]*/config.json")]
    if not names:
        raise InputError(f"{folder} is no model and holds none: there is no config.json in it or in its folders.")
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def quality_name(metrics: Sequence[str]) -> str:
    """The name of what a challenger is confirmed by: the mean of the objectives, with a loss counted against it."""
    return metrics[0] if len(metrics) == 1 else "the mean of the objectives"


def labels_of(sets: Mapping[str, Dataset]) -> Sequence[str]:
    """One model serves all the sets, so they have to ask the same of it."""
    (first, ours), *_ = sets.items()
    for name, data in sets.items():
        if name in BUILT_IN:
            raise InputError(f"data.sets: {name!r} is the name of a metric. Give the set another.")
        if len(data.inputs) > 2:
            raise InputError(f"data.inputs: an encoder reads a text or a pair of texts, not {listed(data.inputs)}.")
        if set(map(str.casefold, data.labels)) != set(map(str.casefold, ours.labels)):
            raise InputError(
                f"data.sets: {first} has the labels {listed(ours.labels)}, and {name} has {listed(data.labels)}. "
                f"Give them the same words with data.sets.{name}.labels."
            )
    return ours.labels


def objectives_of(spec: WeightSearchSpec) -> list[Objective]:
    metrics = dict.fromkeys(spec.data.sets, spec.objectives[0]) or {name: name for name in spec.objectives}
    return [Objective(name, maximize=metric != "loss") for name, metric in metrics.items()]
