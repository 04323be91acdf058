"""The files of a run folder. One process writes it at a time."""

import json
import shutil
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import yaml

from evoray.errors import InputError, RunError
from evoray.spec.syntax import parse
from evoray.storage.files import write_files
from evoray.storage.journal import FORMAT as JOURNAL_FORMAT
from evoray.storage.journal import Journal, damaged
from evoray.storage.migration import upgraded_spec
from evoray.storage.result import FORMAT, Result

SPEC, JOURNAL, RESULT, LOCK = "spec.yaml", "journal.sqlite", "result.json", ".lock"
WEIGHTS, REPORT = "weights", "report.html"
SERVER_LOGS = "server-*.log"


@dataclass(frozen=True)
class RunFolder:
    path: Path
    journal: Journal

    def write_spec(self, values: Mapping[str, Any], recorded: Mapping[str, Any] | None = None) -> None:
        """Write spec.yaml and the journal's copy of it. If `recorded` is given, the journal gets that instead."""
        self.journal.set_fact("spec", recorded or values)
        text = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=120)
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
    """A run that is rejected before any work leaves no files, so the corrected command can use the same path."""
    made, logs = not path.exists(), set(path.glob(SERVER_LOGS))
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
                shutil.rmtree(path / WEIGHTS, ignore_errors=True)
                # The user has to see the original error, even if the cleanup fails.
                with suppress(OSError):
                    for name in (SPEC, RESULT, JOURNAL, LOCK, *(log.name for log in {*path.glob(SERVER_LOGS)} - logs)):
                        (path / name).unlink(missing_ok=True)
                    if made:
                        path.rmdir()
            raise


@contextmanager
def reopen(path: Path) -> Iterator[RunFolder]:
    read_journal(path).close()
    if (path / RESULT).exists():
        read_result(path)
    with opened(path) as folder:
        yield folder


def read_journal(path: Path) -> Journal:
    """Open a run's journal for reading, which also works while another process writes it."""
    _check_run(path)
    try:
        journal = Journal(path / JOURNAL)
    except sqlite3.OperationalError as error:
        raise InputError(f"Cannot read {path / JOURNAL}: {error}.") from error
    except sqlite3.DatabaseError as error:
        raise damaged(path / JOURNAL, error) from error
    with ExitStack() as on_error:
        on_error.callback(journal.close)
        journal.check()
        on_error.pop_all()
    return journal


def _check_run(path: Path) -> None:
    if not ((path / SPEC).is_file() and (path / JOURNAL).is_file()):
        raise InputError(f"{path} holds no run: {SPEC} or {JOURNAL} is missing. Start one with `evoray run`.")


def read_result(path: Path) -> Result:
    if not (path / RESULT).is_file():
        raise InputError(f"{path} holds no {RESULT}. Give a run's --out folder.")
    try:
        values = json.loads((path / RESULT).read_bytes())
        if values["format"] <= FORMAT:
            return Result.model_validate(values)
    except (ValueError, KeyError, TypeError) as error:
        message = f"{path / RESULT} is not a result of evoray. Delete it, and `resume` rewrites it."
        raise InputError(message) from error
    raise InputError(f"{path} has format {values['format']}, and this evoray reads up to {FORMAT}. Upgrade evoray.")


@contextmanager
def opened(path: Path) -> Iterator[RunFolder]:
    with ExitStack() as stack:
        try:
            path.mkdir(parents=True, exist_ok=True)
            stack.enter_context(alone_in(path))
            journal = stack.enter_context(closing(Journal(path / JOURNAL)))
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"Cannot use {path} as a run folder: {error}") from error
        folder = RunFolder(path, journal)
        try:
            if journal.format < JOURNAL_FORMAT:
                _upgrade(folder)
            yield folder
        except sqlite3.OperationalError as error:
            raise RunError(f"Cannot write to {path / JOURNAL}: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise damaged(path / JOURNAL, error) from error


def alone_in(path: Path) -> AbstractContextManager[object]:
    """Lock a run or sweep folder, or raise an error if another process holds the lock."""
    try:
        return filelock.FileLock(path / LOCK, blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"Another process is running in {path}. `evoray show` can still read it.") from None


def _upgrade(folder: RunFolder) -> None:
    """The journal is upgraded last, since its format says whether spec.yaml is up to date."""
    if folder.journal.format == 1 and folder.journal.fact("spec") and (spec := folder.path / SPEC).exists():
        values = parse(spec.read_bytes(), str(spec))
        folder.write_spec(upgraded_spec(values) if isinstance(values, dict) else values, folder.journal.spec())
    folder.journal.upgrade()
