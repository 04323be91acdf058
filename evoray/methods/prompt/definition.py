"""The `prompt` method, as the engine sees it."""

from dataclasses import replace
from functools import partial

from evoray.backends.meter import cost
from evoray.data.roles import confirmation_rows
from evoray.engine import (
    USER_CODE,
    Context,
    Definition,
    Host,
    Hosting,
    MemoryNeed,
    Progress,
    Sets,
    Workload,
    model_memory,
)
from evoray.evaluators.prompt import resolving
from evoray.evaluators.prompt.decoding import limit_fact, operator_estimate, ratings_of, row_estimate
from evoray.evaluators.prompt.evaluator import pipeline_of
from evoray.evaluators.prompt.grading import functions_of
from evoray.evaluators.prompt.pipeline import Pipeline
from evoray.evaluators.prompt.resolving import read_rows
from evoray.formatting import counted, listed
from evoray.methods.common.prompts import GROWTH, say_starts
from evoray.methods.prompt.archive import CALIBRATION, PromptArchive
from evoray.methods.prompt.evolution import PromptEvolution
from evoray.methods.prompt.race import FINALISTS, rows_a_child, rungs_of, whole_rows
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.strategy import founders_of
from evoray.methods.prompt.view import PromptView
from evoray.prompts.earlier import read_earlier, with_members
from evoray.prompts.genome import evolving, texts_of
from evoray.prompts.rows import rows_of
from evoray.prompts.structure import free_stretches
from evoray.search.budget import Spend
from evoray.search.recommendation import contestants
from evoray.spec.common import ONLY_SET

BRIEF_TOKENS = 1000
"""What the mistakes, the scores and the form of the reply add to a full brief."""


def read_data(spec: PromptSpec, progress: Progress) -> Sets:
    progress.data(data := read_rows(spec), ONLY_SET)
    return {ONLY_SET: data}


def resolve(spec: PromptSpec, sets: Sets, progress: Progress) -> PromptSpec:
    spec = resolving.resolve(with_members(spec, read_earlier(spec)), data := sets[ONLY_SET])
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
    return spec


def workload(spec: PromptSpec, sets: Sets) -> Workload:
    """A pipeline's row is estimated as one call for each part. If it makes its own calls, a row counts as one."""
    data = rows_of(sets[ONLY_SET])
    whole, rungs = whole_rows(spec, data), rungs_of(spec, data)
    rows = [row_estimate(spec.in_role(role), data) for role in spec.task_models()]
    if spec.gateway:
        rows = [replace(row, calls=len(texts_of(spec.starts()[0]))) for row in rows]
    rows = [row + ratings_of(spec, row.tokens) for row in rows] or [Spend(calls=1)]
    briefing = (
        cost(spec.operator, BRIEF_TOKENS, 60) if spec.has_full_brief() and "operator" in spec.roles() else Spend()
    )
    return Workload(
        founders=sum(each.operator != CALIBRATION for each in founders_of(spec)),
        offspring=spec.population,
        fitness_rows=whole,
        raced_rows=rungs[0] if rungs else whole,
        usual_rows=2 * rows_a_child(spec, data) + FINALISTS * whole / spec.population if rungs else None,
        test_rows=len(data.splits["test"]),
        final_rows=contestants(spec.tolerance) * confirmation_rows(data.splits),
        row=sum(rows, Spend()) * (1 / len(rows)),
        row_by_model=rows,
        operator_call=operator_estimate(spec) + replace(briefing, calls=0),
        growth=GROWTH if spec.examples else 1,
    )


def memory(spec: PromptSpec) -> MemoryNeed:
    """An actor holds all embedded task models. An embedded judge is the operator, which has an actor of its own."""
    if not (models := spec.task_models()):
        return USER_CODE
    needs = (model_memory(each.name, f"{role}.name", spec.precision) for role, each in models.items() if each.embedded)
    return sum(needs, MemoryNeed())


def host(context: Context[PromptSpec]) -> Host | None:
    spec, data = context.spec, rows_of(context.data)
    if not spec.task_models():
        from evoray.runtime.code import carry_code

        carry_code([(pipeline := pipeline_of(spec)).function])
        return Host(partial(Pipeline, pipeline.function, pipeline.names), USER_CODE)
    if not (embedded := {role: model for role, model in spec.task_models().items() if model.embedded}):
        return None
    from evoray.evaluators.prompt.hosting import TaskModels
    from evoray.evaluators.prompt.prompter import fetch_task_model
    from evoray.models import hub

    context.progress.preparing_models()
    for role, model in embedded.items():
        if spec.pipeline:
            hub.fetch(model.name, f"{role}.name")
        else:
            context.journal.set_fact(limit_fact(role), fetch_task_model(spec.in_role(role), data))
    return Host(partial(TaskModels, spec, data), memory(spec))


DEFINITION = Definition(
    spec=PromptSpec,
    objectives=resolving.objectives_of,
    evolution=PromptEvolution,
    archive=PromptArchive,
    view=PromptView,
    read_data=read_data,
    resolve=resolve,
    workload=workload,
    hosting=Hosting(memory, host),
)
