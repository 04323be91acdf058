"""The `evoray` command."""

import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, NoReturn

import typer

import evoray
from evoray import recipes
from evoray.errors import InputError, RunError
from evoray.formatting import counted
from evoray.report.terminal import printable
from evoray.runtime.collector import own_this_process
from evoray.spec.fields import local_path
from evoray.spec.reading import parse_overrides

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.callback(help=evoray.__doc__)(lambda: None)

Spec = Annotated[str, typer.Argument(metavar="SPEC", help="A recipe or a YAML file.")]
Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
NewFolder = Annotated[Path, typer.Option(metavar="DIR", help="The new folder.")]
Most = Annotated[list[str] | None, typer.Option("--max", metavar="NAME=VALUE", help="An upper limit.")]
Least = Annotated[list[str] | None, typer.Option("--min", metavar="NAME=VALUE", help="A lower limit.")]
Settings = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Dotted keys and YAML values.")]


@app.command(epilog="Example: evoray run auto data.path=tickets.csv budget.minutes=20 --out runs/tickets")
def run(
    spec: Spec,
    settings: Settings = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="The new folder, by default runs/SPEC-TIME.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only print the plan and its cost.")] = False,
) -> None:
    """Start a run."""
    from evoray import api
    from evoray.storage.folder import check_free

    out = out or Path("runs", f"{Path(spec).stem}-{time.strftime('%Y%m%d-%H%M%S')}")
    with _explained(out):
        if dry_run:
            check_free(local_path(out))
            api.dry_run(spec, parse_overrides(settings or []))
        else:
            evoray.show(evoray.run(spec, parse_overrides(settings or []), out=out))
            _say_saved(out)


@app.command(epilog="Example: evoray sweep weights.yaml --grid 'population=[10, 40]' --seeds 3 --out runs/sizes")
def sweep(
    spec: Spec,
    out: NewFolder,
    settings: Settings = None,
    grid: Annotated[list[str] | None, typer.Option(metavar="KEY=[A,B]", help="A key's values. Repeat it.")] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="Runs of each setting.")] = 1,
    parallel: Annotated[int, typer.Option(metavar="N", min=1, help="Trials that share the hardware at once.")] = 1,
) -> None:
    """Run seeds and settings as Ray Tune trials, and print their mean and spread."""
    from evoray.commands import sweeps

    with _explained(out):
        sweeps.begin(spec, parse_overrides(settings or []), parse_overrides(grid or []), seeds, parallel, out)


@app.command(epilog="Example: evoray resume runs/tickets generations=20")
def resume(
    directory: Directory,
    settings: Settings = None,
    parallel: Annotated[int | None, typer.Option(metavar="N", min=1, help="For a sweep, the trials at once.")] = None,
) -> None:
    """Continue a run or a sweep. Generations, budget, actors and endpoints may change."""
    from evoray.storage.sweep import is_sweep

    with _explained(directory):
        if is_sweep(directory):
            from evoray.commands import sweeps

            sweeps.resume(directory, parse_overrides(settings or []), parallel)
        else:
            evoray.show(evoray.resume(directory, parse_overrides(settings or [])))
            _say_saved(directory)


@app.command("show", epilog="Example: evoray show runs/tickets --max tokens=50")
def show_run(directory: Directory, most: Most = None, least: Least = None) -> None:
    """Print a run's front, the best of it within limits, or a sweep's table."""
    from evoray.engine.specs import view_of
    from evoray.report.choice import show_within
    from evoray.report.sweeps import show_sweep
    from evoray.storage.sweep import is_sweep, read_sweep

    with _explained():
        if least or most:
            show_within(view_of(evoray.load(directory)), parse_overrides(least or []), parse_overrides(most or []))
        elif is_sweep(directory):
            show_sweep(read_sweep(directory), directory)
        else:
            evoray.show(evoray.load(directory))


@app.command(epilog="Example: evoray report runs/tickets")
def report(directory: Directory) -> None:
    """Rewrite report.html, also for a run that is still in progress."""
    from evoray.engine.specs import view_of
    from evoray.report.page import write_report

    with _explained():
        print(f"Open {write_report(directory, view_of)} in a browser.")


@app.command(epilog="Example: evoray evaluate runs/tickets data.path=june.csv --min accuracy=0.9")
def evaluate(directory: Directory, settings: Settings = None, most: Most = None, least: Least = None) -> None:
    """Score a run's front or an exported prompt on new rows, or on another model. Exit 3 if it breaks a limit."""
    from evoray.commands import evaluation
    from evoray.report.choice import limits_of, shortfalls
    from evoray.report.progress import Progress

    with _explained():
        limits = limits_of(parse_overrides(least or []), parse_overrides(most or []))
        with Progress() as progress:
            result = evaluation.evaluate(local_path(directory), parse_overrides(settings or []), progress, limits)
        evoray.show(result)
        if broken := shortfalls(result, limits):
            print(printable(f"{result.best.id} falls short: {', '.join(broken)}."), file=sys.stderr)
            raise typer.Exit(3)


@app.command(epilog="Example: evoray export runs/reviews --to models/reviews")
def export(
    directory: Directory,
    to: Annotated[Path, typer.Option(metavar="PATH", help="The new folder.")],
    member: Annotated[str | None, typer.Option(metavar="ID", help="Or `start`. By default the recommended.")] = None,
    merged: Annotated[bool, typer.Option("--merged", help="Merge an adapter into its base model.")] = False,
) -> None:
    """Write a prompt or a model for use without evoray, and the front as CSV and JSON."""
    from evoray.storage.export import VERDICT

    with _explained():
        folder = evoray.export(directory, to=to, member=member, merged=merged)
        print(printable((folder / VERDICT).read_text(encoding="utf-8")), end="")
        print(f"Saved in the folder {folder}: {', '.join(sorted(each.name for each in folder.iterdir()))}.")


@app.command(epilog="Example: evoray train data.path=reviews.csv model.name=FacebookAI/roberta-base --out reviews")
def train(out: NewFolder, settings: Settings = None) -> None:
    """Fine-tune a classifier with Adam."""
    from evoray.report.verdict import beside_commonest

    with _explained():
        record = evoray.train(parse_overrides(settings or []), out=out)
    accuracies = (f"{record[split]['accuracy']:.3f} on {split}" for split in ("validation", "test"))
    print(f"Kept step {record['step']}, with an accuracy of {' and '.join(accuracies)}.")
    accuracy = record["test"]["accuracy"]
    print(*beside_commonest(accuracy, accuracy, *record["commonest"]), f"Saved in {out}.", sep="\n")


@app.command(epilog="Example: evoray pretrain news.txt training.epochs=1 --seeds 5 --out models/news")
def pretrain(
    words: Annotated[list[str], typer.Argument(metavar="CORPUS... [KEY=VALUE]...", help="Text files or hub sets.")],
    out: NewFolder,
    seeds: Annotated[int, typer.Option(metavar="N", help="How many encoders.")] = 1,
) -> None:
    """Pretrain the EGA paper's encoder, one folder per seed. Rerun the command to continue after a stop."""
    corpora = [word for word in words if "=" not in word or Path(word).exists()]
    with _explained():
        evoray.pretrain(corpora, parse_overrides(word for word in words if word not in corpora), seeds=seeds, out=out)
    print(f"Saved in {out}.")


@app.command(epilog="Example: evoray doctor prompt data.path=tickets.csv model.name=gpt-4o-mini")
def doctor(spec: Spec = "demo", settings: Settings = None) -> None:
    """Check this machine, its endpoints and its cluster for a run, by default the demo."""
    from evoray.commands.default_operator import read_for_the_gpu
    from evoray.commands.doctor import findings
    from evoray.engine.lifecycle import resolve
    from evoray.report.progress import Progress

    with _explained():
        faults = 0
        for each in findings(resolve(read_for_the_gpu(spec, parse_overrides(settings or [])), Progress(quiet=True))[0]):
            print(printable(f"{'FAULT' if each.is_fault else 'ok':<6}{each.subject}: {each.text}"), flush=True)
            faults += each.is_fault
        if faults:
            raise RunError(f"{counted(faults, 'fault')} would stop this run or corrupt its results.")


@app.command("recipes", epilog="Example: evoray recipes instoptima > spec.yaml")
def list_recipes(name: Annotated[str | None, typer.Argument(metavar="[NAME]")] = None) -> None:
    """List the built-in specs, or print one to edit."""
    with _explained():
        if name:
            print(recipes.text(name), end="")
        else:
            for each in recipes.names():
                print(f"{each:<12}{recipes.text(each).splitlines()[0].removeprefix('# ')}")


def _say_saved(run: Path) -> None:
    print(f"Saved in {run}. Open {run / 'report.html'} in a browser.")


@contextmanager
def _explained(run: Path | None = None) -> Iterator[None]:
    """Turn expected errors into a short message and an exit status."""

    def leave(message: str, status: int) -> NoReturn:
        if status != 2 and run and any((run / name).exists() for name in ("spec.yaml", "sweep.json")):
            message += f"\nFinished work is kept. Continue with: evoray resume {shlex.quote(str(run))}"
        print(printable(message), file=sys.stderr)
        raise typer.Exit(status)

    try:
        yield
    except InputError as error:
        leave(f"Error: {error}", 2)
    except RunError as error:
        leave(f"Failed: {error}", 1)
    except KeyboardInterrupt:
        leave("Interrupted.", 130)


def main() -> None:
    # A scheduler's SIGTERM stops a run as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # As in the actors, since `train` and a classifier's training run here.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # A thread that outlives an interrupted run must not start a Ray with Ray's own network defaults.
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    own_this_process()
    app(prog_name="evoray")
