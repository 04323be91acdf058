"""InstOptima, as the engine sees it."""

from functools import partial

from evoray.data.roles import confirmation_rows
from evoray.engine import (
    Context,
    Definition,
    Host,
    Hosting,
    MemoryNeed,
    Progress,
    Sets,
    Workload,
    model_memory,
    read_sets,
    task_memory,
)
from evoray.evaluators.prompt.decoding import operator_estimate, row_estimate
from evoray.methods.common.prompts import GROWTH, say_starts
from evoray.methods.instoptima import objectives
from evoray.methods.instoptima.archive import InstOptimaArchive
from evoray.methods.instoptima.evolution import InstOptimaEvolution
from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.methods.instoptima.strategy import RANDOM_INSTRUCTIONS
from evoray.methods.instoptima.view import InstOptimaView
from evoray.search.budget import Spend
from evoray.search.recommendation import contestants
from evoray.spec.common import ONLY_SET


def resolve(spec: InstOptimaSpec, sets: Sets, progress: Progress) -> InstOptimaSpec:
    spec = objectives.resolve(spec, data := sets[ONLY_SET])
    say_starts(spec, data, progress)
    candidates = spec.population * (spec.generations + 1)
    rows = f"{candidates * len(data.splits['validation']):,} rows to score"
    how = f"finetune={spec.finetune}" if spec.model.embedded else f"each one call {spec.model.place}"
    progress.say(f"Search: about {candidates:,} candidates and {rows}, {how}.")
    tested = "the front, the start and the baselines" if spec.baselines else "the front and the start"
    progress.say(f"Test: {len(data.splits['test']):,} more rows for each member of {tested}.")
    return spec


def workload(spec: InstOptimaSpec, sets: Sets) -> Workload:
    """Rows that an embedded model scores do not count as calls."""
    data = objectives.rows_of(spec, sets[ONLY_SET])
    validation, test = (len(data.splits[split]) for split in ("validation", "test"))
    return Workload(
        founders=spec.population,
        offspring=spec.population,
        fitness_rows=validation,
        test_rows=test,
        final_rows=contestants(spec.tolerance) * confirmation_rows(data.splits)
        + len(spec.baselines) * (RANDOM_INSTRUCTIONS * validation + test),
        row=Spend() if spec.model.embedded else row_estimate(spec, data),
        operator_call=operator_estimate(spec),
        growth=GROWTH,
    )


def memory(spec: InstOptimaSpec) -> MemoryNeed:
    need = MemoryNeed()
    if spec.model.embedded:
        need += task_memory(spec.model.name, "model.name", spec.precision, trained=spec.finetune != "none")
    if "perplexity" in spec.objectives:
        need += model_memory(spec.perplexity.model, "perplexity.model", spec.precision)
    return need


def host(context: Context[InstOptimaSpec]) -> Host | None:
    spec, data = context.spec, objectives.rows_of(context.spec, context.data)
    if not (spec.model.embedded or "perplexity" in spec.objectives):
        return None
    from evoray.methods.instoptima.hosting import InstOptimaModels, fetch_models

    context.progress.preparing_models()
    context.journal.set_fact("max_tokens", fetch_models(spec, data))
    return Host(partial(InstOptimaModels, spec, data), memory(spec))


DEFINITION = Definition(
    spec=InstOptimaSpec,
    objectives=objectives.objectives_of,
    evolution=InstOptimaEvolution,
    archive=InstOptimaArchive,
    view=InstOptimaView,
    read_data=lambda spec, progress: read_sets({ONLY_SET: spec.data}, spec.seed, progress, spec.match),
    resolve=resolve,
    workload=workload,
    hosting=Hosting(memory, host),
)
