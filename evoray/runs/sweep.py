"""A sweep's folder: its trials' specs, and an ordinary run folder for each."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Literal

import filelock
from pydantic import ValidationError

from evoray.errors import InputError
from evoray.runs.files import write_files
from evoray.runs.folder import LOCK, RESULT, read_result
from evoray.runs.migration import upgraded_spec
from evoray.runs.result import Frozen, Result

SWEEP, SUMMARY, TRIALS = "sweep.json", "summary.json", "trials"


class Entry(Frozen):
    settings: dict[str, Any]
    """Its place in the grid."""
    spec: dict[str, Any]
    """Resolved, with the budget and the limits of the whole sweep."""


class Sweep(Frozen):
    format: Literal[1, 2] = 2
    parallel: int
    trials: dict[str, Entry]

    def results(self, path: Path) -> dict[str, Result]:
        begun = (name for name in self.trials if (path / TRIALS / name / RESULT).exists())
        return {name: read_result(path / TRIALS / name) for name in begun}

    def write(self, path: Path) -> None:
        write_files(path, {SWEEP: self.model_dump_json(indent=1).encode()})


def is_sweep(path: Path) -> bool:
    return (path / SWEEP).is_file()


def read_sweep(path: Path) -> Sweep:
    try:
        sweep = Sweep.model_validate_json((path / SWEEP).read_bytes())
    except ValidationError:
        raise InputError(f"{path / SWEEP} is no sweep that this evoray can read.") from None
    if sweep.format == 2:
        return sweep
    trials = {name: Entry(settings=each.settings, spec=upgraded_spec(each.spec)) for name, each in sweep.trials.items()}
    return Sweep(parallel=sweep.parallel, trials=trials)


@contextmanager
def alone_in(path: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(path / LOCK, blocking=False))
        except filelock.Timeout:
            raise InputError(f"Another process is running in {path}. `evoray show` reads it meanwhile.") from None
        yield
