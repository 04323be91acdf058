"""What follows a run as it goes: its report, its tracker and the user's callbacks."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from evoray.engine.specs import view_of
from evoray.errors import InputError, RunError
from evoray.report.page import write_report
from evoray.storage.result import Result

Callback = Callable[[Result], object]
"""It gets the result after each generation, and once more when the run has ended."""
REPORT_SECONDS, REPORT_SHARE = 10.0, 0.02
"""The report of a running search is rewritten at most this often, and in at most this share of the time."""


class LiveReport:
    def __init__(self, path: Path) -> None:
        self.path, self.earliest, self.is_due = path, time.monotonic() + REPORT_SECONDS, False

    def __call__(self, result: Result) -> None:
        if not self.is_due:
            self.is_due = True
            asyncio.get_running_loop().call_later(self.earliest - time.monotonic(), self._write)

    def _write(self) -> None:
        began, self.is_due = time.monotonic(), False
        # A full disk is for the run's own writes to report.
        with suppress(RunError, InputError):
            write_report(self.path, view_of)
        self.earliest = began + max(REPORT_SECONDS, (time.monotonic() - began) / REPORT_SHARE)
