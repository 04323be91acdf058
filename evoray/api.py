"""Starting, continuing and reading runs, and making models, from Python."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from evoray.data.dataset import Dataset
from evoray.driver.changes import changed_spec, check_comparable
from evoray.driver.run import Run
from evoray.driver.understand import preview, read_sets, understand
from evoray.errors import InputError
from evoray.report.progress import Progress
from evoray.runs import folder as folders
from evoray.runs.export import files_of
from evoray.runs.files import check_empty, write_folder
from evoray.runs.result import Result
from evoray.spec.common import local_path
from evoray.spec.custom import CustomSpec
from evoray.spec.instoptima import InstOptimaSpec
from evoray.spec.mopo import MopoSpec
from evoray.spec.prompt import PromptSpec
from evoray.spec.weights import PretrainSpec, TrainSpec
from evoray.specfile import RunSpec, Source, read_settings, read_spec

Folder = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None


def run(spec: Source, overrides: Overrides = None, *, out: Folder, quiet: bool = False) -> Result:
    """Run a recipe, a YAML file or a mapping, with overrides such as `{"data.path": "tickets.csv"}`, into `out`."""
    path = local_path(out)
    folders.check_free(path)
    with Progress(quiet) as progress:
        resolved, sets = understand(read_spec(spec, overrides), progress)
        with folders.create(path) as folder:
            # The rows are kept with the run, so that it resumes on the same ones whatever becomes of their file.
            folder.journal.set_fact("data", {name: asdict(data) for name, data in sets.items()})
            folder.journal.set_fact("spec", resolved.model_dump())
            folder.write_spec(resolved)
            started = _sitting(folder, resolved, sets, progress)
            started.publish("running")
            return started.drive()


def resume(out: Folder, overrides: Overrides = None, *, quiet: bool = False) -> Result:
    """Continue the run in `out`. Overrides may change `generations`, `budget`, `actors`, `ray` and the endpoints."""
    path = local_path(out)
    with folders.reopen(path) as folder, Progress(quiet) as progress:
        saved = read_spec(path / folders.SPEC)
        spec = changed_spec(saved, overrides or {})
        # Against the journal's copy, since spec.yaml may have been edited.
        recorded = folder.journal.fact("spec")
        check_comparable(read_spec(recorded), spec, bool(folder.journal.usage()["rows_scored"]))
        sets = {name: Dataset(**fields) for name, fields in folder.journal.fact("data").items()}
        resumed = _sitting(folder, spec, sets, progress)
        done = len(resumed.past) - 1
        if spec.generations < done:
            raise InputError(f"generations={spec.generations}, but {done} are finished already.")
        same_limits = recorded.get("constraints") == spec.model_dump().get("constraints")
        if spec.generations == done and same_limits and (path / folders.RESULT).exists():
            before = load(path)
            if before.status == "finished" and before.generations == done:
                return before
        progress.say(
            f"Resuming at generation {done + 1}." if done < spec.generations else "Resuming at the test split."
        )
        folder.journal.set_fact("spec", spec.model_dump())
        folder.write_spec(spec)
        try:
            return resumed.drive()
        except InputError:
            folder.journal.set_fact("spec", recorded)
            folder.write_spec(saved)
            raise


def load(out: Folder) -> Result:
    """The result of a run as it stands, finished or not."""
    return folders.read_result(local_path(out))


def dry_run(spec: Source, overrides: Overrides = None) -> None:
    """Say what was understood. No model is loaded, and no endpoint is called."""
    progress = Progress()
    preview(*understand(read_spec(spec, overrides), progress), progress)


def export(out: Folder, *, to: Folder, member: str | None = None) -> Path:
    """Write a member, by default the recommended one, to be used without evoray: a prompt's files, or a model."""
    result = load(out)
    members = {each.id: each for each in (*result.front, *filter(None, [result.baseline]), *result.baselines.values())}
    if not result.front:
        raise InputError(f"This run is {result.status}, and has no member yet.")
    chosen = members.get(member or result.best.id)
    if chosen is None:
        raise InputError(f"This run has no member {member!r}. It has {', '.join(members)}.")
    check_empty(local_path(to))
    if chosen.path is None:
        write_folder(local_path(to), files_of(chosen, result))
    else:
        from evoray.driver import models

        models.export(local_path(out), chosen, local_path(to))
    return local_path(to)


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


def _sitting(folder: folders.RunFolder, spec: RunSpec, sets: Mapping[str, Dataset], progress: Progress) -> Run:
    """Imported here, because a run of endpoints needs no torch, and a run of weights no `openai`."""
    if isinstance(spec, PromptSpec):
        from evoray.driver.prompt import PromptRun

        return PromptRun(folder, spec, sets, progress)
    if isinstance(spec, CustomSpec):
        from evoray.driver.custom import CustomRun

        return CustomRun(folder, spec, sets, progress)
    if isinstance(spec, InstOptimaSpec):
        from evoray.driver.instoptima import InstOptimaRun

        return InstOptimaRun(folder, spec, sets, progress)
    if isinstance(spec, MopoSpec):
        from evoray.driver.mopo import MopoRun

        return MopoRun(folder, spec, sets, progress)
    from evoray.driver.weights import WeightRun

    return WeightRun(folder, spec, sets, progress)
