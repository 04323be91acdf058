"""report.html: one page that works offline, built from a run's folder."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from evoray.errors import InputError
from evoray.report.view import View
from evoray.storage import folder as folders
from evoray.storage.files import write_files
from evoray.storage.result import Result
from evoray.storage.sweep import TRIALS, is_sweep


def write_report(path: Path, view_of: Callable[[Result], View]) -> Path:
    from evoray.report.page.content import rendered

    if is_sweep(path):
        raise InputError(f"{path} is a sweep. Each of its runs, in {path / TRIALS}, has a report.")
    with closing(folders.read_journal(path)) as journal:
        # The journal of a running search may be ahead of its result.
        result = folders.read_result(path)
        past = journal.generations()[: result.generations + 1]
        sets = journal.sets()
    page = rendered(path.resolve().name, view_of(result), past, sets, (path / folders.SPEC).read_text(encoding="utf-8"))
    write_files(path, {folders.REPORT: page.encode(errors="replace")})
    return path / folders.REPORT
