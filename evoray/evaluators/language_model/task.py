"""Each data set with the prompt that the model is asked with."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from evoray.data.dataset import Dataset, Sets
from evoray.data.roles import without_leaks
from evoray.engine import Progress
from evoray.errors import InputError
from evoray.evaluators.language_model.spec import MIXED, AdapterTask
from evoray.evaluators.prompt import resolving
from evoray.formatting import listed
from evoray.prompts.earlier import read_earlier
from evoray.prompts.genome import ChatPrompt, chat_prompt_of, words_of
from evoray.prompts.messages import Inherited
from evoray.prompts.spec import PromptTask
from evoray.prompts.task import MANY_LABELS
from evoray.search.candidates import Objective
from evoray.search.metrics import LABEL_METRICS
from evoray.spec.common import ONLY_SET
from evoray.spec.fields import local_path
from evoray.spec.reading import read_settings
from evoray.spec.weights import DRIFT
from evoray.storage import folder as folders
from evoray.storage.export import PROMPT
from evoray.weights.problem import COSTS

S = TypeVar("S", bound=AdapterTask)
TOKENS = ("tokens", "cost")


@dataclass(frozen=True)
class Task:
    spec: PromptTask
    data: Dataset
    bias: dict[str, float]

    @property
    def prompt(self) -> ChatPrompt:
        return chat_prompt_of(self.spec.starts()[0])

    @property
    def words(self) -> dict[str, str]:
        return words_of(self.spec.starts()[0], self.data)

    @property
    def metrics(self) -> list[str]:
        return [name for name in self.spec.objectives if name not in TOKENS]

    @property
    def has_logits(self) -> bool:
        """Whether replies have the log-probability of every label, which many labels make slow."""
        is_wanted = bool(self.bias) or len(self.data.labels) <= MANY_LABELS
        return self.spec.scoring == "labels" and self.spec.match == "label" and is_wanted

    @property
    def is_smooth(self) -> bool:
        """Whether the reward follows from the labels' log-probabilities, so that no reply has to be graded."""
        return self.spec.scoring == "labels" and self.spec.match == "label" and {*self.metrics} <= {*LABEL_METRICS}


def prompt_task(spec: AdapterTask, name: str) -> PromptTask:
    """One set as a prompt's task. Without a name, that is the first."""
    name = name or spec.data.names[0]
    own = spec.data.sets[name].instructions if spec.data.sets else []
    values = spec.model_dump(include={"seed", "precision", "fast_paths", "scoring", "match", "rubrics", "judge"})
    values |= {"instructions": own} if own else spec.model_dump(include={"instructions", "messages", "inherited"})
    values |= {"method": spec.method, "data": spec.data.keys_of(name), "start_from": spec.start_from, "keep": []}
    # The rows and `start_from` are read before the model's name has been inferred.
    model = spec.model.model_dump() | {"name": spec.model.name or "unknown"}
    values |= {"model": model, "operator": values["judge"], "calibrate": False}
    measured = [each for each in spec.objectives if each not in (DRIFT, MIXED)]
    return read_settings(PromptTask, values | {"objectives": measured if set(measured).difference(TOKENS) else []})


def tasks_of(spec: AdapterTask, sets: Sets) -> dict[str, Task]:
    """Train rows that validation or test also ask are left out."""
    resolved = {name: resolving.resolve(prompt_task(spec, name), data) for name, data in sets.items()}
    return {name: Task(resolved[name], without_leaks(data), spec.label_bias) for name, data in sets.items()}


def read_data(spec: AdapterTask, progress: Progress) -> Sets:
    sets = {}
    for name in spec.data.names:
        if name in (*LABEL_METRICS, *TOKENS, DRIFT, MIXED, "loss", *spec.objectives):
            raise InputError(f"data.sets: {name!r} is the name of a metric. Give the set another.")
        try:
            sets[name] = resolving.read_rows(prompt_task(spec, name))
        except InputError as error:
            raise InputError(f"In the set {name}: {error}") if name else error from None
        progress.data(sets[name], name)
    return sets


def with_earlier_prompt(spec: S) -> S:
    """The spec with the prompt of `start_from` written down. Its offsets hold only for the model that they fit."""
    if spec.inherited or not spec.start_from:
        return spec
    if "parts" in (genome := read_earlier(prompt_task(spec, ONLY_SET)).genomes[0]):
        raise InputError("start_from: its prompts are the parts of a program, which no single model answers.")
    asked = _as_asked(local_path(spec.start_from))
    if "adapter" in asked or asked.get("model") == ".":
        raise InputError(
            "start_from takes a prompt, and this is a model's export. Give one with --merged as model.name."
        )
    name = spec.model.name or asked.get("model")
    update = {"inherited": [Inherited.model_validate(genome | {"task_model": None})]}  # type: ignore[operator]
    bias = asked.get("label_bias") if name == asked.get("model") and spec.scoring != "generate" else None
    model = spec.model.model_copy(update={"name": name})
    return spec.model_copy(update=update | {"model": model, "label_bias": bias or {}})


def with_prompts(spec: S, tasks: dict[str, Task]) -> S:
    """The spec with the prompts that evoray has written, and the columns and metrics that it has inferred."""
    first = next(iter(tasks.values()))
    if spec.label_bias and spec.label_bias.keys() != set(first.data.labels):
        raise InputError(f"start_from: its labels are {listed(list(spec.label_bias))}, which the data's are not.")
    metrics = first.metrics if all(each.metrics == first.metrics for each in tasks.values()) else [MIXED]
    update: dict[str, Any] = {"objectives": [*metrics, *(each for each in spec.objectives if each in COSTS)]}
    if spec.data.sets:
        prompts = {name: {"instructions": each.spec.instructions} for name, each in tasks.items()}
        data = {"sets": {name: each.model_copy(update=prompts[name]) for name, each in spec.data.sets.items()}}
    else:
        update["instructions"], data = first.spec.instructions, first.spec.data.model_dump(include={"inputs", "target"})
    return spec.model_copy(update=update | {"data": spec.data.model_copy(update=data)})


def objectives_of(spec: AdapterTask) -> list[Objective]:
    costs = [Objective(name, maximize=False) for name in spec.objectives if name in COSTS]
    return [*(Objective(name, maximize=True) for name in spec.data.sets or spec.metrics), *costs]


def _as_asked(path: Path) -> dict[str, Any]:
    """The embedded `model` and the `label_bias` of a run's recommended prompt, or of an export."""
    if not (path / folders.RESULT).is_file():
        return json.loads((path / PROMPT if path.is_dir() else path).read_text(encoding="utf-8-sig"))
    result = folders.read_result(path)
    return (result.best.decoding or result.decoding or {}) | {"label_bias": result.best.label_bias}
