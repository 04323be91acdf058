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

from evoray import recipes
from evoray.errors import InputError, RunError
from evoray.report.text import printable

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A run folder.")]
NewFolder = Annotated[Path, typer.Option(metavar="DIR", help="The new folder.")]
Settings = Annotated[list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", help="Dotted keys and YAML values.")]


@app.callback()
def evoray() -> None:
    """Evolve prompts and Transformer weights against several objectives, and get the Pareto front."""


@app.command(epilog="Example: evoray run prompt data.path=tickets.csv budget.minutes=20 --out runs/tickets")
def run(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A recipe or a YAML file.")],
    settings: Settings = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The new run folder. By default runs/SPEC-TIME.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what was understood, and what it may cost.")
    ] = False,
) -> None:
    """Start a run."""
    from evoray import api
    from evoray.report.summary import show
    from evoray.runs.folder import check_free
    from evoray.spec.common import local_path
    from evoray.specfile import parse_overrides

    out = out or Path("runs", f"{Path(spec).stem}-{time.strftime('%Y%m%d-%H%M%S')}")
    with _explained(out):
        if dry_run:
            check_free(local_path(out))
            api.dry_run(spec, parse_overrides(settings or []))
        else:
            show(api.run(spec, parse_overrides(settings or []), out=out))
            _say_saved(out)


@app.command(epilog="Example: evoray sweep weights.yaml --grid 'population=[10, 40]' --seeds 3 --out runs/sizes")
def sweep(
    spec: Annotated[str, typer.Argument(metavar="SPEC", help="A recipe or a YAML file.")],
    out: NewFolder,
    settings: Settings = None,
    grid: Annotated[list[str] | None, typer.Option(metavar="KEY=[A,B]", help="A key's values. Repeat it.")] = None,
    seeds: Annotated[int, typer.Option(metavar="N", min=1, help="Runs of each setting.")] = 1,
    parallel: Annotated[int, typer.Option(metavar="N", min=1, help="Trials that share the hardware at once.")] = 1,
) -> None:
    """Run seeds and settings as Ray Tune trials, and print their mean and spread."""
    from evoray.driver import sweeps
    from evoray.specfile import parse_overrides

    with _explained(out):
        sweeps.begin(spec, parse_overrides(settings or []), parse_overrides(grid or []), seeds, parallel, out)


@app.command(epilog="Example: evoray resume runs/tickets generations=20")
def resume(
    directory: Directory,
    settings: Settings = None,
    parallel: Annotated[int | None, typer.Option(metavar="N", min=1, help="For a sweep, the trials at once.")] = None,
) -> None:
    """Continue a run or a sweep. Generations, budget, actors and endpoints may change."""
    from evoray import api
    from evoray.report.summary import show
    from evoray.runs.sweep import is_sweep
    from evoray.specfile import parse_overrides

    with _explained(directory):
        if is_sweep(directory):
            from evoray.driver import sweeps

            sweeps.go_on(directory, parse_overrides(settings or []), parallel)
        else:
            show(api.resume(directory, parse_overrides(settings or [])))
            _say_saved(directory)


@app.command("show", epilog="Example: evoray show runs/tickets --max tokens=50")
def show_run(
    directory: Directory,
    most: Annotated[list[str] | None, typer.Option("--max", metavar="NAME=VALUE", help="An upper limit.")] = None,
    least: Annotated[list[str] | None, typer.Option("--min", metavar="NAME=VALUE", help="A lower limit.")] = None,
) -> None:
    """Print a run's front, the best of it within limits, or a sweep's table."""
    from evoray.report.choice import show_within
    from evoray.report.summary import show
    from evoray.report.sweeps import show_sweep
    from evoray.runs.folder import read_result
    from evoray.runs.sweep import is_sweep, read_sweep
    from evoray.specfile import parse_overrides

    with _explained():
        if least or most:
            show_within(read_result(directory), parse_overrides(least or []), parse_overrides(most or []))
        elif is_sweep(directory):
            show_sweep(read_sweep(directory), directory)
        else:
            show(read_result(directory))


@app.command(epilog="Example: evoray report runs/tickets")
def report(directory: Directory) -> None:
    """Write report.html anew, also for a run that is still going."""
    from evoray.report.page import write_report

    with _explained():
        print(f"Open {write_report(directory)} in a browser.")


@app.command(epilog="Example: evoray evaluate runs/tickets data.path=june.csv")
def evaluate(directory: Directory, settings: Settings = None) -> None:
    """Score a run's front on new rows."""
    from evoray import api
    from evoray.report.summary import show
    from evoray.specfile import parse_overrides

    with _explained():
        show(api.evaluate(directory, parse_overrides(settings or [])))


@app.command(epilog="Example: evoray export runs/reviews --to models/reviews")
def export(
    directory: Directory,
    to: Annotated[Path, typer.Option(metavar="PATH", help="The new folder.")],
    member: Annotated[str | None, typer.Option(metavar="ID", help="Or `start`. By default the recommended.")] = None,
) -> None:
    """Write a prompt or a model for use without evoray, and the front as CSV and JSON."""
    from evoray import api
    from evoray.runs.export import VERDICT

    with _explained():
        folder = api.export(directory, to=to, member=member)
        print(printable((folder / VERDICT).read_text(encoding="utf-8")), end="")
        print(f"Saved in the folder {folder}: {', '.join(sorted(each.name for each in folder.iterdir()))}.")


@app.command(
    epilog="Example: evoray train data.path=reviews.csv model.name=FacebookAI/roberta-base --out models/reviews"
)
def train(out: NewFolder, settings: Settings = None) -> None:
    """Fine-tune a classifier with Adam."""
    from evoray import api
    from evoray.report.verdict import beside_commonest
    from evoray.specfile import parse_overrides

    with _explained():
        record = api.train(parse_overrides(settings or []), out=out)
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
    """Pretrain the EGA paper's encoder, one folder a seed. The same command continues after a stop."""
    from evoray import api
    from evoray.specfile import parse_overrides

    corpora = [word for word in words if "=" not in word or Path(word).exists()]
    with _explained():
        api.pretrain(corpora, parse_overrides(word for word in words if word not in corpora), seeds=seeds, out=out)
    print(f"Saved in {out}.")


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
    """Turn the errors that are no bugs into a few lines and an exit status."""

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
    app(prog_name="evoray")
