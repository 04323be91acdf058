"""Functions as Ray Tune trials. Each runs on the head node, and has its actors' shares reserved beside it."""

import logging
import secrets
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray
from ray import cloudpickle, tune

from evoray.errors import InputError, RunError
from evoray.runtime.internals import HEAD_NODE, environment
from evoray.runtime.placement import Placement

HEAD = {HEAD_NODE: 0.001}
Report = Callable[[dict[str, Any]], None]


@dataclass(frozen=True)
class Trial:
    name: str
    settings: Mapping[str, Any]
    """Its place in the grid, which only Tune's own logs show."""
    placement: Placement
    work: Callable[[Placement, Report], None]


class Keeper:
    """Holds each trial's work, which contains API keys, since Tune writes its own function and settings to disk."""

    def __init__(self, works: Mapping[str, bytes]) -> None:
        self.works = works

    def get(self, name: str) -> bytes:
        return self.works[name]


class Listener(tune.Callback):
    def __init__(self, on_result: Callable[[str, dict[str, Any]], None], patience: float) -> None:
        self.on_result, self.patience, self._active, self.starved = on_result, patience, time.monotonic(), False

    def __getstate__(self) -> dict[str, Any]:
        """Tune saves its callbacks for its own way of resuming, which evoray does not use."""
        return {}

    def on_step_end(self, iteration: int, trials: Any, **info: Any) -> None:
        """End the sweep when no trial can be placed, since Tune would wait forever for the shares of a lost node."""
        if any(trial.status == "RUNNING" for trial in trials):
            self._active = time.monotonic()
        elif time.monotonic() - self._active > self.patience:
            self.starved = True
            raise TimeoutError

    def on_trial_result(self, iteration: int, trials: Any, trial: Any, result: Any, **info: Any) -> None:
        self.on_result(_name_of(trial), result)


def check_on_head() -> None:
    here = ray.get_runtime_context().get_node_id()
    if not any(node["NodeID"] == here and HEAD.keys() <= node["Resources"].keys() for node in ray.nodes()):
        raise InputError("A sweep has to start on the cluster's head node, where its trials write their folders.")


def run_trials(
    trials: Sequence[Trial],
    parallel: int,
    logs: Path,
    patience: float,
    on_result: Callable[[str, dict[str, Any]], None],
) -> None:
    address = f"evoray-{secrets.token_hex(8)}"
    works = {each.name: cloudpickle.dumps((each.work, _in_bundles(each.placement))) for each in trials}
    keeper: Any = ray.remote(Keeper).options(num_cpus=0, resources=HEAD, name=address, max_restarts=-1).remote(works)
    groups = {each.name: tune.PlacementGroupFactory(_bundles(each.placement)) for each in trials}
    quiet = {"TUNE_DISABLE_SIGINT_HANDLER": "1", "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1"}
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    listener = Listener(on_result, patience)
    space = {"keeper": address, "trial": tune.grid_search([{"name": each.name, **each.settings} for each in trials])}
    trainable = tune.with_resources(_trainable, lambda config: groups[config["trial"]["name"]])
    retries, home = tune.FailureConfig(max_failures=2), str(logs.absolute())
    try:
        with environment(**quiet), warnings.catch_warnings(action="ignore"):
            tuning = tune.TuneConfig(max_concurrent_trials=parallel, trial_dirname_creator=_name_of)
            running = tune.RunConfig(storage_path=home, verbose=0, callbacks=[listener], failure_config=retries)
            tune.Tuner(trainable, param_space=space, tune_config=tuning, run_config=running).fit()
    except Exception:
        if listener.starved:
            raise RunError(f"No trial could start within ray.patience, {patience:g} s. Is a node down?") from None
        raise
    finally:
        ray.kill(keeper)


def _name_of(trial: Any) -> str:
    return trial.config["trial"]["name"]


def _trainable(config: dict[str, Any]) -> None:
    kept: Any = ray.get(ray.get_actor(config["keeper"]).get.remote(config["trial"]["name"]))
    work, placement = cloudpickle.loads(kept)
    work(placement, tune.report)


def _bundles(placement: Placement) -> list[dict[str, float]]:
    """The trial's own bundle, the operator's if it needs a GPU, and then the individuals'."""
    shares = [placement.individual] * placement.actors
    if placement.operator.gpus:
        shares.insert(0, placement.operator)
    return [HEAD, *({"GPU": share.gpus} if share.gpus else {"CPU": share.cpus} for share in shares)]


def _in_bundles(placement: Placement) -> Placement:
    """An operator on the CPU takes turns with the individuals, on the first one's node."""
    operator = replace(placement.operator, bundle=int(len(_bundles(placement)) > 1))
    individual = replace(placement.individual, bundle=1 + bool(operator.gpus))
    return replace(placement, operator=operator, individual=individual)
