"""A sweep's folder: its trials' specs, and an ordinary run folder for each."""

from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from evoray.errors import InputError
from evoray.storage.files import write_files
from evoray.storage.folder import RESULT, read_result
from evoray.storage.migration import upgraded_spec
from evoray.storage.result import Frozen, Result

SWEEP, SUMMARY, TRIALS = "sweep.json", "summary.json", "trials"


class Entry(Frozen):
    settings: dict[str, Any]
    """Its place in the grid."""
    spec: dict[str, Any]
    """The trial's resolved spec, with the budget and the rate limits of the whole sweep."""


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
        raise InputError(f"{path / SWEEP} is not a sweep that this version of evoray can read.") from None
    if sweep.format == 2:
        return sweep
    trials = {name: Entry(settings=each.settings, spec=upgraded_spec(each.spec)) for name, each in sweep.trials.items()}
    return Sweep(parallel=sweep.parallel, trials=trials)
