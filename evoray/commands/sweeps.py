"""Seeds and grids of settings as Ray Tune trials. Each is an ordinary run, with an equal share of the budget."""

import json
import math
import os
import re
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from evoray.backends.server import executable
from evoray.commands.default_operator import larger_operator
from evoray.commands.sweep_budget import Begun, due_trials, part_of, parts_of, shared_by
from evoray.commands.sweep_trial import run_trial
from evoray.engine import fingerprint
from evoray.engine.allocation import serving
from evoray.engine.changes import changed_spec, check_comparable
from evoray.engine.lifecycle import resolve
from evoray.engine.memory_estimate import demand_of, served_models
from evoray.engine.specs import definition_of, read_spec, recorded_spec
from evoray.errors import BudgetTooSmall, InputError, RunError
from evoray.report.progress import Progress
from evoray.report.sweeps import show_sweep, summary_of
from evoray.runtime.cluster import connected, nodes_for
from evoray.runtime.placement import place
from evoray.runtime.reservations import NodeHold
from evoray.runtime.tune import Trial, check_on_head, run_trials
from evoray.spec.common import Spec
from evoray.spec.fields import local_path
from evoray.spec.reading import Source
from evoray.storage.files import check_empty, write_files
from evoray.storage.folder import alone_in, read_journal
from evoray.storage.sweep import SUMMARY, TRIALS, Entry, Sweep, is_sweep, read_sweep

Values = Mapping[str, Any]
MOST_TRIALS = 1000


def begin(source: Source, overrides: Values, grid: Values, seeds: int, parallel: int, out: Path) -> None:
    path = local_path(out)
    if is_sweep(path):
        raise InputError(f"{path} already holds a sweep. Continue it with `evoray resume`, or choose another --out.")
    check_empty(path)
    points = _points(source, overrides, grid, seeds)
    parallel, trials, progress = min(parallel, len(points)), {}, Progress()
    given = [{**overrides, **settings} for settings in points]
    overrides = {**overrides, **larger_operator(source, given, read_spec(source, given[0]), parallel)}
    for number, settings in enumerate(points, start=1):
        name = re.sub(r"[^\w.=,-]+", "_", ",".join(f"{key}={value}" for key, value in settings.items()))
        name, whole = f"{number}-{name[-80:]}", read_spec(source, {**overrides, **settings})
        try:
            # The first is said aloud, and all are checked before any begins.
            # A trial's part of the budget may decide other settings, so the spec is read again with it.
            caps = {
                key: part for key, part in parts_of(whole, len(points), parallel).items() if key.startswith("budget")
            }
            sized = recorded_spec(read_spec(source, {**overrides, **settings, **caps}).model_dump(), shared_by(whole))
            resolved, _ = resolve(part_of(sized, len(points), parallel), Progress(quiet=number > 1))
        except InputError as error:
            shared = " Each trial has an equal part of the budget." if isinstance(error, BudgetTooSmall) else ""
            raise InputError(f"In the trial {name} of {len(points)}: {error}{shared}") from None
        trials[name] = Entry(
            settings=settings, spec=recorded_spec(resolved.model_dump(), shared_by(whole)).model_dump()
        )
    _run_unfinished(Sweep(parallel=parallel, trials=trials), path, progress)


def resume(out: Path, overrides: Values, parallel: int | None) -> None:
    sweep, trials = read_sweep(out), {}
    results = sweep.results(out)
    if fixed := [key for trial in sweep.trials.values() for key in trial.settings if key in overrides]:
        raise InputError(f"{fixed[0]} is a key of the sweep's grid, and cannot change.")
    for name, trial in sweep.trials.items():
        spec = changed_spec(saved := recorded_spec(trial.spec), overrides)
        check_comparable(saved, spec, any(each.usage.candidates for each in results.values()))
        if name in results and spec.last_generation < (done := results[name].generations):
            raise InputError(f"generations={spec.generations}, but {name} has finished {done} already.")
        if name in results:
            # A finished trial is not resumed, but its scores are compared with those of the others.
            with closing(read_journal(out / TRIALS / name)) as journal:
                fingerprint.check(journal, spec, scored=bool(results[name].usage.candidates))
        trials[name] = Entry(settings=trial.settings, spec=spec.model_dump() | {"ignore_edits": []})
    _run_unfinished(Sweep(parallel=min(parallel or sweep.parallel, len(trials)), trials=trials), out, Progress())


def _points(source: Source, overrides: Values, grid: Values, seeds: int) -> list[dict[str, Any]]:
    for key, values in grid.items():
        if not (isinstance(values, list) and values) or len({json.dumps(each) for each in values}) < len(values):
            raise InputError(f"--grid {key}: expected a list of different values, as in {key}=[A,B].")
        if re.match(r"(budget|ray)\b|\w+\.server\b", key):
            raise InputError(f"--grid {key}: all trials share that setting. Give it once, as {key}=VALUE.")
    if "seed" in grid and seeds > 1:
        raise InputError("Give either --seeds or --grid seed=[...].")
    if (count := seeds * math.prod(map(len, grid.values()))) > MOST_TRIALS:
        raise InputError(f"The sweep has {count:,} trials, but the limit is {MOST_TRIALS:,}.")
    first = read_spec(source, {**overrides, **{key: values[0] for key, values in grid.items()}}).seed
    # Seeds change slowest, so that a sweep that is cut short has tried every setting.
    grid = {"seed": range(first, first + seeds), **grid}
    return [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]


def _run_unfinished(sweep: Sweep, path: Path, progress: Progress) -> None:
    whole = {name: recorded_spec(trial.spec) for name, trial in sweep.trials.items()}
    served = {name: each for spec in whole.values() for name, each in served_models(spec).items()}
    specs = due_trials(whole, _begun(sweep, path), sweep.parallel)
    progress.say(f"Sweep: {len(specs)} of {len(whole)} trials to run, {sweep.parallel} at a time.")
    if specs:
        _run(sweep, specs, served, path, progress)
    write_files(path, {SUMMARY: json.dumps(summary_of(sweep, path), indent=1).encode()})
    show_sweep(sweep, path)
    if unfinished := len(whole) - sum(each.has_ended for each in sweep.results(path).values()):
        raise RunError(f"{unfinished} of {len(whole)} trials did not finish. Their logs are in {path / TRIALS}.")


def _begun(sweep: Sweep, path: Path) -> dict[str, Begun]:
    begun = {}
    for name, result in sweep.results(path).items():
        with closing(read_journal(path / TRIALS / name)) as journal:
            begun[name] = Begun(recorded_spec(journal.spec()), result, journal.usage())
    return begun


def _run(sweep: Sweep, specs: Mapping[str, Spec], models: Values, path: Path, progress: Progress) -> None:
    for role, model in models.values():
        executable(model, role)
    settings, memories = next(iter(specs.values())).ray, [each.server.memory * 2**30 for _, each in models.values()]
    runs, demands = min(sweep.parallel, len(specs)), {}
    for name, spec in specs.items():
        definition = definition_of(spec.method)
        demands[name] = replace(demand_of(spec, definition.hosting.memory(spec)), servers=memories, runs=runs)
        definition.hosting.before_sweep(spec, progress)
    with connected(settings.address) as private, closing(NodeHold()) as hold:
        check_on_head()
        nodes = nodes_for(settings, private, progress.say, hold)
        placements = {name: place(demand, nodes) for name, demand in demands.items()}
        first = next(iter(placements.values()))
        progress.say(f"Placement of the first: {first.reason}")
        with alone_in(path):
            sweep.write(path)
            with serving(models, first.servers, settings, path, progress.say) as servers:
                hold.close()
                trials = []
                for name, spec in specs.items():
                    folder = path.absolute() / TRIALS / name
                    work = partial(run_trial, spec, folder, servers, Path.cwd(), _variables(spec))
                    trials.append(Trial(name, sweep.trials[name].settings, placements[name], work))
                run_trials(trials, sweep.parallel, path / "tune", settings.patience, partial(_print_progress, progress))


def _variables(spec: Spec) -> dict[str, str]:
    keys = filter(None, (each.key_variable for each in spec.roles().values()))
    return {name: os.environ[name] for name in ("HF_TOKEN", *keys, *spec.ray.env) if name in os.environ}


def _print_progress(progress: Progress, name: str, figures: Values) -> None:
    best = ", ".join(f"{key} {value:.4g}" for key, value in figures.get("best", {}).items())
    progress.say(f"{name} | " + (figures.get("ended") or f"generation {figures['generation']} | best {best}"))
