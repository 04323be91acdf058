"""One trial of a sweep, in its own process: an ordinary run that reports each generation to Tune."""

import os
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evoray.driver import sittings
from evoray.driver.site import Site
from evoray.errors import InputError, RunError
from evoray.llm.server import Served
from evoray.report.progress import Progress
from evoray.runs.folder import SPEC
from evoray.runs.result import Result
from evoray.runtime.placement import Placement
from evoray.runtime.tune import Report
from evoray.search.interfaces import Generation
from evoray.specfile import RunSpec


class _Reporting(Progress):
    report: Report

    def generation(self, generation: Generation, last: int, result: Result) -> None:
        super().generation(generation, last, result)
        self.report(_figures(result))


def _figures(result: Result) -> dict[str, Any]:
    columns = {each: [member.objectives[each.name] for member in result.front] for each in result.objectives}
    best = {each.name: (max if each.maximize else min)(values) for each, values in columns.items() if values}
    return {"generation": result.generations, "front": len(result.front), "best": best, **result.usage.model_dump()}


def run_trial(
    spec: RunSpec,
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
        progress, site = _Reporting(log=log), Site(placement, servers)
        progress.report = report
        try:
            if (folder / SPEC).exists():
                result = sittings.go_on(lambda _: spec, folder, progress, site)
            else:
                result = sittings.begin(spec, folder, progress, site)
            report(_figures(result) | {"ended": result.status, "test": result.best.test if result.front else {}})
        except Exception as error:
            message = str(error) if isinstance(error, InputError | RunError) else traceback.format_exc()
            progress.say(message)
            report({"ended": f"failed: {message}"})
