"""What a search for weights starts from and optimises, as far as that needs no model."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from evoray.data.dataset import Dataset
from evoray.errors import InputError
from evoray.formatting import counted, listed
from evoray.search.candidates import Genome, Objective, digest
from evoray.search.metrics import LABEL_METRICS
from evoray.spec.weights import DRIFT, Founders, WeightSearchSpec

WEIGHTS = "weights"
"""The part of a genome that says how its weights are made: a `Plan` or a `Merge`."""
BUILT_IN = (*LABEL_METRICS, "loss")
PICKING = "quality on the first half"
"""The detail of a validation score by which a challenger is picked."""
FIRST_HALF = "values on the first half"
"""The detail of a validation score that a search may go by, since no challenger is confirmed on those rows."""
ROW_LOSSES = "row losses"
"""The detail of a merge's fitness that has its loss on each row."""
ORIGIN = "origin"
"""The key of the weights that the founders of a merge were fine-tuned from."""
COSTS = (DRIFT, "cost", "tokens")
ES_BETA = (0.0, 0.5)
"""Under `adam` and `es`, each layer begins between its parents' mean and halfway from there to the better one."""
EPOCHS, HEAD_EPOCHS = 3, 30
"""How long gradient steps go on by default, for a model and for a head alone."""
LOSS_WEIGHT = 0.5
CONFIGS = ("config.json", "adapter_config.json")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    group: str

    @property
    def key(self) -> str:
        return digest(self.name)[:16]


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
    rank: int = 0
    """The rank of the adapters, where individuals are adapters."""
    largest: int = 0
    """The weights of a language model's largest evolving layer."""

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        return cls(**{**fields, "checkpoints": [Checkpoint(**each) for each in fields["checkpoints"]]})


@dataclass(frozen=True)
class Plan:
    """How an individual is made. The journal has this, and the weights follow from it."""

    parents: Sequence[str]
    """A child's two parents, the nearer first. A founder's checkpoints: their mean, or with none a random encoder."""
    seed: int
    groups: Sequence[str] = ()
    """A founder's, one for each of its checkpoints. A child has none."""
    new_head: bool = False
    rate: float = 0
    """The size of its steps, as a factor of the usual one."""
    decay: float = 0
    """Its gradient steps use `rate` times (1 - `decay`). The hybrid raises this from 0 towards 1 over a search."""
    line: int = 0
    aim: Mapping[str, float] = field(default_factory=dict)
    """Under `adam` and `es`: the number of its line of descent, and that line's weight for each objective."""
    round: int = 0
    """Under `adam`: the number of its round of gradient steps, from 1. That gives its place in its line's rows."""
    soup: bool = False
    """It is the mean of its parents."""
    bar: float = 0
    """Under EGA's `racing`: the accuracy that it must exceed to survive."""

    @classmethod
    def of(cls, genome: Genome) -> Self:
        return cls(**genome[WEIGHTS])

    def genome(self) -> dict[str, Any]:
        """The fields that only some strategies use are left out where they are not."""
        optional = ("rate", "decay", "line", "aim", "round", "soup", "bar")
        return {WEIGHTS: {key: value for key, value in asdict(self).items() if value or key not in optional}}


@dataclass(frozen=True)
class Merge:
    """The weights of `strategy=merge`: how the founders' changes to their base are added up."""

    parents: Sequence[str]
    groups: Sequence[str]
    """The founders' keys, and their names in an ancestry."""
    weights: Sequence[Sequence[float]]
    """For each founder, two factors for each group of layers: one for its attention, and then one for the rest."""
    densities: Sequence[float]
    """For each founder, the share of its changes that stay, the largest first (TIES)."""
    election: float = 0
    """From 0, a plain sum, to 1, the mean of those changes that agree with the sum's sign (TIES)."""
    kept: float = 1
    """The share of all changes that stay by lot, and grow to make up for the rest (DARE)."""

    @classmethod
    def of(cls, genome: Genome) -> Self:
        return cls(**genome[WEIGHTS])

    def genome(self) -> dict[str, Any]:
        return {WEIGHTS: asdict(self)}


def is_merge(genome: Genome) -> bool:
    return "densities" in genome[WEIGHTS]


def key_of(genome: Genome) -> str:
    """The name of an individual's weights, in the object store and on disk."""
    return digest(genome[WEIGHTS])[:16]


def checkpoints_of(spec: WeightSearchSpec) -> list[Checkpoint]:
    return checkpoints_in(spec.founders or ([Founders(path=spec.model.name)] if spec.model.name else []))


def checkpoints_in(entries: Sequence[Founders]) -> list[Checkpoint]:
    ends = [Path(entry.path).name for entry in entries]
    found = []
    for entry, end in zip(entries, ends, strict=True):
        if (entry.count or 0) > 1 and not (folder := Path(entry.path).absolute()).is_dir():
            raise InputError(f"founders: there is no folder {folder}. `evoray pretrain` makes one.")
        names = _models_in(entry.path)
        if len(names) < (entry.count or 0):
            held = counted(len(names), "checkpoint")
            raise InputError(f"founders: count is {entry.count}, but {entry.path} has {held}.")
        group = entry.group or (end if ends.count(end) == 1 else entry.path)
        found += [Checkpoint(name, group) for name in names[: entry.count]]
    if len({each.name for each in found}) < len(found):
        raise InputError("founders has the same checkpoint twice.")
    return found


def _models_in(name: str) -> list[str]:
    folder = Path(name)
    if not folder.is_dir() or any((folder / each).is_file() for each in CONFIGS):
        return [name]
    names = {str(config.parent) for each in CONFIGS for config in folder.glob(f"[!.]*/{each}")}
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
        if name in (*BUILT_IN, DRIFT):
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
    metrics = dict.fromkeys(spec.data.sets, spec.metrics[0]) or {name: name for name in spec.metrics}
    objectives = [Objective(name, maximize=metric != "loss") for name, metric in metrics.items()]
    if DRIFT in spec.objectives:
        objectives.append(Objective(DRIFT, maximize=False))
    return objectives


def qualities_of(objectives: Sequence[Objective]) -> list[Objective]:
    """The objectives that say how good the answers are, as against what they cost."""
    return [each for each in objectives if each.maximize or each.name not in COSTS]


def shares_of(weighting: Mapping[str, float], names: Collection[str]) -> dict[str, float]:
    """The weights of some objectives, normalised to sum to 1. They are equal if the weighting has none of them."""
    total = sum(weighting.get(name, 0) for name in names)
    return {name: weighting.get(name, 0) / total if total else 1 / len(names) for name in names}


def merit(values: Mapping[str, float], qualities: Sequence[Objective], weighting: Mapping[str, float]) -> float:
    """The weighted sum of the objectives. Metrics move in steps on few rows, so a lower loss counts too."""
    shares = shares_of(weighting, [each.name for each in qualities])
    return -sum(shares[each.name] * each.cost(values) for each in qualities) - LOSS_WEIGHT * values.get("loss", 0)
