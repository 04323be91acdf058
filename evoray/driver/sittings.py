"""Beginning a run in its folder, and going on with one."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from evoray.data.dataset import Dataset
from evoray.driver.changes import check_comparable
from evoray.driver.run import Run
from evoray.driver.understand import understand
from evoray.errors import InputError, RunError
from evoray.report.page import write_report
from evoray.report.progress import Progress
from evoray.runs import folder as folders
from evoray.runs.result import Result
from evoray.spec.custom import CustomSpec
from evoray.spec.instoptima import InstOptimaSpec
from evoray.spec.mopo import MopoSpec
from evoray.spec.prompt import PromptSpec
from evoray.specfile import RunSpec, read_spec

if TYPE_CHECKING:
    from evoray.driver.site import Site


def begin(spec: RunSpec, path: Path, progress: Progress, site: "Site | None" = None) -> Result:
    resolved, sets = understand(spec, progress)
    with folders.create(path) as folder:
        # The rows are kept with the run, so that it resumes on the same ones whatever becomes of their file.
        folder.journal.set_fact("data", {name: asdict(data) for name, data in sets.items()})
        folder.journal.set_fact("spec", resolved.model_dump())
        folder.write_spec(resolved)
        started = _sitting(folder, resolved, sets, progress)
        started.site = site
        started.publish("running")
        return _reported(started)


def go_on(change: Callable[[RunSpec], RunSpec], path: Path, progress: Progress, site: "Site | None" = None) -> Result:
    with folders.reopen(path) as folder:
        spec = change(saved := read_spec(path / folders.SPEC))
        # Against the journal's copy, since spec.yaml may have been edited.
        recorded = folder.journal.fact("spec")
        check_comparable(read_spec(recorded), spec, bool(folder.journal.usage()["rows_scored"]))
        sets = {name: Dataset(**fields) for name, fields in folder.journal.fact("data").items()}
        resumed = _sitting(folder, spec, sets, progress)
        resumed.site = site
        done = len(resumed.past) - 1
        if spec.generations < done:
            raise InputError(f"generations={spec.generations}, but {done} are finished already.")
        same_limits = recorded.get("constraints") == spec.model_dump().get("constraints")
        if spec.generations == done and same_limits and (path / folders.RESULT).exists():
            before = folders.read_result(path)
            if before.status == "finished" and before.generations == done:
                return before
        progress.say(
            f"Resuming at generation {done + 1}." if done < spec.generations else "Resuming at the test split."
        )
        folder.journal.set_fact("spec", spec.model_dump())
        folder.write_spec(spec)
        try:
            return _reported(resumed)
        except InputError:
            folder.journal.set_fact("spec", recorded)
            folder.write_spec(saved)
            raise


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
