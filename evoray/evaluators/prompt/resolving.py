"""Reading a prompt's rows, and inferring from them the start, the matching, the metrics and the rules to keep."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

from evoray.data.dataset import Dataset
from evoray.data.splits import read_dataset
from evoray.data.tools import Tools
from evoray.errors import InputError
from evoray.evaluators.prompt.likelihoods import begin_alike
from evoray.evaluators.prompt.pipeline import takes_ask
from evoray.formatting import listed
from evoray.matching.metrics import TEXT_METRICS, answer_metrics, default_metric, further_metrics
from evoray.prompts import task
from evoray.prompts.earlier import read_earlier, under_the_users_rules, without_examples
from evoray.prompts.genome import EXAMPLES, texts_of
from evoray.prompts.instruction import fields, placeholders
from evoray.prompts.messages import Message
from evoray.prompts.rules import rules_in
from evoray.prompts.spec import PromptTask, refuse_unseen_caps
from evoray.search.candidates import Objective
from evoray.spec.functions import imported
from evoray.spec.reading import read_settings

Task = TypeVar("Task", bound=PromptTask)
COSTS = ("cost", "tokens", "length", "calls", "latency")


def resolve(spec: Task, data: Dataset) -> Task:
    """Check the spec against its data, and write down what was left to be inferred."""
    if min(len(data.splits["validation"]), len(data.splits["test"])) < 2:
        raise InputError("The validation and test splits need two rows each at the least, and a hundred to tell much.")
    is_users = bool(spec.starts())
    resolved = _for_a_pipeline(spec, data) if spec.pipeline else _for_a_model(spec, data)
    rules = [rule for start in resolved.starts() for rule in rules_in(start, data)] if is_users else []
    keep = list(dict.fromkeys(rules if spec.keep is None else (_as_sent(each, spec, data) for each in spec.keep)))
    texts = [text for start in resolved.starts() for text in texts_of(start).values()]
    if absent := [rule for rule in keep if not any(rule in text for text in texts)]:
        raise InputError(f"keep: {absent[0]!r} has to stand in the starting prompt, letter for letter.")
    resolved = under_the_users_rules(resolved.model_copy(update={"keep": keep}), data)
    if not data.has_answers:
        resolved = resolved.model_copy(update={"examples": 0})
    if not objectives_of(resolved)[0].maximize:
        raise InputError(f"objectives: {listed(spec.objectives)} would only reward an empty prompt. Add a metric.")
    return read_settings(type(spec), resolved.model_dump())


def _as_sent(text: str, spec: PromptTask, data: Dataset) -> str:
    """A text with its placeholders in single braces. A pipeline fills its own, and gets them as they are."""
    return text if spec.pipeline else task.with_single_braces(text, data).replace(f"{{{EXAMPLES}}}", EXAMPLES)


def _for_a_pipeline(spec: PromptTask, data: Dataset) -> PromptTask:
    gateway = takes_ask(imported(str(spec.pipeline), "pipeline")) if spec.gateway is None else spec.gateway
    if gateway and spec.model.name == spec.pipeline:
        raise InputError("model.name is missing. The pipeline takes `ask`, which calls that model.")
    if spec.models and not gateway:
        raise InputError("models: a pipeline reaches them only through `ask`. Give it a parameter of that name.")
    if not gateway:
        refuse_unseen_caps(spec.budget.given())
    start = spec.instructions if spec.starts() else [task.written_start(data, None, None)]
    objectives = spec.objectives or ["score", "cost" if gateway else "length"]
    inferred = {"instructions": start, "objectives": objectives, "gateway": gateway}
    return task.with_columns(spec, data).model_copy(update=inferred)


def _for_a_model(spec: PromptTask, data: Dataset) -> PromptTask:
    constrain = _suits_vllm(spec, data) if spec.constrain is None else spec.constrain
    by_labels = spec.calibrate or constrain
    resolved = task.resolve_task(spec.model_copy(update={"scoring": "labels"}) if by_labels else spec, data)
    if resolved.scoring == "labels" and not spec.is_embedded() and (alike := begin_alike(data.labels)):
        raise InputError(
            f"The labels {listed(alike)} begin alike, and an endpoint's logprobs tell only a reply's first token. "
            "Give them other words with data.labels, or leave out calibrate, constrain and scoring."
        )
    is_usual = resolved.scoring == "labels" and resolved.match == "label" and spec.is_embedded()
    calibrate = is_usual if spec.calibrate is None else spec.calibrate
    metric = "accuracy" if spec.match else default_metric(resolved.match, data)
    objectives = spec.objectives or [*(spec.rubrics or [metric]), "cost"]
    frozen = [task.with_single_braces(text, data) for text in spec.frozen]
    inferred: dict[str, object] = {"objectives": objectives, "frozen": frozen, "messages": _with_the_row(spec, data)}
    inferred |= {"calibrate": calibrate, "constrain": constrain}
    resolved = resolved.model_copy(update=inferred)
    if "messages" in (start := resolved.starts()[0]):
        _check_row(start["messages"], data)
    built_in = (*answer_metrics(resolved.match), *further_metrics(resolved.match, data), *TEXT_METRICS, *COSTS)
    if task.is_open_ended(spec, data):
        built_in = COSTS
    if resolved.scoring == "generate" and "validity" not in built_in:
        built_in += ("validity",)
    if taken := [name for name in spec.rubrics if name in built_in or ":" in name]:
        raise InputError(f"rubrics: {listed(taken)} cannot name a rubric: it is taken, or has a colon.")
    known = (*built_in, *spec.rubrics)
    if unknown := [name for name in resolved.measured() if name not in known and ":" not in name]:
        raise InputError(f"This task has no {listed(unknown)}. It has {', '.join(known)}, and any module:function.")
    return resolved


def _suits_vllm(spec: PromptTask, data: Dataset) -> bool:
    """Whether a served vLLM can score these labels. An `extra_body` may let the model think, or shape its answer."""
    are_served = all(each.serve == "vllm" and not each.extra_body for each in spec.task_models().values())
    is_wanted = spec.scoring != "generate" and spec.match in (None, "label")
    return are_served and is_wanted and bool(data.labels) and not begin_alike(data.labels)


def _with_the_row(spec: PromptTask, data: Dataset) -> list[Message]:
    """The messages with their placeholders in single braces. A system prompt alone gets the row as its user message."""
    messages = [each.model_copy(update={"content": _as_sent(each.content, spec, data)}) for each in spec.messages]
    if not messages or messages[-1].role == "user":
        return messages
    placed = {column for each in messages for column in placeholders(each.content, data.inputs)}
    if not (slots := {column: f"{{{column}}}" for column in data.inputs if column not in placed}):
        return messages
    row = slots[data.inputs[0]] if len(data.inputs) == 1 else fields(slots, slots, data)
    return [*messages, Message(role="user", content=row, evolve=False)]


def _check_row(messages: Mapping[str, str], data: Dataset) -> None:
    if missing := [each for each in data.inputs if not any(f"{{{each}}}" in text for text in messages.values())]:
        raise InputError(
            f"messages: none has {{{missing[0]}}}, and nothing is appended to them. Put it where that input goes."
        )
    if not list(messages)[-1].startswith("user"):
        raise InputError("messages: the last one has to be the user's, since the model answers it.")


def measured(spec: PromptTask) -> list[str]:
    """The objectives and the constraints, with the first metric first."""
    return list(dict.fromkeys((objectives_of(spec)[0].name, *spec.measured())))


def objectives_of(spec: PromptTask) -> list[Objective]:
    """The metrics come first, and the first of them is the one that the recommendation goes by."""
    objectives = [Objective(name, maximize=name not in COSTS) for name in spec.objectives]
    return sorted(objectives, key=lambda each: not each.maximize)


def cost_name(spec: PromptTask) -> str:
    return next((name for name in spec.objectives if name in COSTS), "cost" if spec.task_models() else "length")


def has_own_scores(spec: PromptTask) -> bool:
    """Whether the user's code gives all scores."""
    return bool(spec.pipeline or (spec.objectives and all(":" in each or each in COSTS for each in spec.measured())))


def read_rows(spec: PromptTask, needs_answers: bool = True, tools: Tools | None = None) -> Dataset:
    """The columns are those of `start_from`, or those that the messages name, unless the spec gives them."""
    earlier = read_earlier(spec)
    columns = {key: getattr(spec.data, key) or earlier.task.get(key) for key in ("inputs", "target")}
    reading = spec.data.model_copy(update={key: value for key, value in columns.items() if value})
    slots = [slot.strip() for message in spec.messages for slot in re.findall(r"\{([^{}\n]+)\}", message.content)]
    match = spec.match or ("unused" if has_own_scores(spec) else None)
    data = read_dataset(reading, spec.seed, match, slots, earlier.roles, bool(spec.pipeline), needs_answers, tools)
    if spec.start_from and not earlier.roles:
        note = "this export does not say which rows chose its prompt. Give the run folder, or new rows"
        data = replace(data, notes=[*data.notes, note])
    return without_examples(data, earlier)
