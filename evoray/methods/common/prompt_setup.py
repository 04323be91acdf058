"""What `prompt` and `auto` do before a search: describe the task, estimate its costs, and fetch its models."""

from dataclasses import replace
from typing import Any

from evoray.backends.meter import cost
from evoray.data.dataset import Dataset
from evoray.engine import USER_CODE, Context, MemoryNeed, Progress, task_memory
from evoray.evaluators.prompt.decoding import limit_fact, operator_estimate, ratings_of, row_estimate
from evoray.evaluators.prompt.grading import functions_of
from evoray.formatting import counted, listed
from evoray.methods.common.prompts import say_starts
from evoray.prompts.genome import evolving, texts_of
from evoray.prompts.spec import PromptTask
from evoray.prompts.structure import free_stretches
from evoray.search.budget import Spend

BRIEF_TOKENS = 1000
"""What the mistakes, the scores and the form of the reply add to a full brief."""


def say_task(spec: PromptTask, data: Dataset, progress: Progress) -> None:
    say_starts(spec, data, progress)
    if spec.inherited:
        progress.say(f"Founders: {counted(len(spec.inherited), 'member')} of {spec.start_from}.")
    if spec.keep:
        texts = [text for start in spec.starts() for text in evolving(start).values()]
        free = [each.text for text in texts for each in free_stretches(text, spec.protected(), data)]
        kept = (
            f"Kept: {counted(len(spec.keep), 'sentence')} that the data may not test. keep=[] lets the search cut them."
        )
        progress.say(f"{kept} It may add rules, and reword {listed(free, 8) or 'nothing'}.")
    if any("{{" in message.content for message in spec.messages):
        progress.say("Note: the messages have double braces, which are sent as they are, and not as single ones.")
    if not spec.pipeline:
        functions_of(spec.measured(), data)
    if not (spec.task_models() or spec.budget.calls):
        progress.say(
            "Note: evoray cannot see the pipeline's own calls. Only budget.calls caps the rows that it scores."
        )
    if len(spec.models) > 1 and not spec.is_priced():
        progress.say("Note: no model has a price, so the cost is in tokens, whichever model reads them.")
    matched = f" Answers are matched by {spec.match}." if spec.match and "accuracy" in spec.measured() else ""
    progress.say(f"Objectives: {', '.join(spec.objectives)}.{matched}")


def row_costs(spec: PromptTask, data: Dataset) -> list[Spend]:
    """What a row costs on each model. A pipeline makes a call for each part, or one if its calls are its own."""
    rows = [row_estimate(spec.in_role(role), data) for role in spec.task_models()]
    if spec.gateway:
        rows = [replace(row, calls=len(texts_of(spec.starts()[0]))) for row in rows]
    return [row + ratings_of(spec, row.tokens) for row in rows] or [Spend(calls=1)]


def operator_cost(spec: PromptTask) -> Spend:
    if not (spec.has_full_brief() and "operator" in spec.roles()):
        return operator_estimate(spec)
    return operator_estimate(spec) + replace(cost(spec.operator, BRIEF_TOKENS, 60), calls=0)


def memory(spec: PromptTask) -> MemoryNeed:
    """An actor holds all embedded task models. An embedded judge is the operator, which has an actor of its own."""
    if not (models := spec.task_models()):
        return USER_CODE
    needs = (task_memory(each.name, f"{role}.name", spec.precision) for role, each in models.items() if each.embedded)
    return sum(needs, MemoryNeed())


def fetch_models(context: Context[Any], data: Dataset) -> None:
    """Fetch the embedded task models, and check that each can do the job."""
    from evoray.evaluators.prompt.prompter import fetch_task_model
    from evoray.models import hub

    context.progress.preparing_models()
    for role, model in context.spec.task_models().items():
        if model.embedded and context.spec.pipeline:
            hub.fetch(model.name, f"{role}.name")
        elif model.embedded:
            context.journal.set_fact(limit_fact(role), fetch_task_model(context.spec.in_role(role), data))
