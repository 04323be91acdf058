"""InstOptima's objectives (section 2.2.2), and how they follow from the outcomes of rows."""

from collections.abc import Sequence
from dataclasses import replace

from evoray.data.dataset import Dataset
from evoray.data.roles import with_confirmation, without_leaks
from evoray.errors import InputError
from evoray.formatting import listed
from evoray.matching.metrics import ROUGES, TEXT_METRICS, answer_metrics
from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.prompts.task import match_of, resolve_task
from evoray.search.candidates import Objective, Score
from evoray.search.outcomes import Outcome, score_of

MINIMIZED = ("performance", "length", "perplexity")
LEAST_SUM = 1e-3
"""The floor of the metrics' sum, which keeps `performance` finite where every metric is 0."""


def resolve(spec: InstOptimaSpec, data: Dataset) -> InstOptimaSpec:
    """Check the spec against its data, and write down what was left to be inferred."""
    resolved = resolve_task(spec, data)
    known = (*MINIMIZED, *metrics_of(resolved, data))
    if unknown := [name for name in spec.objectives if name not in known]:
        raise InputError(f"objectives: {resolved.data.task} has no {listed(unknown)}. It has {', '.join(known)}.")
    return resolved


def rows_of(spec: InstOptimaSpec, data: Dataset) -> Dataset:
    """The search learns nothing from the outcomes of train rows, unless it fine-tunes on them."""
    return with_confirmation(without_leaks(data), 1 if spec.finetune == "none" else 1 / 2)


def objectives_of(spec: InstOptimaSpec) -> list[Objective]:
    return [Objective(name, maximize=name not in MINIMIZED) for name in spec.objectives]


def summed_metrics(spec: InstOptimaSpec, data: Dataset) -> tuple[str, ...]:
    """The metrics that `performance` combines: ROUGE for free text, and else those of matching the answer."""
    match = match_of(spec, data)
    if data.scale and match == "number":
        return ("closeness",)
    return ROUGES if match == "exact" and not data.options else answer_metrics(match)


def metrics_of(spec: InstOptimaSpec, data: Dataset) -> list[str]:
    """All metrics, and first the one that a challenger is confirmed by: the first among the objectives, if any."""
    known = dict.fromkeys((*summed_metrics(spec, data), "accuracy", *(() if data.labels else TEXT_METRICS)))
    return list(dict.fromkeys((*(name for name in spec.objectives if name in known), *known)))


def with_performance(outcomes: Sequence[Outcome], spec: InstOptimaSpec, data: Dataset) -> Score:
    """The metrics, and as `performance` the reciprocal of their sum, so that lower is better."""
    if (score := score_of(outcomes, names := metrics_of(spec, data))).error:
        return score
    values = {name: score.values[name] for name in (*names, "validity") if name in score.values}
    values["performance"] = 1 / max(sum(values[name] for name in summed_metrics(spec, data)), LEAST_SUM)
    return replace(score, values=values)
