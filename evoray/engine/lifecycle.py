"""Resolving a spec, beginning its run in a folder, and resuming one."""

import math
import sqlite3
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict
from pathlib import Path

from evoray.data.dataset import Sets
from evoray.engine import fingerprint
from evoray.engine.changes import changes, check_comparable, is_among
from evoray.engine.finals import MOVES
from evoray.engine.following import Callback, LiveReport
from evoray.engine.forecast import ceiling_in_words, estimate_in_words
from evoray.engine.run import Run
from evoray.engine.services import Allocation
from evoray.engine.specs import definition_of, recorded_spec, view_of
from evoray.engine.tracking import tracked
from evoray.errors import InputError, RunError
from evoray.report.page import write_report
from evoray.report.progress import Progress
from evoray.spec.common import Spec
from evoray.storage import folder as folders
from evoray.storage.folder import RunFolder
from evoray.storage.result import Result


def resolve(spec: Spec, progress: Progress, sets: Sets | None = None) -> tuple[Spec, Sets]:
    """Read the data unless it is given, and say what was understood. No model is loaded, and no endpoint is called."""
    definition = definition_of(spec.method)
    sets = sets or definition.read_data(spec, progress)
    resolved = definition.resolve(spec, sets, progress)
    if resolved.roles():
        progress.say(estimate_in_words(definition.workload(resolved, sets), resolved))
    if resolved.ceiling():
        progress.say(ceiling_in_words(resolved))
    return resolved, sets


def begin(
    given: Spec,
    path: Path,
    progress: Progress,
    allocation: Allocation | None = None,
    callbacks: Sequence[Callback] = (),
) -> Result:
    code, given = fingerprint.fingerprint_of(given), given.model_copy(update={"ignore_edits": []})
    spec, sets = resolve(given, progress)
    with folders.create(path) as folder:
        _record(folder, given, spec, sets)
        fingerprint.record(folder.journal, code)
        run = Run(spec, sets, folder, progress, allocation)
        run.publish("running")
        return _followed(run, callbacks)


def resume(
    change: Callable[[Spec], Spec],
    path: Path,
    progress: Progress,
    allocation: Allocation | None = None,
    callbacks: Sequence[Callback] = (),
) -> Result:
    with folders.reopen(path) as folder:
        spec = change(saved := recorded_spec(path / folders.SPEC))
        sets: Sets = folder.journal.sets()
        # The journal's copy is the one to compare with, since spec.yaml may have been edited.
        recorded, done = recorded_spec(folder.journal.spec()), len(folder.journal.generations()) - 1
        check_comparable(recorded, spec, scored=done >= 0)
        if spec.last_generation < done:
            raise InputError(f"generations={spec.generations}, but {done} are finished already.")
        fingerprint.check(folder.journal, spec, scored=done >= 0)
        spec = spec.model_copy(update={"ignore_edits": []})
        changed = changes(recorded, spec)
        is_over = spec.last_generation == done or (spec.last_generation == math.inf and not changed)
        if is_over and changed.keys().isdisjoint(spec.DECIDING) and (path / folders.RESULT).exists():
            before = folders.read_result(path)
            if before.status == "finished" and before.generations == done and not before.lacks_answers:
                return before
        if done < 0 and changed:
            # Nothing is scored yet, so whatever was inferred is inferred anew from the spec as the user gave it.
            given = recorded_spec(folder.journal.fact("given spec", folder.journal.spec()), changed)
            keeps_rows = not any(is_among(key, ("data", "match")) for key in changed)
            spec, sets = resolve(given, progress, sets if keeps_rows else None)
            if any(is_among(key, spec.UNTIL_SCORED) for key in changed):
                folder.journal.forget_scores()
            _record(folder, given, recorded := (saved := spec), sets)
        run = Run(spec, sets, folder, progress, allocation)
        progress.say(f"Resuming at {f'generation {done + 1}' if done < spec.last_generation else 'the test split'}.")
        if spec.ceiling():
            progress.say(ceiling_in_words(spec))
        if done >= 0 and spec.servers() != recorded.servers():
            settled = [done, recorded.deciding()] if run.context.earlier and run.context.earlier.has_ended else None
            folder.journal.set_fact(MOVES, [*folder.journal.fact(MOVES, []), settled])
        folder.write_spec(spec.model_dump())
        try:
            return _followed(run, callbacks)
        except InputError:
            folder.write_spec(saved.model_dump(), recorded.model_dump())
            raise


def _record(folder: RunFolder, given: Spec, spec: Spec, sets: Sets) -> None:
    """The rows are kept with the run, so that it resumes on the same ones whatever becomes of their file."""
    folder.journal.set_fact("data", {name: asdict(data) for name, data in sets.items()})
    folder.journal.set_fact("given spec", given.model_dump())
    folder.write_spec(spec.model_dump())


def _followed(run: Run, callbacks: Sequence[Callback]) -> Result:
    """The tracker also learns of a run that has failed or was interrupted."""
    path = run.folder.path
    with tracked(run.folder, run.progress.say) if run.spec.track else nullcontext(lambda result: None) as track:
        run.callbacks = [LiveReport(path), track, *callbacks]
        try:
            result = _drive_and_report(run)
        finally:
            if run.spec.track:
                track(folders.read_result(path))
    for callback in callbacks:
        callback(result)
    return result


def _drive_and_report(run: Run) -> Result:
    """However the run ends, it has a report, unless its input is refused."""
    try:
        return run.drive()
    finally:
        # A full disk is for the run's own writes to report.
        with suppress(sqlite3.Error):
            fingerprint.record(run.journal, fingerprint.fingerprint_of(run.spec))
        if not isinstance(sys.exception(), InputError):
            try:
                write_report(run.folder.path, view_of)
            except (RunError, InputError) as error:
                run.progress.say(f"Note: there is no report. {error}")
