"""`prompt` and `auto` beside GEPA and CAPO, on Flan-T5-small. Started again, it continues.

    python benchmarks/prompt/compare.py DATA OUT --peers peers/bin/python --operator http://127.0.0.1:8080/v1

DATA has a folder for each data set, with a column label. The operator's server has its model under the name `operator`.
"""

import argparse
import asyncio
from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from itertools import product
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from unittest.mock import patch

import peers
from bench import Case, Figures
from matplotlib.figure import Figure
from numpy.random import Generator

import evoray
from evoray.backends.chat import Reply, Request
from evoray.backends.gateway import Gateway
from evoray.data.splits import read_dataset
from evoray.engine.event_loop import EventLoop
from evoray.engine.specs import read_spec
from evoray.evaluators.prompt.hosting import TaskModels
from evoray.evaluators.prompt.likelihoods import likeliest
from evoray.evaluators.prompt.task_model import InActors, requests_for
from evoray.methods.prompt.spec import PromptSpec
from evoray.prompts.genome import chat_prompt_of, words_of
from evoray.prompts.task import written_start
from evoray.search.budget import Budget
from evoray.spec.common import Data
from evoray.spec.language_model import Model
from evoray.storage.journal import Journal
from evoray.systems.exported import System

MODEL, LIMIT = "google/flan-t5-small", {"train": 1000, "validation": 300, "test": 400}
OURS = {"auto": ("auto", {}), "prompt": ("prompt", {}), "plain": ("prompt", {"calibrate": False})}
"""The recipe and the settings of each. `plain` has no label words either, so it changes only what the peers can."""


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


def gateway_on(path: Path) -> Gateway:
    return Gateway(journal := Journal(path), print, Budget({}, journal))


@cache
def backend_of(path: Path, match: str | None) -> tuple[PromptSpec, InActors]:
    """With `match`, replies have the log-probabilities of all labels, which offsets need."""
    data = read_dataset(Data(path=str(path)), 0)
    keys = {"data.path": path, "data.inputs": data.inputs, "model.name": MODEL, "scoring": "labels", "match": match}
    keys |= {"instructions": [written_start(data, "label", "labels")]}
    spec, gateway = read_spec("prompt", keys), gateway_on(Path(":memory:"))
    return spec, InActors(spec, "model", gateway, OneActor(TaskModels(spec, data)), False)


def case_of(path: Path, seed: int) -> Case:
    """Every method's prompts are answered as evoray's own are, and so through the cache that runs share."""
    data = read_dataset(Data(path=str(path), limit=LIMIT), seed)

    def answer(genome: dict, rows: list) -> list[Reply]:
        spec, backend = backend_of(path, "label" if genome.get("label_bias") else None)
        asked = requests_for(spec, data, chat_prompt_of(genome), rows, words_of(genome, data))
        with EventLoop() as loop:
            replies = loop.run(backend.complete(asked))
        return [likeliest(each, genome.get("label_bias")) for each in replies]

    return Case(path.name, seed, data, answer)


async def run_peers(method: str, cases: list[Case]) -> None:
    """The runs go side by side, so that the operator answers in batches. Its replies are kept for a restart."""
    gateway = gateway_on(arguments.out / f"{method}.db")
    ask = await gateway.endpoint("operator", Model(**operator))

    async def write(request: str, rng: Generator) -> str:
        return (await ask(Request((request,), 0, 1.0, int(rng.integers(2**31))))).text

    await asyncio.gather(*(peers.record(method, e, arguments.calls, arguments.peers, write, figures) for e in cases))
    await gateway.close()


def run_ours(method: str, case: Case, calls: int) -> dict[str, float]:
    """A system is tested through its export."""
    recipe, settings = OURS[method]
    no_label_words = patch("evoray.operators.text.catalog.MANY_LABELS", 0)
    with TemporaryDirectory() as folder, no_label_words if method == "plain" else nullcontext():
        result = case.search(recipe, calls, settings | {"operator": operator, "brief": "short"}, Path(folder))
        if recipe == "prompt":
            return case.measured_run(result)
        system, rows = System(evoray.export(Path(folder, "run"), to=Path(folder, "system"))), case.data.splits["test"]
        accuracy = fmean(answer == row["label"] for answer, row in zip(system.answers(rows), rows, strict=True))
        return {"accuracy": accuracy, "spent": result.usage.calls}


def plot(path: Path) -> None:
    panels = [(f"Accuracy on {name}", "accuracy", [name]) for name in arguments.sets]
    panels.append(("Hypervolume", "hypervolume", arguments.sets))
    figure = Figure((4 * len(panels), 3.4), layout="constrained")
    for axes, (title, name, sets) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        axes.axhline(figures.mean("start", 0, name, sets), color="grey", linestyle=":", label="start")
        for method in (*OURS, *peers.PEERS):
            means = [[figures.mean(method, calls, each, sets) for calls in arguments.calls] for each in ("spent", name)]
            axes.plot(*means, marker="o", label=method.upper() if method in peers.PEERS else method)
        axes.set(title=title, xlabel="Calls during the search", xlim=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", default=["laptop14", "mnli"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(200, 204))
    parser.add_argument("--calls", nargs="+", type=int, default=[500, 1000, 4000])
    parser.add_argument("--methods", nargs="*", choices=[*OURS, *peers.PEERS], default=[*OURS, *peers.PEERS])
    parser.add_argument("--peers", type=Path, help="the python of an environment with requirements.txt")
    parser.add_argument("--operator", default="http://127.0.0.1:8080/v1", help="the URL of its server")
    arguments = parser.parse_args()
    figures = Figures(arguments.out, arguments.sets)
    operator = {"name": "operator", "base_url": arguments.operator, "timeout": 1800}
    cases = [case_of(arguments.data / name, seed) for seed, name in product(arguments.seeds, arguments.sets)]
    for case in cases:
        if figures.lacks("start", 0, case):
            figures.add("start", 0, case, case.measured(case.start))
    for method in arguments.methods:
        if method in peers.PEERS:
            asyncio.run(run_peers(method, cases))
            continue
        for case, calls in product(cases, arguments.calls):
            if figures.lacks(method, calls, case):
                figures.add(method, calls, case, run_ours(method, case, calls))
    figures.print_means([("start", 0), *product((*OURS, *peers.PEERS), arguments.calls)])
    most = max(arguments.calls)
    for peer in peers.PEERS:
        for method, name in product(("prompt", "plain"), ("accuracy", "hypervolume")):
            figures.print_lead((method, most), (peer, most), name)
        figures.print_lead(("auto", most // 4), (peer, most), "accuracy")
    plot(arguments.out / "prompt.png")
