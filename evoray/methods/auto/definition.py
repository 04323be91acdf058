"""The `auto` method, as the engine sees it."""

from functools import partial

from evoray.engine import (
    Context,
    Definition,
    Host,
    Hosting,
    MemoryNeed,
    Progress,
    Services,
    Sets,
    Workload,
    model_memory,
)
from evoray.evaluators.prompt.resolving import objectives_of, read_rows
from evoray.formatting import counted
from evoray.methods.auto.archive import AutoArchive
from evoray.methods.auto.evolution import AgreementEvolution, AutoEvolution
from evoray.methods.auto.export import export
from evoray.methods.auto.race import FINALISTS, rung_of
from evoray.methods.auto.resolving import classifies, has_student, resolved, with_lessons
from evoray.methods.auto.spec import AutoSpec
from evoray.methods.auto.view import AutoView
from evoray.methods.common import prompt_setup
from evoray.methods.common.prompts import GROWTH
from evoray.search.budget import Spend
from evoray.spec.common import ONLY_SET

VALIDATED = 2
"""How many members' calls on validation are planned for. Most others share them."""


def read_data(spec: AutoSpec, progress: Progress) -> Sets:
    data = read_rows(spec, needs_answers=not spec.agreement)
    progress.data(data := with_lessons(resolved(spec, data), data), ONLY_SET)
    return {ONLY_SET: data}


def resolve(spec: AutoSpec, sets: Sets, progress: Progress) -> AutoSpec:
    spec = resolved(spec, data := sets[ONLY_SET])
    prompt_setup.say_task(spec, data, progress)
    if has_student(spec, data):
        progress.say(f"Student: TF-IDF{f' and {spec.encoder}' if spec.encoder else ''}.")
    asked = counted(len(data.splits["lessons"]), "train row")
    progress.say(f"The model labels {asked}." if spec.agreement else f"Systems are scored out of fold on {asked}.")
    return spec


def workload(spec: AutoSpec, sets: Sets) -> Workload:
    """A member is scored on the lessons, and at the end on validation."""
    data = sets[ONLY_SET]
    lessons, validation, test = (len(data.splits[name]) for name in ("lessons", "validation", "test"))
    rows, has_readout = (
        prompt_setup.row_costs(spec, data),
        spec.readout and spec.is_embedded() and classifies(spec, data),
    )
    raced = rung_of(spec, lessons)
    return Workload(
        founders=len(spec.starts()) * len(rows) * (2 if has_readout else 1),
        offspring=spec.population,
        fitness_rows=lessons + validation if spec.agreement else lessons,
        newcomers=1,
        lesson_rows=lessons,
        raced_rows=raced,
        usual_rows=raced + FINALISTS * lessons / spec.population if raced < lessons else None,
        needs_a_generation=False,
        test_rows=test,
        final_rows=0 if spec.agreement else VALIDATED * validation,
        row=sum(rows, Spend()) * (1 / len(rows)),
        row_by_model=rows,
        operator_call=prompt_setup.operator_cost(spec),
        growth=GROWTH if spec.examples or spec.retrieved else 1,
    )


def memory(spec: AutoSpec) -> MemoryNeed:
    """An actor holds the embedded task models in fp32 unless told otherwise, and the encoder with a copy to tune."""
    models = prompt_setup.memory(spec.model_copy(update={"precision": spec.precision.replace("auto", "fp32")}))
    if not spec.encoder:
        return models
    return models + model_memory(spec.encoder, "student.name", "fp32", trained=spec.student.epochs != 0)


def host(context: Context[AutoSpec]) -> Host | None:
    spec = context.spec
    if not (spec.encoder or any(model.embedded for model in spec.task_models().values())):
        return None
    from evoray.evaluators.system.hosting import SystemModels
    from evoray.models import hub

    prompt_setup.fetch_models(context, context.data)
    if spec.encoder:
        hub.read_config(spec.encoder, "student.name", "")
        hub.download(spec.encoder, "student.name")
    return Host(partial(SystemModels, spec, context.data), memory(spec))


def evolution(
    context: Context[AutoSpec], archive: AutoArchive, services: Services
) -> AutoEvolution | AgreementEvolution:
    return (AgreementEvolution if context.spec.agreement else AutoEvolution)(context, archive, services)


DEFINITION = Definition(
    spec=AutoSpec,
    objectives=objectives_of,
    evolution=evolution,
    archive=AutoArchive,
    view=AutoView,
    read_data=read_data,
    resolve=resolve,
    workload=workload,
    hosting=Hosting(memory, host),
    export=export,
)
