"""Starting, continuing and reading runs from Python."""

import os
import textwrap
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from evoray.data.dataset import Dataset
from evoray.data.splits import read_dataset
from evoray.driver.changes import changed_spec, check_comparable
from evoray.driver.run import Run
from evoray.errors import InputError
from evoray.prompts.instruction import SLOT, Instruction, render
from evoray.prompts.problem import resolve
from evoray.report.progress import Progress
from evoray.runs import folder as folders
from evoray.runs.result import Result
from evoray.spec import Spec, local_path
from evoray.specfile import Source, read_spec

Folder = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None


def run(spec: Source, overrides: Overrides = None, *, out: Folder, quiet: bool = False) -> Result:
    """Run a recipe, a YAML file or a mapping, with overrides such as `{"data.path": "tickets.csv"}`, into `out`."""
    path = local_path(out)
    folders.check_free(path)
    with Progress(quiet) as progress:
        resolved, data = _understand(spec, overrides, progress)
        with folders.create(path) as folder:
            # The rows are kept with the run, so that it resumes on the same ones whatever becomes of their file.
            folder.journal.set_fact("data", asdict(data))
            folder.journal.set_fact("spec", resolved.model_dump())
            folder.write_spec(resolved)
            started = Run(folder, resolved, data, progress)
            started.publish("running")
            return started.drive()


def resume(out: Folder, overrides: Overrides = None, *, quiet: bool = False) -> Result:
    """Continue the run in `out`. Overrides may change `generations`, `actors`, `ray` and the endpoints."""
    path = local_path(out)
    with folders.reopen(path) as folder, Progress(quiet) as progress:
        saved = read_spec(path / folders.SPEC)
        spec = changed_spec(saved, overrides or {})
        # Against the journal's copy, since spec.yaml may have been edited.
        check_comparable(read_spec(folder.journal.fact("spec")), spec)
        resumed = Run(folder, spec, Dataset(**folder.journal.fact("data")), progress)
        done = len(resumed.past) - 1
        if spec.generations < done:
            raise InputError(f"generations={spec.generations}, but {done} are finished already.")
        if spec.generations == done and (path / folders.RESULT).exists():
            before = load(path)
            if before.status == "finished" and before.generations == done:
                return before
        progress.say(
            f"Resuming at generation {done + 1}." if done < spec.generations else "Resuming at the test split."
        )
        folder.write_spec(spec)
        try:
            return resumed.drive()
        except InputError:
            folder.write_spec(saved)
            raise


def load(out: Folder) -> Result:
    """The result of a run as it stands, finished or not."""
    return folders.read_result(local_path(out))


def dry_run(spec: Source, overrides: Overrides = None) -> None:
    """Say what was understood. No model is loaded, and no endpoint is called."""
    progress = Progress()
    resolved, data = _understand(spec, overrides, progress)
    for role, model in (("Model", resolved.model), ("Operator", resolved.operator)):
        progress.say(f"{role}: {model.name}, {f'at {model.base_url}' if model.base_url else 'embedded'}.")
    progress.say(f"A prompt:\n\n{render(Instruction(resolved.instructions[0]), data.splits['train'][0], data)}")


def _understand(source: Source, overrides: Overrides, progress: Progress) -> tuple[Spec, Dataset]:
    spec = read_spec(source, overrides)
    data = read_dataset(spec.data, spec.seed)
    spec = resolve(spec, data)
    progress.data(data)
    for text in spec.instructions:
        progress.say(f"Start: {textwrap.shorten(text, 200, placeholder=' ...')}")
    for slot in sorted({slot for text in spec.instructions for slot in SLOT.findall(text)}.difference(data.inputs)):
        progress.say(f"Note: {{{slot}}} in the instructions names no input column, so it stays as written.")
    candidates = spec.population * (spec.generations + 1)
    rows = f"{candidates * len(data.splits['validation']):,} rows to score"
    how = f"each one call to {spec.model.base_url}" if spec.model.base_url else f"finetune={spec.finetune}"
    progress.say(f"Search: about {candidates:,} candidates and {rows}, {how}.")
    return spec, data
