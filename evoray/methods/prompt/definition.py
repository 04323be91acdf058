"""The `prompt` method, as the engine sees it."""

from functools import partial

from evoray.engine import (
    USER_CODE,
    Context,
    Definition,
    Host,
    MemoryNeed,
    Progress,
    Sets,
    Workload,
    model_memory,
    read_sets,
)
from evoray.formatting import counted
from evoray.methods.instructions import GROWTH, OPERATOR_CURE, first_prompt, say_starts
from evoray.methods.prompt import task
from evoray.methods.prompt.archive import PromptArchive, ratings_of
from evoray.methods.prompt.evolution import PromptEvolution
from evoray.methods.prompt.pipeline import Pipeline
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.view import PromptView
from evoray.prompts.decoding import birth_estimate, row_estimate
from evoray.prompts.grading import functions_of
from evoray.prompts.task import confirmation_rows, without_leaks
from evoray.search.budget import Spend
from evoray.search.racing import BLOCK_ROWS
from evoray.spec.common import ONLY_SET
from evoray.spec.functions import imported


def read_data(spec: PromptSpec, progress: Progress) -> Sets:
    own_code = spec.pipeline or (spec.objectives and all(":" in each or each in task.COSTS for each in spec.measured()))
    return read_sets({ONLY_SET: spec.data}, spec.seed, progress, spec.match or ("unused" if own_code else None))


def resolve(spec: PromptSpec, sets: Sets, progress: Progress) -> PromptSpec:
    spec = task.resolve(spec, data := sets[ONLY_SET])
    say_starts(spec, data, progress)
    if spec.pipeline:
        imported(spec.pipeline, "pipeline")
    else:
        functions_of(spec.measured(), data)
    if leaks := len(data.splits["train"]) - len(without_leaks(data).splits["train"]):
        progress.say(f"Note: {counted(leaks, 'train row')} also in validation or test, and so in no prompt.")
    matched = f" Answers are matched by {spec.match}." if spec.match and "accuracy" in spec.measured() else ""
    progress.say(f"Objectives: {', '.join(spec.objectives)}.{matched}")
    return spec


def workload(spec: PromptSpec, sets: Sets) -> Workload:
    data = task.rows_of(sets[ONLY_SET])
    validation, row = len(data.splits["validation"]), row_estimate(spec, data)
    return Workload(
        founders=len(spec.instructions),
        offspring=spec.population,
        fitness_rows=validation,
        raced_rows=min(BLOCK_ROWS, validation) if spec.racing else validation,
        test_rows=len(data.splits["test"]),
        final_rows=confirmation_rows(spec, data),
        row=Spend() if spec.pipeline else row + ratings_of(spec, row.tokens),
        birth=birth_estimate(spec),
        growth=GROWTH if spec.examples else 1,
    )


def memory(spec: PromptSpec) -> MemoryNeed:
    """An embedded judge is the operator, which has an actor of its own."""
    if spec.pipeline:
        return USER_CODE
    return model_memory(spec.model.name, "model.name", spec.precision) if spec.model.embedded else MemoryNeed()


def host(context: Context[PromptSpec]) -> Host | None:
    spec, data = context.spec, task.rows_of(context.data)
    if spec.pipeline:
        from evoray.runtime.code import carry_code

        carry_code([function := imported(spec.pipeline, "pipeline")])
        return Host(partial(Pipeline, function, [name for name in spec.measured() if name != "length"]), USER_CODE)
    if not spec.model.embedded:
        return None
    from evoray.prompts.prompter import Answerer, fetch_task_model

    context.progress.preparing_models()
    context.journal.set_fact("max_tokens", fetch_task_model(spec, data))
    return Host(partial(Answerer, spec, data), memory(spec))


DEFINITION = Definition(
    spec=PromptSpec,
    objectives=task.objectives_of,
    evolution=PromptEvolution,
    archive=PromptArchive,
    view=PromptView,
    read_data=read_data,
    resolve=resolve,
    preview=first_prompt,
    workload=workload,
    memory=memory,
    host=host,
    for_new_rows=PromptSpec.without_search,
    cure=OPERATOR_CURE,
)
