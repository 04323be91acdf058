"""What the `prompt` recipe infers from the spec and the rows."""

from statistics import median

from evoray.data.dataset import Dataset
from evoray.data.scripts import word_count
from evoray.errors import InputError
from evoray.formatting import listed
from evoray.methods.prompt.spec import PromptSpec
from evoray.prompts import task
from evoray.prompts.metrics import TEXT_METRICS, answer_metrics
from evoray.search.interfaces import Objective

COSTS = ("cost", "tokens", "length")
CONFIRMATION_SHARE = 2 / 3
"""The most of train that is kept from the reflections. They need few rows, and a confirmation needs many."""


def resolve(spec: PromptSpec, data: Dataset) -> PromptSpec:
    """Check the spec against its data, and write down what was left to be inferred."""
    if min(len(data.splits["validation"]), len(data.splits["test"])) < 2:
        raise InputError("The validation and test splits need two rows each at the least, and a hundred to tell much.")
    if not task.without_leaks(data).splits["train"]:
        raise InputError("Every train row is also in validation or test, so none is left for examples and reflection.")
    if spec.pipeline:
        start = spec.instructions or [task.written_start(data, None, None)]
        inferred = {"instructions": start, "objectives": spec.objectives or ["score", "length"]}
        return _checked(task.with_columns(spec, data).model_copy(update=inferred))
    resolved = task.resolve_task(spec, data)
    is_text = not spec.match and resolved.match == "exact" and not data.options
    prose = is_text and median(word_count(data.accepted(row)[0]) for row in data.splits["train"]) > 3
    objectives = spec.objectives or [*(spec.rubrics or ["rougeL" if prose else "accuracy"]), "cost"]
    frozen = [task.with_single_braces(text, data) for text in spec.frozen]
    resolved = resolved.model_copy(update={"objectives": objectives, "frozen": frozen})
    built_in = (*answer_metrics(resolved.match), *TEXT_METRICS, *COSTS)
    if taken := [name for name in spec.rubrics if name in built_in or ":" in name]:
        raise InputError(f"rubrics: {listed(taken)} cannot name a rubric: it is taken, or has a colon.")
    known = (*built_in, *spec.rubrics)
    if unknown := [name for name in resolved.measured() if name not in known and ":" not in name]:
        raise InputError(f"This task has no {listed(unknown)}. It has {', '.join(known)}, and any module:function.")
    return _checked(resolved)


def rows_of(data: Dataset) -> Dataset:
    """The rows as the search uses them."""
    return task.with_confirmation(task.without_leaks(data), CONFIRMATION_SHARE)


def measured(spec: PromptSpec) -> list[str]:
    """The objectives and the constraints, with the first metric first."""
    return list(dict.fromkeys((objectives_of(spec)[0].name, *spec.measured())))


def objectives_of(spec: PromptSpec) -> list[Objective]:
    """The metrics come first, and the first of them is the one that the recommendation goes by."""
    objectives = [Objective(name, maximize=name not in COSTS) for name in spec.objectives]
    return sorted(objectives, key=lambda each: not each.maximize)


def cost_name(spec: PromptSpec) -> str:
    return next((name for name in spec.objectives if name in COSTS), "length" if spec.pipeline else "cost")


def _checked(spec: PromptSpec) -> PromptSpec:
    if not objectives_of(spec)[0].maximize:
        raise InputError(f"objectives: {listed(spec.objectives)} would only reward an empty prompt. Add a metric.")
    return spec
