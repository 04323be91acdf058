"""The `prompt` method, as the engine sees it."""

from contextlib import suppress
from functools import partial
from pathlib import Path

from evoray.commands.searched import EVALUATION, evaluation_file, of_a_run
from evoray.data.roles import confirmation_rows
from evoray.engine import (
    Context,
    Definition,
    Host,
    Hosting,
    Progress,
    Sets,
    Workload,
)
from evoray.errors import InputError
from evoray.evaluators.function import host_of
from evoray.evaluators.prompt import resolving
from evoray.evaluators.prompt.evaluator import pipeline_of
from evoray.evaluators.prompt.resolving import has_own_scores, read_rows
from evoray.methods.common.prompt_setup import fetch_models, memory, operator_cost, row_costs, say_task
from evoray.methods.common.prompts import GROWTH
from evoray.methods.prompt.archive import CALIBRATION, PromptArchive
from evoray.methods.prompt.evolution import PromptEvolution
from evoray.methods.prompt.race import FINALISTS, rows_a_child, rungs_of, whole_rows
from evoray.methods.prompt.schemas import tools_to_read, with_schemas
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.strategy import founders_of
from evoray.methods.prompt.view import WordingView
from evoray.prompts.earlier import read_earlier, with_members
from evoray.prompts.rows import rows_of
from evoray.search.budget import Spend
from evoray.search.recommendation import contestants
from evoray.spec.common import ONLY_SET
from evoray.storage.export import files_of
from evoray.storage.result import Member, Result


def read_data(spec: PromptSpec, progress: Progress) -> Sets:
    needs_answers = not (spec.judged() or has_own_scores(spec))
    progress.data(data := read_rows(spec, needs_answers, tools_to_read(spec)), ONLY_SET)
    return {ONLY_SET: data}


def resolve(spec: PromptSpec, sets: Sets, progress: Progress) -> PromptSpec:
    spec = resolving.resolve(with_members(*with_schemas(spec, sets[ONLY_SET], read_earlier(spec))), sets[ONLY_SET])
    say_task(spec, sets[ONLY_SET], progress)
    return spec


def workload(spec: PromptSpec, sets: Sets) -> Workload:
    data = rows_of(sets[ONLY_SET])
    whole, rungs = whole_rows(spec, data), rungs_of(spec, data)
    rows = row_costs(spec, data)
    return Workload(
        founders=sum(each.operator != CALIBRATION for each in founders_of(spec)),
        offspring=spec.population,
        fitness_rows=whole,
        lesson_rows=whole - len(data.splits["validation"]),
        raced_rows=rungs[0] if rungs else whole,
        usual_rows=2 * rows_a_child(spec, data) + FINALISTS * whole / spec.population if rungs else None,
        test_rows=len(data.splits["test"]),
        final_rows=contestants(spec.tolerance) * confirmation_rows(data.splits),
        row=sum(rows, Spend()) * (1 / len(rows)),
        row_by_model=rows,
        operator_call=operator_cost(spec),
        growth=GROWTH if spec.examples else 1,
    )


def host(context: Context[PromptSpec]) -> Host | None:
    spec, data = context.spec, rows_of(context.data)
    if not spec.task_models():
        function = pipeline_of(spec).function
        return host_of(function, lambda: lambda prompt, rows: list(function(prompt, rows)))
    if not any(model.embedded for model in spec.task_models().values()):
        return None
    from evoray.evaluators.prompt.hosting import TaskModels

    fetch_models(context, data)
    return Host(
        partial(TaskModels, spec, data), memory(spec), ("sklearn.linear_model",) if spec.match == "label" else ()
    )


def export(run: Path, member: Member, result: Result, merged: bool) -> dict[str, bytes]:
    """A run whose journal is damaged can still be exported, though not for `evaluate`."""
    files = files_of(member, result)
    with suppress(InputError):
        files[EVALUATION] = evaluation_file(of_a_run(run), member, files)
    return files


DEFINITION = Definition(
    spec=PromptSpec,
    objectives=resolving.objectives_of,
    evolution=PromptEvolution,
    archive=PromptArchive,
    view=WordingView,
    read_data=read_data,
    resolve=resolve,
    workload=workload,
    hosting=Hosting(memory, host),
    export=export,
)
