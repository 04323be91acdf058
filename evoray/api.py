"""Starting, continuing and reading runs, and making models, from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evoray.commands import evaluation
from evoray.commands.default_operator import read_for_the_gpu
from evoray.commands.memory_plan import memory_plan
from evoray.engine import lifecycle
from evoray.engine.changes import changed_spec
from evoray.engine.data_sets import read_sets
from evoray.engine.specs import definition_of
from evoray.errors import InputError
from evoray.report import summary
from evoray.report.progress import Progress
from evoray.report.verdict import verdict_on
from evoray.spec.fields import local_path
from evoray.spec.reading import Source, read_settings
from evoray.spec.weights import PretrainSpec, TrainSpec
from evoray.storage import folder as folders
from evoray.storage.export import VERDICT, front_files
from evoray.storage.files import check_empty, write_folder
from evoray.storage.result import Result

Folder = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None


def run(spec: Source, overrides: Overrides = None, *, out: Folder, quiet: bool = False) -> Result:
    """Run a recipe, a YAML file or a mapping, with overrides such as `{"data.path": "tickets.csv"}`, into `out`."""
    path = local_path(out)
    folders.check_free(path)
    with Progress(quiet) as progress:
        return lifecycle.begin(read_for_the_gpu(spec, overrides), path, progress)


def resume(out: Folder, overrides: Overrides = None, *, quiet: bool = False) -> Result:
    """Continue the run in `out`. Overrides may change `generations`, `budget`, `actors`, `ray` and the endpoints."""
    with Progress(quiet) as progress:
        return lifecycle.resume(lambda saved: changed_spec(saved, overrides or {}), local_path(out), progress)


def load(out: Folder) -> Result:
    """The current result of a run, finished or not."""
    return folders.read_result(local_path(out))


def dry_run(spec: Source, overrides: Overrides = None) -> None:
    """Print how the spec and the data were understood. No model is loaded, and no endpoint is called."""
    progress = Progress(is_dry_run=True)
    resolved, _ = lifecycle.resolve(read_for_the_gpu(spec, overrides, is_plan=True), progress)
    definition, roles = definition_of(resolved.method), resolved.roles()
    places = [f"{role.title()}: {model.name}, {model.place}." for role, model in roles.items()]
    keys = dict.fromkeys(model.key_line for model in roles.values() if model.base_url)
    for line in (*places, *keys):
        progress.say(line)
    progress.say(memory_plan(resolved, definition.hosting.memory(resolved)))


def show(result: Result) -> None:
    """Print the front beside the start, with the verdict."""
    summary.show(lifecycle.view_of(result))


def export(out: Folder, *, to: Folder, member: str | None = None, merged: bool = False) -> Path:
    """Write a member, by default the recommended one, as a prompt or a model, with the front and the verdict.

    With `merged`, a language model's adapter is merged into its base.
    """
    result = load(out)
    named = {"start": result.baseline, **result.baselines} if result.baseline else {}
    members = {each.id: each for each in (*result.front, *named.values())} | named
    if not result.front:
        raise InputError(f"This run is {result.status}, and has no member yet.")
    chosen = members.get(member or result.best.id)
    if chosen is None:
        raise InputError(f"This run has no member {member!r}. It has {', '.join(members)}.")
    check_empty(local_path(to))
    files = definition_of(result.method).export(local_path(out), chosen, result, merged)
    verdict = verdict_on(lifecycle.view_of(result), chosen)
    write_folder(local_path(to), {**files, **front_files(result), VERDICT: verdict.encode()})
    return local_path(to)


def evaluate(out: Folder, overrides: Mapping[str, Any], *, quiet: bool = False) -> Result:
    """Score the front and the start on the rows of `data.path`, or on the model of `model.name`.

    The run's own result stays as it is.
    """
    with Progress(quiet) as progress:
        return evaluation.evaluate(local_path(out), overrides, progress)


def train(settings: Mapping[str, Any], *, out: Folder, quiet: bool = False) -> dict[str, Any]:
    """Fine-tune a classifier with Adam into `out`, and return what its `training.json` holds."""
    spec = read_settings(TrainSpec, settings)
    check_empty(local_path(out))
    with Progress(quiet) as progress:
        sets = read_sets(spec.data.each(), spec.seed, progress)
        from evoray.weights.train import train_into

        return train_into(local_path(out), spec, sets, progress.say)


def pretrain(
    corpora: Folder | Sequence[Folder], settings: Overrides = None, *, seeds: int = 1, out: Folder, quiet: bool = False
) -> list[Path]:
    """Pretrain the EGA paper's encoder on all of `corpora`, once for each seed, and return the models' folders."""
    spec = read_settings(PretrainSpec, settings or {})
    sources = [corpora] if isinstance(corpora, str | os.PathLike) else corpora
    if not sources or seeds < 1:
        raise InputError("Pretraining needs at least one corpus and one seed.")
    from evoray.commands import pretraining

    with Progress(quiet) as progress:
        return pretraining.pretrain(list(map(str, sources)), spec, seeds, local_path(out), progress)
