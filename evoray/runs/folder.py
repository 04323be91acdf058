"""The files of a run folder. One process writes it at a time."""

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import filelock
import yaml

from evoray.errors import InputError, RunError
from evoray.runs.files import write_files
from evoray.runs.journal import Journal
from evoray.runs.result import FORMAT, Result
from evoray.spec.common import Spec

SPEC, JOURNAL, RESULT, LOCK = "spec.yaml", "journal.sqlite", "result.json", ".lock"
WEIGHTS, REPORT = "weights", "report.html"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    journal: Journal

    def write_spec(self, spec: Spec) -> None:
        text = yaml.safe_dump(spec.model_dump(), sort_keys=False, allow_unicode=True, width=120)
        write_files(self.path, {SPEC: text.encode()})

    def write_result(self, result: Result) -> None:
        write_files(self.path, {RESULT: result.model_dump_json(indent=1).encode()})


def check_free(path: Path) -> None:
    """A folder is a run once it has its spec, which is written after the data."""
    if (path / SPEC).exists() and (path / JOURNAL).exists():
        raise InputError(f"{path} already holds a run. Continue it with `evoray resume`, or choose another --out.")
    for name in (SPEC, RESULT, REPORT, WEIGHTS):
        if (path / name).exists():
            raise InputError(f"{path} has a {name} that a run would overwrite. Choose another --out.")


@contextmanager
def create(path: Path) -> Iterator[RunFolder]:
    """A run that is refused before it did any work leaves nothing, so the corrected command can use the same path."""
    made = not path.exists()
    with ExitStack() as stack:
        folder = stack.enter_context(opened(path))
        check_free(path)
        if any(folder.journal.usage().values()):
            raise InputError(f"{path} has the {JOURNAL} of an earlier run. Choose another --out.")
        try:
            yield folder
        except InputError:
            if not folder.journal.usage()["rows_scored"]:
                stack.close()
                for name in (SPEC, RESULT, JOURNAL, LOCK):
                    (path / name).unlink(missing_ok=True)
                shutil.rmtree(path / WEIGHTS, ignore_errors=True)
                if made:
                    path.rmdir()
            raise


@contextmanager
def reopen(path: Path) -> Iterator[RunFolder]:
    _check_run(path)
    if (path / RESULT).exists():
        read_result(path)
    with opened(path) as folder:
        yield folder


def read_journal(path: Path) -> Journal:
    """To read from, also while another process writes it."""
    _check_run(path)
    try:
        return Journal(path / JOURNAL)
    except sqlite3.Error as error:
        raise InputError(f"Cannot read {path / JOURNAL}: {error}.") from error


def _check_run(path: Path) -> None:
    if not ((path / SPEC).is_file() and (path / JOURNAL).is_file()):
        raise InputError(f"{path} holds no run: it lacks {SPEC} or {JOURNAL}. Start one with `evoray run`.")


def read_result(path: Path) -> Result:
    if not (path / RESULT).is_file():
        raise InputError(f"{path} holds no {RESULT}. Give the folder that a run had as --out.")
    try:
        values = json.loads((path / RESULT).read_bytes())
        if values["format"] <= FORMAT:
            return Result.model_validate(values)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path / RESULT} is not a result of evoray. Delete it, and `resume` writes it anew."
        ) from error
    raise InputError(f"{path} has format {values['format']}, and this evoray reads up to {FORMAT}. Upgrade evoray.")


@contextmanager
def opened(path: Path) -> Iterator[RunFolder]:
    with ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(path / LOCK, blocking=False))
            journal = stack.enter_context(closing(Journal(path / JOURNAL)))
        except filelock.Timeout:
            raise InputError(f"Another process is running in {path}. `evoray show` reads it meanwhile.") from None
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"Cannot use {path} as a run folder: {error}") from error
        try:
            yield RunFolder(path, journal)
        except sqlite3.OperationalError as error:
            raise RunError(f"Cannot write to {path / JOURNAL}: {error}.") from error
