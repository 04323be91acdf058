"""The `weights` recipe for a language model, as the engine sees it. torch is imported only where it is needed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from evoray.engine import (
    Context,
    Definition,
    Evolution,
    Host,
    Hosting,
    MemoryNeed,
    Progress,
    Services,
    Sets,
    Workload,
    parameter_memory,
)
from evoray.engine.specs import recorded_spec
from evoray.errors import InputError
from evoray.evaluators.language_model import task
from evoray.evaluators.language_model.spec import AdapterTask
from evoray.evaluators.prompt.decoding import first_prompt, rating_estimate, row_estimate
from evoray.evaluators.prompt.grading import functions_of
from evoray.formatting import listed, tally
from evoray.methods.common import strategies
from evoray.methods.common.weight_archive import WeightArchive
from evoray.methods.common.weights import WeightEvolution, WeightView
from evoray.search.budget import Spend
from evoray.storage.result import Member, Result
from evoray.weights.problem import CheckpointSet, checkpoints_in


class AdapterSpec(AdapterTask):
    NO_CHILD_HINT = (
        "Check that the objective gives numbers, or start a run with a lower training.learning_rate or es.rate."
    )

    method: Literal["adapter"] = "adapter"

    def for_new_rows(self) -> Self:
        """Each of `data.sets` has its own prompt, so new rows have to belong to one."""
        if not self.data.sets:
            return self
        if len(self.data.names) > 1:
            raise InputError(
                f"data.set is missing. Name the set whose prompt the new rows get: {listed(self.data.names)}."
            )
        own = task.prompt_task(self, self.data.names[0])
        return recorded_spec(self.model_dump() | own.model_dump(include={"data", "instructions"}))


class AdapterView(WeightView):
    def hints(self) -> list[str]:
        return ["`evoray export` writes a member with its prompt: as an adapter, or with --merged as a whole model."]


def resolve(spec: AdapterSpec, sets: Sets, progress: Progress) -> AdapterSpec:
    spec, checkpoints = _with_base(task.with_earlier_prompt(spec)), checkpoints_in(spec.founders)
    spec = spec.model_copy(update={"strategy": spec.chosen_strategy})
    if spec.strategy == "merge" and len(checkpoints) < 2:
        raise InputError("strategy=merge expects founders=[...] with two or more adapters or fine-tuned models.")
    spec = task.with_prompts(spec, tasks := task.tasks_of(spec, sets))
    for each in tasks.values():
        functions_of(each.metrics, each.data)
    writes = not all(each.is_smooth for each in tasks.values())
    spec = spec.model_copy(update=strategies.sizes_of(spec, task.objectives_of(spec), sets, writes))
    progress.say(f"Start: {tally(Counter(each.group for each in checkpoints)) if checkpoints else spec.model.name}.")
    steps = f"{spec.adam_steps} gradient steps a child" if spec.adam_steps else "no gradients"
    progress.say(f"Search: strategy={spec.strategy}, for {', '.join(spec.objectives)}, with {steps}.")
    for each in tasks.values():
        progress.preview(first_prompt(each.spec, each.data))
    return recorded_spec(spec.model_dump())


def _with_base(spec: AdapterSpec) -> AdapterSpec:
    from evoray.models import hub
    from evoray.weights.adapters.founders import base_of

    if not (name := spec.model.name or base_of([each.name for each in checkpoints_in(spec.founders)])):
        raise InputError("model.name is missing. Give the model to evolve, or that which the founders were tuned from.")
    if hub.is_adapter(name):
        raise InputError(
            f"model.name: {name} is an adapter. Give a whole model, such as `evoray export --merged` writes."
        )
    return _with_model(spec, name)


def _with_model(spec: AdapterSpec, name: str) -> AdapterSpec:
    return spec.model_copy(update={"model": spec.model.model_copy(update={"name": name})})


def workload(spec: AdapterSpec, sets: Sets) -> Workload:
    """Only a judge's ratings are calls."""
    size = {split: sum(len(data.splits[split]) for data in sets.values()) for split in ("validation", "test")}
    first = next(iter(task.tasks_of(spec, sets).values()))
    stepped = 2 * spec.es.steps * spec.es.rows_for(not first.is_smooth)
    fitness = sum(len(data.splits["train"][: spec.fitness_rows]) for data in sets.values())
    rows = size["validation"] + (stepped if spec.takes_steps else fitness)
    if spec.strategy == "adam":
        # Two children share the validation of their soup.
        rows += size["validation"] // 2
    ratings = len({*spec.rubrics} & {*spec.objectives})
    row = rating_estimate(spec.judge, row_estimate(first.spec, first.data).tokens) * ratings if ratings else Spend()
    assert spec.population
    return Workload(1, spec.population, rows, size["test"], size["validation"], row)


def memory(spec: AdapterSpec, layout: CheckpointSet | None = None) -> MemoryNeed:
    """Individuals take turns on an actor's one base, and wait in the object store."""
    from evoray.models import hub
    from evoray.weights.adapters.founders import layout_of
    from evoray.weights.answer_losses import TRAINING_BYTES
    from evoray.weights.language_model import ENCODED_BYTES
    from evoray.weights.merging import working_bytes

    layout = layout or layout_of(str(spec.model.name), checkpoints_in(spec.founders), spec.rank)
    is_seq2seq = hub.read_config(str(spec.model.name), "model.name").is_encoder_decoder
    own = 4 * layout.weights if layout.rank else 0
    need = parameter_memory(layout.parameters, spec.precision) + MemoryNeed(
        own, ENCODED_BYTES if is_seq2seq else 0, own
    )
    if spec.strategy == "adam":
        # An actor has the gradient and Adam's two moments too, and an individual keeps those moments.
        return need + MemoryNeed(3 * own, TRAINING_BYTES, 2 * own)
    return need + MemoryNeed(activations=working_bytes(layout.largest)) if spec.strategy == "merge" else need


def host(context: Context[AdapterSpec]) -> Host:
    from evoray.evaluators.language_model.export import keep_base
    from evoray.evaluators.language_model.hosting import LanguageModelHost
    from evoray.evaluators.prompt.prompter import fetch_task_model
    from evoray.evaluators.weight_store import FOUNDERS
    from evoray.models import hub
    from evoray.weights.adapters.founders import layout_of
    from evoray.weights.adapters.whole_models import MODEL

    spec, journal, base = context.spec, context.journal, str(context.spec.model.name)
    context.progress.preparing_models()
    if known := journal.fact(FOUNDERS):
        layout = CheckpointSet.of(known)
    else:
        hub.fetch(base, "model.name")
        layout = layout_of(base, checkpoints_in(spec.founders), spec.rank, context.path)
    if (own := context.path.absolute() / MODEL).is_dir():
        spec = _with_model(spec, str(own))
    tasks = task.tasks_of(spec, context.sets)
    limits = {name: fetch_task_model(each.spec, each.data) for name, each in tasks.items()}
    if not known:
        keep_base(context.path, base, layout.rank, tasks, limits)
        journal.set_fact(FOUNDERS, asdict(layout))
    kind = f"an adapter of rank {layout.rank}" if layout.rank else "the whole model"
    context.progress.say(f"Evolving {layout.weights:,} weights: {kind}.")
    return Host(partial(LanguageModelHost, spec, tasks, layout), memory(spec, layout))


def evolution(context: Context[AdapterSpec], archive: WeightArchive, services: Services) -> Evolution:
    from evoray.evaluators.language_model.evaluator import LanguageModelEvaluator

    return WeightEvolution(strategies.strategy_of, context, archive, LanguageModelEvaluator(context, services))


def export(run: Path, member: Member, result: Result, merged: bool) -> Mapping[str, bytes]:
    from evoray.evaluators.language_model.export import files_of

    return files_of(run, member, merged)


DEFINITION: Definition[Any] = Definition(
    spec=AdapterSpec,
    objectives=task.objectives_of,
    evolution=evolution,
    archive=strategies.archive_of,
    view=AdapterView,
    read_data=task.read_data,
    resolve=resolve,
    workload=workload,
    hosting=Hosting(memory, host),
    export=export,
)
