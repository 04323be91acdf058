"""What the `prompt` recipe infers from the spec and the rows."""

from dataclasses import replace
from statistics import median

from evoray.data.dataset import Dataset, Row
from evoray.data.metrics import LABEL_METRICS
from evoray.errors import InputError
from evoray.prompts.frugal.parts import label_list
from evoray.prompts.instruction import describe_task
from evoray.prompts.matching import is_number
from evoray.prompts.metrics import TEXT_METRICS
from evoray.search.interfaces import Objective
from evoray.spec.prompt import PromptSpec
from evoray.words import listed

COSTS = ("cost", "tokens", "length")
MANY_LABELS = 12
WORKING_TOKENS = 512
"""Room for the steps that lead to a number."""


def resolve(spec: PromptSpec, data: Dataset) -> PromptSpec:
    """Check the spec against its data, and write down what was left to be inferred."""
    if min(len(data.splits["validation"]), len(data.splits["test"])) < 2:
        raise InputError("The validation and test splits need two rows each at the least, and a hundred to tell much.")
    if not teaching(data).splits["train"]:
        raise InputError("Every train row is also in validation or test, so none is left for examples and reflection.")
    task = "classification" if data.labels else "text"
    inferred = {"data": spec.data.model_copy(update={"inputs": list(data.inputs), "target": data.target, "task": task})}
    if spec.pipeline:
        start, objectives = spec.instructions or [describe_task(data)], spec.objectives or ["score", "length"]
        return _checked(spec.model_copy(update=inferred | {"instructions": start, "objectives": objectives}))
    answers = [row[data.target] for row in data.splits["train"]]
    match = spec.match or ("label" if data.labels else "number" if all(map(is_number, answers)) else "exact")
    scoring = spec.scoring or ("labels" if match == "label" and spec.model.embedded else "generate")
    if not data.labels and (match == "label" or scoring == "labels"):
        raise InputError(f"Labels are expected, but {data.target!r} holds free text. Set data.task=classification.")
    if match == "number" and (
        odd := [r[data.target] for s in data.splits.values() for r in s if not is_number(r[data.target])]
    ):
        raise InputError(f"Numbers are expected in {data.target!r}, which also has {listed(odd, 3)}. Set match=exact.")
    prose = not spec.match and match == "exact" and median(len(answer.split()) for answer in answers) > 3
    limit = spec.model.max_tokens or (WORKING_TOKENS if match == "number" else None)
    resolved = spec.model_copy(
        update=inferred
        | {
            "match": match,
            "scoring": scoring,
            "model": spec.model.model_copy(update={"max_tokens": limit}),
            "instructions": spec.instructions or [_start(data, scoring)],
            "objectives": spec.objectives or [*(spec.rubrics or ["rougeL" if prose else "accuracy"]), "cost"],
        }
    )
    built_in = (*(LABEL_METRICS if match == "label" else ["accuracy"]), *TEXT_METRICS, *COSTS)
    if taken := [name for name in spec.rubrics if name in built_in or ":" in name]:
        raise InputError(f"rubrics: {listed(taken)} cannot name a rubric: it is taken, or has a colon.")
    known = (*built_in, *spec.rubrics)
    if unknown := [name for name in resolved.measured() if name not in known and ":" not in name]:
        raise InputError(f"This task has no {listed(unknown)}. It has {', '.join(known)}, and any module:function.")
    return _checked(resolved)


def objectives_of(spec: PromptSpec) -> list[Objective]:
    """The metrics come first, and the first of them is the one that the recommendation goes by."""
    objectives = [Objective(name, maximize=name not in COSTS) for name in spec.objectives]
    return sorted(objectives, key=lambda each: not each.maximize)


def cost_name(spec: PromptSpec) -> str:
    return next((name for name in spec.objectives if name in COSTS), "length" if spec.pipeline else "cost")


def teaching(data: Dataset) -> Dataset:
    """Without the train rows that validation or test also ask, which must never enter a prompt."""

    def question(row: Row) -> tuple[str, ...]:
        return tuple(" ".join(row[column].casefold().split()) for column in data.inputs)

    held_out = {question(row) for split in ("validation", "test") for row in data.splits[split]}
    return replace(
        data, splits={**data.splits, "train": [r for r in data.splits["train"] if question(r) not in held_out]}
    )


def _start(data: Dataset, scoring: str) -> str:
    """A long list of labels stands apart, where no operator has to copy it. Label scoring can do without."""
    if len(data.labels) <= MANY_LABELS:
        return describe_task(data)
    return describe_task(replace(data, labels=())) + label_list(data.labels) * (scoring == "generate")


def _checked(spec: PromptSpec) -> PromptSpec:
    if not objectives_of(spec)[0].maximize:
        raise InputError(f"objectives: {listed(spec.objectives)} would only reward an empty prompt. Add a metric.")
    return spec
