"""One trial of a sweep, in its own process: an ordinary run that reports each generation to Tune."""

import os
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from evoray.backends.server import Served
from evoray.engine import lifecycle
from evoray.engine.services import Allocation
from evoray.errors import InputError, RunError
from evoray.report.progress import Progress
from evoray.report.view import View, best_of_each
from evoray.runtime.placement import Placement
from evoray.runtime.tune import Report
from evoray.search.candidates import Generation
from evoray.spec.common import Spec
from evoray.storage.folder import SPEC


class _Reporting(Progress):
    def __init__(self, log: IO[str], report: Report) -> None:
        super().__init__(log=log)
        self.report = report

    def generation(self, generation: Generation, last: float, view: View) -> None:
        super().generation(generation, last, view)
        self.report(_figures(view))


def _figures(view: View) -> dict[str, Any]:
    figures = {
        "generation": view.result.generations,
        "front": len(view.result.front),
        "best": best_of_each(view.result),
    }
    return figures | view.result.usage.model_dump()


def run_trial(
    spec: Spec,
    folder: Path,
    servers: Mapping[str, Served],
    home: Path,
    variables: Mapping[str, str],
    placement: Placement,
    report: Report,
) -> None:
    """`home` is where the sweep was started, and so where the user's modules are."""
    os.chdir(home)
    os.environ.update(variables, CUDA_VISIBLE_DEVICES="")
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "log.txt").open("a") as log:
        progress, allocation = _Reporting(log, report), Allocation(placement, servers)
        try:
            if (folder / SPEC).exists():
                result = lifecycle.resume(lambda _: spec, folder, progress, allocation)
            else:
                result = lifecycle.begin(spec, folder, progress, allocation)
            report(_figures(View(result)) | {"ended": result.status, "test": result.best.test if result.front else {}})
        except Exception as error:
            message = str(error) if isinstance(error, InputError | RunError) else traceback.format_exc()
            progress.say(message)
            report({"ended": f"failed: {message}"})
