"""Beginning a run in its folder, and going on with one."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from evoray.data.dataset import Dataset
from evoray.driver.changes import CURES, UNTIL_SCORED, changed_keys, check_comparable
from evoray.driver.run import Run
from evoray.driver.understand import understand
from evoray.errors import InputError, RunError
from evoray.prompts.task import written_start
from evoray.report.page import write_report
from evoray.report.progress import Progress
from evoray.runs import folder as folders
from evoray.runs.result import Result
from evoray.spec.custom import CustomSpec
from evoray.spec.instoptima import InstOptimaSpec
from evoray.spec.mopo import MopoSpec
from evoray.spec.prompt import PromptSpec
from evoray.spec.text import TaskSpec
from evoray.specfile import RunSpec, recorded_spec

if TYPE_CHECKING:
    from evoray.driver.site import Site


def begin(spec: RunSpec, path: Path, progress: Progress, site: "Site | None" = None) -> Result:
    resolved, sets = understand(spec, progress)
    with folders.create(path) as folder:
        # The rows are kept with the run, so that it resumes on the same ones whatever becomes of their file.
        folder.journal.set_fact("data", {name: asdict(data) for name, data in sets.items()})
        folder.journal.set_fact("spec", resolved.model_dump())
        folder.write_spec(resolved.model_dump())
        started = _sitting(folder, resolved, sets, progress)
        started.site = site
        started.publish("running")
        return _reported(started)


def go_on(change: Callable[[RunSpec], RunSpec], path: Path, progress: Progress, site: "Site | None" = None) -> Result:
    with folders.reopen(path) as folder:
        spec, sets = change(saved := recorded_spec(path / folders.SPEC)), folder.journal.sets()
        # Against the journal's copy, since spec.yaml may have been edited.
        recorded, done = recorded_spec(folder.journal.spec()), len(folder.journal.generations()) - 1
        check_comparable(recorded, spec, scored=done >= 0)
        if spec.generations < done:
            raise InputError(f"generations={spec.generations}, but {done} are finished already.")
        same_choice = spec.generations == done and not changed_keys(recorded, spec, ["constraints", "tolerance"])
        if same_choice and (path / folders.RESULT).exists():
            before = folders.read_result(path)
            if before.status == "finished" and before.generations == done and not before.lacks_answers:
                return before
        if done < 0 and changed_keys(recorded, spec, [*CURES, *UNTIL_SCORED, "model.price"]):
            spec, sets = _cured(recorded, spec, sets, progress)
            folder.journal.forget_scores()
            folder.journal.set_fact("data", {name: asdict(data) for name, data in sets.items()})
            recorded = saved = spec
        resumed = _sitting(folder, spec, sets, progress)
        resumed.site = site
        progress.say(
            f"Resuming at generation {done + 1}." if done < spec.generations else "Resuming at the test split."
        )
        folder.journal.set_fact("spec", spec.model_dump())
        folder.write_spec(spec.model_dump())
        try:
            return _reported(resumed)
        except InputError:
            folder.journal.set_fact("spec", recorded.model_dump())
            folder.write_spec(saved.model_dump())
            raise


def _cured(
    recorded: RunSpec, spec: RunSpec, sets: dict[str, Dataset], progress: Progress
) -> tuple[RunSpec, dict[str, Dataset]]:
    """Infer anew what follows from the changed keys. The data is read again only where they bear on that."""
    if isinstance(spec, TaskSpec) and isinstance(recorded, TaskSpec):
        is_ours = spec.instructions == [written_start(sets[""], recorded.match, recorded.scoring)]
        spec = spec.model_copy(update={"instructions": []}) if is_ours else spec
    return understand(spec, progress, None if changed_keys(recorded, spec, ["data", "match"]) else sets)


def _reported(run: Run) -> Result:
    """Drive the run. However it ends, unless it is refused, it has a report."""
    try:
        return run.drive()
    finally:
        if not isinstance(sys.exception(), InputError):
            try:
                write_report(run.folder.path)
            except (RunError, InputError) as error:
                run.progress.say(f"Note: there is no report. {error}")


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
