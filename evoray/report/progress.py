"""Progress as plain lines, which read well in a log. A terminal also gets a bar below them."""

import math
import time
from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import IO, Self

from rich.progress import BarColumn, MofNCompleteColumn, SpinnerColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from evoray.data.dataset import SPLITS, Dataset
from evoray.formatting import counted, dollars, duration, generation_title, listed, tally
from evoray.report.terminal import console, printable
from evoray.report.view import View
from evoray.search.candidates import Generation

LISTED_LABELS = 12
QUIET_SECONDS = 120
"""A log gets a progress line during a generation after this many seconds of silence."""


class Progress:
    def __init__(self, quiet: bool = False, log: IO[str] | None = None, is_dry_run: bool = False) -> None:
        self.is_dry_run = is_dry_run
        self.console = console(stderr=True, quiet=quiet, file=log)
        columns = (SpinnerColumn(), "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        self._bar = Bar(*columns, console=self.console, transient=True, disable=quiet or not self.console.is_terminal)
        self._task = self._bar.add_task("starting", total=None)
        self._last_output = self._began = time.monotonic()
        self._durations: list[float] = []
        self._scored, self._has_prepared = 0, False

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._last_output = time.monotonic()
        self.console.print(printable(message), soft_wrap=True)

    def preview(self, text: str) -> None:
        """Show what only a dry run shows, such as a whole prompt."""
        if self.is_dry_run and text:
            self.say(text)

    def preparing_models(self) -> None:
        if not self._has_prepared:
            self._has_prepared = True
            self.say("Preparing the models. Missing ones are downloaded.")

    def data(self, data: Dataset, title: str, shown: Sequence[str] = SPLITS) -> None:
        splits = {name: data.splits[name] for name in shown}
        sizes = ", ".join(f"{len(rows)} {name}" for name, rows in splits.items())
        target = " + ".join(data.joined) or data.named_target
        rows = f"{data.rows_read:,} rows read, and in use {sizes}"
        self.say(f"{f'Data {title}'.strip()}: {' + '.join(data.inputs)} -> {target}; {rows}.")
        counts = {name: Counter(row[data.target] for row in rows) for name, rows in splits.items() if data.labels}
        if len(data.labels) > LISTED_LABELS:
            name, first = next(iter(counts.items()))
            sizes = " to ".join(map(str, sorted({min(first[label] for label in data.labels), max(first.values())})))
            self.say(f"Labels: {len(data.labels):,}, such as {listed(data.labels[:3])}. Each has {sizes} {name} rows.")
        else:
            for name, each in counts.items():
                self.say(f"Labels in {name}: {tally(each)}.")
        for note in data.notes:
            self.say(f"Note: {note}.")

    def expect(self, title: str, candidates: int) -> None:
        self._began, self._scored = time.monotonic(), 0
        self._bar.reset(self._task, description=title, total=candidates)

    def advance(self) -> None:
        self._scored += 1
        if not self._bar.disable:
            self._bar.advance(self._task)
        elif time.monotonic() - self._last_output > QUIET_SECONDS:
            task = self._bar.tasks[0]
            self.say(f"{task.description}: {self._scored} of {task.total} scored")

    def generation(self, generation: Generation, last: float, view: View) -> None:
        result = view.result
        # The initial population's time says little about later generations.
        if generation.number:
            self._durations.append(time.monotonic() - self._began)
        parts = [
            generation_title(generation.number, last),
            f"{counted(result.usage.candidates, 'candidate')}, {len(result.front)} on the front",
            f"best {view.best_values()}" if result.front else "none within the constraints",
        ]
        if dropped := sum(child.score.dropped for child in generation.children):
            parts.append(f"{dropped} of {len(generation.children)} left the race early")
        if result.usage.usd:
            parts.append(f"{dollars(result.usage.usd)} spent")
        if generation.rejections:
            parts.append(f"rejected {tally(generation.rejections)}")
        if failed := Counter(child.score.error for child in generation.children if child.score.error):
            parts.append(f"not scored: {tally(failed)}")
        if caveats := sum((Counter(child.score.caveats) for child in generation.children), Counter[str]()):
            parts.append(f"rows: {tally(caveats)}")
        if 0 < generation.number < last < math.inf:
            parts.append(f"about {duration(fmean(self._durations[-3:]) * (last - generation.number))} left")
        self.say(" | ".join(parts))
