"""From a spec as given to a resolved one with its data, said aloud. No model is loaded, and no endpoint is called."""

import textwrap
from collections import Counter
from collections.abc import Mapping

from evoray.data.dataset import Dataset
from evoray.data.splits import read_dataset
from evoray.errors import InputError
from evoray.prompts import problem as prompts
from evoray.prompts.instruction import SLOT, Instruction, render
from evoray.report.progress import Progress
from evoray.search.loop import tally
from evoray.spec.common import Data
from evoray.spec.prompts import PromptSpec
from evoray.spec.weights import EgaSpec, WeightsSpec
from evoray.specfile import RunSpec
from evoray.weights import problem as weights


def understand(spec: RunSpec, progress: Progress) -> tuple[RunSpec, dict[str, Dataset]]:
    """The data sets go by name, and that of `data.path` has the empty one."""
    if isinstance(spec, PromptSpec):
        sets = read_sets({"": spec.data}, spec.seed, progress)
        return _prompts(prompts.resolve(spec, sets[""]), sets[""], progress), sets
    sets = read_sets(spec.data.each(), spec.seed, progress)
    return _weights(spec, sets, progress), sets


def read_sets(specs: Mapping[str, Data], seed: int, progress: Progress) -> dict[str, Dataset]:
    sets = {}
    for name, spec in specs.items():
        try:
            sets[name] = read_dataset(spec, seed)
        except InputError as error:
            raise InputError(f"In the set {name}: {error}") if name else error from None
        progress.data(sets[name], name)
    return sets


def preview(spec: RunSpec, sets: Mapping[str, Dataset], progress: Progress) -> None:
    if isinstance(spec, PromptSpec):
        for role, model in (("Model", spec.model), ("Operator", spec.operator)):
            progress.say(f"{role}: {model.name}, {f'at {model.base_url}' if model.base_url else 'embedded'}.")
        row = sets[""].splits["train"][0]
        progress.say(f"A prompt:\n\n{render(Instruction(spec.instructions[0]), row, sets[''])}")


def _prompts(spec: PromptSpec, data: Dataset, progress: Progress) -> PromptSpec:
    if data.labels and all(label.isdigit() for label in data.labels):
        progress.say("Note: the labels are numbers, and a model does better with words: see data.labels.")
    for text in spec.instructions:
        progress.say(f"Start: {textwrap.shorten(text, 200, placeholder=' ...')}")
    for slot in sorted({slot for text in spec.instructions for slot in SLOT.findall(text)}.difference(data.inputs)):
        progress.say(f"Note: {{{slot}}} in the instructions names no input column, so it stays as written.")
    candidates = spec.population * (spec.generations + 1)
    rows = f"{candidates * len(data.splits['validation']):,} rows to score"
    how = f"each one call to {spec.model.base_url}" if spec.model.base_url else f"finetune={spec.finetune}"
    progress.say(f"Search: about {candidates:,} candidates and {rows}, {how}.")
    tested = "the front, the start and the baselines" if spec.baselines else "the front and the start"
    progress.say(f"Test: {len(data.splits['test']):,} more rows for each member of {tested}.")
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
