"""MOPO, as the engine sees it."""

from functools import partial
from statistics import fmean

from evoray.backends.chat import rough_tokens
from evoray.backends.meter import cost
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
)
from evoray.errors import InputError
from evoray.evaluators.judge import QUALITY
from evoray.evaluators.prompt.decoding import CHAT_TOKENS, operator_estimate, rating_estimate
from evoray.methods.mopo import problem
from evoray.methods.mopo.archive import LEADERS, MopoArchive
from evoray.methods.mopo.evolution import MopoEvolution
from evoray.methods.mopo.spec import MopoSpec
from evoray.methods.mopo.strategy import objectives_of
from evoray.methods.mopo.view import MopoView
from evoray.search.racing import rows_a_child

CLASSIFIER_SEED = 0
"""Runs of all seeds share one classifier, so that their scores compare."""


def read_data(spec: MopoSpec, progress: Progress) -> Sets:
    return read_sets(spec.data_sets(), CLASSIFIER_SEED, progress)


def resolve(spec: MopoSpec, sets: Sets, progress: Progress) -> MopoSpec:
    problem.functions_of(spec := problem.resolve(spec))
    for name, data in sets.items():
        problem.columns_for(spec, name, data.labels)
        if len(data.inputs) > 1:
            raise InputError(f"classifiers.{name} can read one text. Choose it with classifiers.{name}.data.inputs.")
    progress.say(f"Conditions: {', '.join(spec.conditions)}. Objectives: {', '.join(spec.objectives)}.")
    work = workload(spec, sets)
    prompts = work.founders + work.offspring * spec.generations
    how = "" if spec.model.embedded else f", each one call {spec.model.place}"
    progress.say(f"Search: up to {prompts:,} prompts with up to {work.fitness_rows:,} texts each{how}.")
    progress.preview(f"A prompt:\n\n{spec.instructions[0].replace(spec.placeholder, spec.conditions[0])}")
    return spec


def workload(spec: MopoSpec, sets: Sets) -> Workload:
    """A row is one text with its ratings. Each finalist gets a fresh sample, and two get the confirmation."""
    tokens, rubrics = problem.text_tokens(spec) / 2, len(set(spec.rubrics).intersection(spec.objectives))
    text = cost(spec.model, fmean(map(rough_tokens, spec.instructions)) + CHAT_TOKENS, tokens)
    texts = {split: len(spec.conditions) * problem.texts_of(spec, split) for split in ("train", "confirmation", "test")}
    finalists = spec.population + len(spec.objectives) + 2 * LEADERS
    return Workload(
        founders=len(spec.instructions),
        offspring=spec.offspring or 0,
        fitness_rows=texts["train"],
        test_rows=texts["test"],
        final_rows=finalists * (texts["test"] + spec.quality * len(QUALITY)) + 2 * texts["confirmation"],
        row=text + rating_estimate(spec.judge, tokens) * rubrics,
        operator_call=operator_estimate(spec),
        growth=2,
        usual_rows=len(spec.conditions) * rows_a_child(problem.rungs_of(spec)),
    )


def memory(spec: MopoSpec) -> MemoryNeed:
    needs = [model_memory(name, key, spec.precision) for name, key in spec.writers().items()]
    needs += [model_memory(each.model, f"classifiers.{name}", "fp32") for name, each in spec.classifiers.items()]
    needs += [model_memory(spec.word_model, "word_model", spec.precision)] if "word" in spec.variation else []
    return sum(needs, MemoryNeed())


def host(context: Context[MopoSpec]) -> Host | None:
    """Classifiers are trained last, after all that could be refused."""
    spec, scores = context.spec, {}
    if not (spec.hosted_roles() or spec.classifiers or "word" in spec.variation):
        return None
    from evoray.methods.mopo import classifiers, critic

    context.progress.preparing_models()
    critic.fetch_models(spec)
    sources = {name: each.model for name, each in spec.classifiers.items()}
    for name, data in context.sets.items():
        folder, scores[name] = classifiers.trained(spec, name, data, context.progress)
        sources[name] = str(folder)
        critic.fetch_classifier(spec, name, sources[name])
    context.journal.set_fact("classifiers", scores)
    return Host(partial(critic.Critic, spec, sources), memory(spec))


def train_classifiers(spec: MopoSpec, progress: Progress) -> None:
    for name, data in read_data(spec := problem.resolve(spec), Progress(quiet=True)).items():
        from evoray.methods.mopo import classifiers

        classifiers.trained(spec, name, data, progress)


DEFINITION = Definition(
    spec=MopoSpec,
    objectives=objectives_of,
    evolution=MopoEvolution,
    archive=MopoArchive,
    view=MopoView,
    read_data=read_data,
    resolve=resolve,
    workload=workload,
    hosting=Hosting(memory, host, train_classifiers),
)
