"""`track=mlflow`: a run's generations, front and export in the store that MLflow's own variables name."""

import os
import re
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evoray.engine.exports import exported_files
from evoray.engine.following import Callback
from evoray.errors import InputError
from evoray.formatting import Say
from evoray.report.view import best_of_each
from evoray.spec.reading import flat
from evoray.storage import folder as folders
from evoray.storage.files import write_files
from evoray.storage.folder import RunFolder
from evoray.storage.result import Result

RUN = "mlflow run"
STATUSES = {"finished": "FINISHED", "failed": "FAILED", "stopped": "KILLED"}


@contextmanager
def tracked(folder: RunFolder, say: Say) -> Iterator[Callback]:
    """The store is written in a thread, so one that is slow or down neither delays the search nor ends it."""
    tracker, faults = Tracker(folder), set[str]()

    def log(result: Result) -> None:
        try:
            tracker.log(result)
        except Exception as error:
            if not faults or result.status != "running":
                say(f"Note: MLflow has not logged generation {result.generations}: {str(error)[:300]}")
            faults.add(str(error))

    with ThreadPoolExecutor(1) as thread:
        yield lambda result: thread.submit(log, result)


class Tracker:
    """A resumed run goes on in the same MLflow run."""

    def __init__(self, folder: RunFolder) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        try:
            import mlflow
        except ImportError:
            raise InputError("track=mlflow needs MLflow. Install it with `pip install '.[mlflow]'`.") from None
        self.path, self.entities = folder.path, mlflow.entities
        try:
            self.client = mlflow.MlflowClient()
            self.id = self._resumed(folder.journal.fact(RUN)) or self._created(folder.journal.spec())
        except Exception as error:
            raise InputError(
                f"track: cannot use the store that MLFLOW_TRACKING_URI names: {str(error)[:300]}"
            ) from None
        folder.journal.set_fact(RUN, self.id)

    def log(self, result: Result) -> None:
        values = {f"best {name}": value for name, value in best_of_each(result).items()}
        values |= {"front size": len(result.front), **result.usage.model_dump(exclude_none=True)}
        if has_ended := result.has_ended and bool(result.front):
            values |= {f"test {name}": value for name, value in result.best.test.items()}
            values |= {f"start test {name}": value for name, value in (result.baseline or result.best).test.items()}
        now = int(1000 * time.time())
        metrics = [self.entities.Metric(_key(name), value, now, result.generations) for name, value in values.items()]
        self.client.log_batch(self.id, metrics)
        if has_ended:
            self._log_files(result)
        if result.status != "running":
            self.client.set_terminated(self.id, STATUSES["finished" if result.has_ended else result.status])

    def _log_files(self, result: Result) -> None:
        for name in (folders.SPEC, folders.RESULT, folders.REPORT):
            self.client.log_artifact(self.id, str(self.path / name))
        with TemporaryDirectory() as export:
            write_files(Path(export), exported_files(self.path, result, result.best))
            # Each end gets its own folder, so that a resumed run's files do not mix with the earlier ones.
            self.client.log_artifacts(self.id, export, f"export-{result.recommended}")

    def _resumed(self, name: str | None) -> str | None:
        from mlflow.exceptions import MlflowException

        if name:
            with suppress(MlflowException):
                self.client.update_run(name, "RUNNING")
                return name
        return None

    def _created(self, spec: Mapping[str, Any]) -> str:
        title = os.environ.get("MLFLOW_EXPERIMENT_NAME") or "evoray"
        known = self.client.get_experiment_by_name(title)
        experiment = known.experiment_id if known else self.client.create_experiment(title)
        name = self.client.create_run(experiment, run_name=self.path.resolve().name).info.run_id
        settings = {_key(key): str(value)[:500] for key, value in flat(spec) if value not in (None, [], "")}
        self.client.log_batch(name, params=[self.entities.Param(*pair) for pair in settings.items()])
        return name


def _key(name: str) -> str:
    return re.sub(r"[^\w. -]", "_", name)[:250]
