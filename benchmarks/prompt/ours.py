"""Whole runs of the `prompt` recipe in this process, with the benchmark's models in the place of Ray's actors."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from bench import Case

import evoray
from evoray.engine import Context, Services
from evoray.evaluators.prompt.hosting import TaskModels


class OneActor:
    """It stands in for a pool of actors."""

    def __init__(self, hosted: object) -> None:
        self.hosted = hosted

    def ask(self, method: Callable) -> object:
        return method(self.hosted)

    async def call(self, method: Callable, *arguments: object) -> object:
        return method(self.hosted, *arguments)

    async def call_of_size(self, size: float, method: Callable, *arguments: object) -> object:
        return await self.call(method, *arguments)


@contextmanager
def with_models(models: dict, context: Context, host_of: Callable, *unused: object) -> Iterator[Services]:
    """The services of a run whose embedded models are these, by name. Calls go through the gateway and its budget."""
    operator = context.spec.operator
    complete = partial(OneActor(models[operator.name]).call, type(models[operator.name]).complete)
    with patch.object(TaskModels, "load", lambda self, name: models[name]):
        actor = OneActor(host_of(context).build())
    yield Services({"operator": context.gateway.embedded("operator", operator, complete)}, actor, overlap=False)


def search(case: Case, calls: int, settings: dict, out: Path) -> evoray.Result:
    """The cap has to hold the confirmation and the calibration too, and a test of two rows."""
    settings = settings | {"data.path": case.written(out), "data.limit": None, "seed": case.seed, "budget.calls": calls}
    with TemporaryDirectory() as folder, patch("evoray.engine.lifecycle.write_report"):
        return evoray.run("prompt", settings, out=Path(folder, "run"), quiet=True)


def measured(case: Case, result: evoray.Result) -> dict[str, dict[str, float]]:
    """The figures of the recommended prompt, of the best on validation, and of any calibrated start."""
    front = [each.genome | {"label_bias": each.label_bias} for each in result.front]
    shown = {"recommended": result.best, "best on validation": result.front[0], "start": result.baseline}
    figures = {}
    for name, member in (shown | result.baselines).items():
        others = [] if name in ("start", "calibrated") else front
        figures[name] = case.measured(member.genome | {"label_bias": member.label_bias}, others)
        figures[name] |= {"spent": result.usage.calls}
    return figures
