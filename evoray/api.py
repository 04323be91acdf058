"""Starting, continuing and reading runs, and making models, from Python."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from evoray.commands import evaluation
from evoray.commands.default_operator import read_for_the_gpu
from evoray.commands.memory_plan import memory_plan
from evoray.engine import lifecycle
from evoray.engine.changes import changed_spec
from evoray.engine.data_sets import read_sets
from evoray.engine.exports import exported_files
from evoray.engine.following import Callback
from evoray.engine.specs import definition_of, view_of
from evoray.errors import InputError
from evoray.report import summary
from evoray.report.progress import Progress
from evoray.spec.fields import local_path
from evoray.spec.reading import Source, Verbatim, read_settings
from evoray.spec.weights import PretrainSpec, TrainSpec
from evoray.storage import folder as folders
from evoray.storage.files import check_empty, write_folder
from evoray.storage.result import Result

Folder = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None
Callbacks = Sequence[Callback]


def run(
    spec: Source, overrides: Overrides = None, *, out: Folder, quiet: bool = False, callbacks: Callbacks = ()
) -> Result:
    """Run a recipe, a YAML file or a mapping, with overrides such as `{"data.path": "tickets.csv"}`, into `out`.

    Each of the `callbacks` gets the result after each generation, and once more at the end.
    """
    path = local_path(out)
    folders.check_free(path)
    with Progress(quiet) as progress:
        return lifecycle.begin(read_for_the_gpu(spec, overrides), path, progress, None, _checked(callbacks))


def optimize(
    start: str | Mapping[str, str],
    evaluate: Callable[..., Any] | str,
    examples: Any = None,
    settings: Overrides = None,
    *,
    out: Folder,
    quiet: bool = False,
    callbacks: Callbacks = (),
) -> Result:
    """Evolve a text, or a dict of texts, against `evaluate(texts)` or, with examples, `evaluate(texts, example)`."""
    parts = start if isinstance(start, Mapping) else {"": start}
    texts = {name: Verbatim(each) if isinstance(each, str) else each for name, each in parts.items()}
    own = {"parts": texts} if isinstance(start, Mapping) else {"start": texts[""]}
    spec = {"method": "text", "evaluate": evaluate, "examples": examples, **own}
    return run(spec, settings, out=out, quiet=quiet, callbacks=callbacks)


def resume(out: Folder, overrides: Overrides = None, *, quiet: bool = False, callbacks: Callbacks = ()) -> Result:
    """Continue the run in `out`. Overrides may change `generations`, `budget`, `actors`, `ray` and the endpoints."""
    with Progress(quiet) as progress:
        change = partial(changed_spec, overrides=overrides or {})
        return lifecycle.resume(change, local_path(out), progress, None, _checked(callbacks))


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
    summary.show(view_of(result))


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
    write_folder(local_path(to), exported_files(local_path(out), result, chosen, merged))
    return local_path(to)


def evaluate(out: Folder, overrides: Mapping[str, Any], *, quiet: bool = False) -> Result:
    """Score the front and the start on the rows of `data.path`, or on the model of `model.name`.

    `out` is a run, whose own result stays as it is, or the export of a `prompt` run.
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


def _checked(callbacks: Callbacks) -> Callbacks:
    if not (isinstance(callbacks, Sequence) and all(map(callable, callbacks))):
        raise InputError("callbacks: expected a list of functions, each of which takes a Result.")
    return callbacks
