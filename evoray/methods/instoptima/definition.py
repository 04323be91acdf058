"""InstOptima, as the engine sees it."""

from functools import partial

from evoray.data.roles import confirmation_rows
from evoray.engine import Context, Definition, Host, MemoryNeed, Progress, Sets, Workload, model_memory, read_sets
from evoray.methods.instoptima import problem
from evoray.methods.instoptima.archive import InstOptimaArchive
from evoray.methods.instoptima.evolution import InstOptimaEvolution
from evoray.methods.instoptima.method import RANDOM_INSTRUCTIONS
from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.methods.instoptima.view import InstOptimaView
from evoray.methods.instructions import GROWTH, OPERATOR_CURE, first_prompt, say_starts
from evoray.prompts.decoding import birth_estimate, row_estimate
from evoray.prompts.task import confirmed
from evoray.search.budget import Spend
from evoray.spec.common import ONLY_SET


def resolve(spec: InstOptimaSpec, sets: Sets, progress: Progress) -> InstOptimaSpec:
    spec = problem.resolve(spec, data := sets[ONLY_SET])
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
    data = problem.rows_of(spec, sets[ONLY_SET])
    validation, test = (len(data.splits[split]) for split in ("validation", "test"))
    return Workload(
        founders=spec.population,
        offspring=spec.population,
        fitness_rows=validation,
        test_rows=test,
        final_rows=confirmed(spec) * confirmation_rows(data)
        + len(spec.baselines) * (RANDOM_INSTRUCTIONS * validation + test),
        row=Spend() if spec.model.embedded else row_estimate(spec, data),
        birth=birth_estimate(spec),
        growth=GROWTH,
    )


def memory(spec: InstOptimaSpec) -> MemoryNeed:
    need = MemoryNeed()
    if spec.model.embedded:
        need += model_memory(spec.model.name, "model.name", spec.precision, trained=spec.finetune != "none")
    if "perplexity" in spec.objectives:
        need += model_memory(spec.perplexity.model, "perplexity.model", spec.precision)
    return need


def host(context: Context[InstOptimaSpec]) -> Host | None:
    spec, data = context.spec, problem.rows_of(context.spec, context.data)
    if not (spec.model.embedded or "perplexity" in spec.objectives):
        return None
    from evoray.methods.instoptima.scorer import Scorer, fetch_models

    context.progress.preparing_models()
    context.journal.set_fact("max_tokens", fetch_models(spec, data))
    return Host(partial(Scorer, spec, data), memory(spec))


DEFINITION = Definition(
    spec=InstOptimaSpec,
    objectives=problem.objectives_of,
    evolution=InstOptimaEvolution,
    archive=InstOptimaArchive,
    view=InstOptimaView,
    read_data=lambda spec, progress: read_sets({ONLY_SET: spec.data}, spec.seed, progress, spec.match),
    resolve=resolve,
    preview=first_prompt,
    workload=workload,
    memory=memory,
    host=host,
    for_new_rows=InstOptimaSpec.without_search,
    cure=OPERATOR_CURE,
)
