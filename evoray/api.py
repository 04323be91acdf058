"""Starting, continuing and reading runs, and making models, from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from evoray.driver import sittings
from evoray.driver.changes import changed_spec
from evoray.driver.plan import memory_plan
from evoray.driver.understand import preview, read_sets, understand
from evoray.errors import InputError
from evoray.report.progress import Progress
from evoray.report.summary import verdict_on
from evoray.runs import folder as folders
from evoray.runs.export import VERDICT, files_of, front_files
from evoray.runs.files import check_empty, write_folder
from evoray.runs.result import Result
from evoray.spec.common import local_path
from evoray.spec.weights import PretrainSpec, TrainSpec
from evoray.specfile import Source, read_settings, read_spec

Folder = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None


def run(spec: Source, overrides: Overrides = None, *, out: Folder, quiet: bool = False) -> Result:
    """Run a recipe, a YAML file or a mapping, with overrides such as `{"data.path": "tickets.csv"}`, into `out`."""
    path = local_path(out)
    folders.check_free(path)
    with Progress(quiet) as progress:
        return sittings.begin(read_spec(spec, overrides), path, progress)


def resume(out: Folder, overrides: Overrides = None, *, quiet: bool = False) -> Result:
    """Continue the run in `out`. Overrides may change `generations`, `budget`, `actors`, `ray` and the endpoints."""
    with Progress(quiet) as progress:
        return sittings.go_on(lambda saved: changed_spec(saved, overrides or {}), local_path(out), progress)


def load(out: Folder) -> Result:
    """The result of a run as it stands, finished or not."""
    return folders.read_result(local_path(out))


def dry_run(spec: Source, overrides: Overrides = None) -> None:
    """Say what was understood. No model is loaded, and no endpoint is called."""
    progress = Progress()
    resolved, sets = understand(read_spec(spec, overrides), progress)
    preview(resolved, sets, progress)
    progress.say(memory_plan(resolved))


def export(out: Folder, *, to: Folder, member: str | None = None) -> Path:
    """Write a member, by default the recommended one, as a prompt or a model, with the front and the verdict."""
    result = load(out)
    named = {"start": result.baseline, **result.baselines} if result.baseline else {}
    members = {each.id: each for each in (*result.front, *named.values())} | named
    if not result.front:
        raise InputError(f"This run is {result.status}, and has no member yet.")
    chosen = members.get(member or result.best.id)
    if chosen is None:
        raise InputError(f"This run has no member {member!r}. It has {', '.join(members)}.")
    check_empty(local_path(to))
    if chosen.path is None:
        files: Mapping[str, bytes] = files_of(chosen, result)
    else:
        from evoray.driver import models

        files = models.files_of(local_path(out), chosen)
    write_folder(local_path(to), {**files, **front_files(result), VERDICT: verdict_on(chosen, result).encode()})
    return local_path(to)


def evaluate(out: Folder, overrides: Mapping[str, Any], *, quiet: bool = False) -> Result:
    """Score the front and the start on the rows of `data.path`. The run's own result stays as it is."""
    from evoray.driver import evaluation

    with Progress(quiet) as progress:
        return evaluation.evaluate(local_path(out), overrides, progress)


def train(settings: Mapping[str, Any], *, out: Folder, quiet: bool = False) -> dict[str, Any]:
    """Fine-tune a classifier with Adam into `out`, and return what its `training.json` holds."""
    spec = read_settings(TrainSpec, settings)
    check_empty(local_path(out))
    with Progress(quiet) as progress:
        sets = read_sets(spec.data.each(), spec.seed, progress)
        from evoray.driver import models

        return models.train(spec, sets, local_path(out), progress)


def pretrain(
    corpora: Folder | Sequence[Folder], settings: Overrides = None, *, seeds: int = 1, out: Folder, quiet: bool = False
) -> list[Path]:
    """Pretrain the EGA paper's encoder on all of `corpora`, once for each seed, and return the models' folders."""
    spec = read_settings(PretrainSpec, settings or {})
    sources = [corpora] if isinstance(corpora, str | os.PathLike) else corpora
    if not sources or seeds < 1:
        raise InputError("Pretraining needs at least one corpus and one seed.")
    from evoray.driver import models

    with Progress(quiet) as progress:
        return models.pretrain(list(map(str, sources)), spec, seeds, local_path(out), progress)
