"""From a spec as given to a resolved one with its data, said aloud. No model is loaded, and no endpoint is called."""

import textwrap
from collections import Counter
from collections.abc import Mapping

from evoray.data.dataset import Dataset
from evoray.data.splits import read_dataset
from evoray.driver import estimates
from evoray.errors import InputError
from evoray.llm.keys import key_lines
from evoray.prompts.frugal import task as frugal
from evoray.prompts.grading import functions_of
from evoray.prompts.instoptima import problem as instoptima
from evoray.prompts.instruction import SLOT, Instruction, render
from evoray.prompts.task import without_leaks
from evoray.report.progress import Progress
from evoray.search.custom import parents_of
from evoray.search.loop import ATTEMPTS
from evoray.spec.common import Data
from evoray.spec.custom import CustomSpec
from evoray.spec.functions import imported
from evoray.spec.instoptima import InstOptimaSpec
from evoray.spec.mopo import MopoSpec
from evoray.spec.prompt import PromptSpec
from evoray.spec.text import Model, TaskSpec, TextSpec
from evoray.spec.weights import EgaSpec, WeightsSpec
from evoray.specfile import RunSpec
from evoray.weights import problem as weights
from evoray.words import counted, tally

CLASSIFIER_SEED = 0
"""Runs of all seeds share one classifier, so that their scores compare."""


def understand(
    spec: RunSpec, progress: Progress, known: dict[str, Dataset] | None = None
) -> tuple[RunSpec, dict[str, Dataset]]:
    """The data sets go by name, and that of `data.path` has the empty one. Those that are `known` are not read."""
    if isinstance(spec, CustomSpec):
        return _custom(spec, progress), {}
    if isinstance(spec, PromptSpec):
        own_code = spec.pipeline or (spec.objectives and all(":" in n or n in frugal.COSTS for n in spec.measured()))
        sets = known or read_sets({"": spec.data}, spec.seed, progress, spec.match or ("unused" if own_code else None))
        return _prompt(frugal.resolve(spec, sets[""]), sets[""], progress), sets
    if isinstance(spec, InstOptimaSpec):
        sets = known or read_sets({"": spec.data}, spec.seed, progress, spec.match)
        return _instoptima(instoptima.resolve(spec, sets[""]), sets[""], progress), sets
    if isinstance(spec, MopoSpec):
        sets = known or read_sets(spec.data_sets(), CLASSIFIER_SEED, progress)
        return _mopo(spec, sets, progress), sets
    sets = known or read_sets(spec.data.each(), spec.seed, progress)
    return _weights(spec, sets, progress), sets


def read_sets(specs: Mapping[str, Data], seed: int, progress: Progress, match: str | None = None) -> dict[str, Dataset]:
    sets = {}
    for name, spec in specs.items():
        try:
            sets[name] = read_dataset(spec, seed, match)
        except InputError as error:
            raise InputError(f"In the set {name}: {error}") if name else error from None
        progress.data(sets[name], name)
    return sets


def preview(spec: RunSpec, sets: Mapping[str, Dataset], progress: Progress) -> None:
    for role, model in spec.roles().items() if isinstance(spec, TextSpec) else ():
        progress.say(f"{role.title()}: {model.name}, {'embedded' if model.embedded else f'at {_url(model)}'}.")
    for line in key_lines(spec.roles().values()) if isinstance(spec, TextSpec) else ():
        progress.say(line)
    if isinstance(spec, MopoSpec):
        progress.say(f"A prompt:\n\n{spec.instructions[0].replace(spec.placeholder, spec.conditions[0])}")
    if isinstance(spec, TaskSpec) and "model" in spec.roles():
        row = sets[""].splits["train"][0]
        progress.say(f"A prompt:\n\n{render(Instruction(spec.instructions[0]), row, sets[''])}")


def _url(model: Model) -> str:
    return model.base_url or f"a {model.serve} server that evoray starts"


def _starts(spec: TaskSpec, data: Dataset, progress: Progress) -> None:
    if data.system and not any(data.system in text for text in spec.instructions):
        progress.say("Note: the instructions take the place of the system message that all rows have.")
    if data.labels and not data.options and all(label.isdigit() for label in data.labels):
        progress.say("Note: the labels are numbers, and a model does better with words: see data.labels.")
    for text in spec.instructions:
        progress.say(f"Start: {textwrap.shorten(text, 200, placeholder=' ...')}")
    for slot in sorted({slot for text in spec.instructions for slot in SLOT.findall(text)}.difference(data.inputs)):
        progress.say(f"Note: {{{slot}}} in the instructions names no input column, so it stays as written.")


def _prompt(spec: PromptSpec, data: Dataset, progress: Progress) -> PromptSpec:
    _starts(spec, data, progress)
    if spec.pipeline:
        imported(spec.pipeline, "pipeline")
    else:
        functions_of(spec.measured(), data)
    if leaks := len(data.splits["train"]) - len(without_leaks(data).splits["train"]):
        progress.say(f"Note: {counted(leaks, 'train row')} also in validation or test, and so in no prompt.")
    matched = f" Answers are matched by {spec.match}." if spec.match and "accuracy" in spec.measured() else ""
    progress.say(f"Objectives: {', '.join(spec.objectives)}.{matched}")
    progress.say(estimates.told(estimates.of_prompt(spec, frugal.rows_of(data)), spec))
    return spec


def _instoptima(spec: InstOptimaSpec, data: Dataset, progress: Progress) -> InstOptimaSpec:
    _starts(spec, data, progress)
    candidates = spec.population * (spec.generations + 1)
    rows = f"{candidates * len(data.splits['validation']):,} rows to score"
    how = f"finetune={spec.finetune}" if spec.model.embedded else f"each one call to {_url(spec.model)}"
    progress.say(f"Search: about {candidates:,} candidates and {rows}, {how}.")
    tested = "the front, the start and the baselines" if spec.baselines else "the front and the start"
    progress.say(f"Test: {len(data.splits['test']):,} more rows for each member of {tested}.")
    progress.say(estimates.told(estimates.of_instoptima(spec, instoptima.rows_of(spec, data)), spec))
    return spec


def _mopo(spec: MopoSpec, sets: Mapping[str, Dataset], progress: Progress) -> MopoSpec:
    from evoray.prompts.mopo import finals, problem, requests

    spec = problem.resolve(spec)
    problem.functions_of(spec)
    for name, data in sets.items():
        problem.columns_for(spec, name, data.labels)
        if len(data.inputs) > 1:
            raise InputError(f"classifiers.{name} can read one text. Choose it with classifiers.{name}.data.inputs.")
    progress.say(f"Conditions: {', '.join(spec.conditions)}. Objectives: {', '.join(spec.objectives)}.")
    candidates = len(spec.instructions) + (spec.offspring or 0) * spec.generations
    finalists = spec.population + len(spec.objectives) + 2 * finals.LEADERS
    texts = len(spec.conditions) * (candidates * spec.texts + 2 * finalists * spec.final_texts)
    how = "" if spec.model.embedded else f", each one call to {_url(spec.model)}"
    progress.say(f"Search: up to {candidates:,} prompts and, with the fresh samples, {texts:,} texts{how}.")
    if "operator" in spec.roles():
        calls = ATTEMPTS * (candidates - len(spec.instructions) + len(requests.LAYER_2) * spec.generations)
        progress.say(f"Operator: up to about {calls:,} calls, and about a third of that if no reply is rejected.")
    rubrics = len(set(spec.rubrics).intersection(spec.objectives))
    if ratings := texts * rubrics + finalists * spec.quality * len(problem.QUALITY):
        progress.say(f"Judge: up to {ratings:,} calls.")
    progress.say(estimates.told(estimates.of_mopo(spec, finalists, problem.text_tokens(spec)), spec))
    return spec


def _custom(spec: CustomSpec, progress: Progress) -> CustomSpec:
    problem = imported(spec.problem, "problem")
    aims = getattr(problem, "objectives", None)
    if not (isinstance(aims, Mapping) and aims and set(aims.values()) <= {"max", "min"} and hasattr(problem, "score")):
        raise InputError('problem: expected a class with score(genome), and objectives = {NAME: "max" or "min"}.')
    parents = [parents_of(imported(name, "variation")) for name in spec.variation]
    if not {0} < set(parents) <= {0, 1, 2}:
        raise InputError(
            "variation: expected a function (rng) that makes a founder, and functions (parent, rng) or "
            f"(first, second, rng) that make a child. These take {[each + 1 for each in parents]} arguments."
        )
    progress.say(f"Search: about {spec.population * (spec.generations + 1):,} candidates for {', '.join(aims)}.")
    return spec


def _weights(spec: EgaSpec | WeightsSpec, sets: Mapping[str, Dataset], progress: Progress) -> EgaSpec | WeightsSpec:
    spec = weights.resolve(spec, sets)
    groups = Counter(checkpoint.group for checkpoint in weights.checkpoints_of(spec))
    if isinstance(spec, EgaSpec) and (spec.founders or not groups):
        groups["random"] += spec.population - groups.total()
    progress.say(f"Start: {tally(+groups)}.")
    rows = sum(len(data.splits["train"][: spec.fitness_rows]) for data in sets.values())
    steps = f"{spec.adam_steps} gradient steps a child" if spec.adam_steps else "no gradients"
    candidates = spec.population * (spec.generations + 1)
    progress.say(
        f"Search: about {candidates:,} candidates on {rows:,} train rows, evolve={','.join(spec.evolve)}, {steps}."
    )
    return spec
