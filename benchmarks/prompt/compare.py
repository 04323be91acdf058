"""The `prompt` recipe beside GEPA and CAPO, on Flan-T5-small. Started again, it continues.

    python benchmarks/prompt/compare.py DATA OUT --peers peers/bin/python

DATA has a folder for each data set, with the columns text and label. Several processes may share OUT.
"""

import argparse
import asyncio
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import ours
import peers
from bench import LIMIT, Case, Figures
from numpy.random import Generator

from evoray.backends.batching import batched
from evoray.backends.chat import Ask, Reply
from evoray.backends.gateway import Gateway
from evoray.data.splits import read_dataset
from evoray.engine.event_loop import EventLoop
from evoray.engine.specs import read_spec
from evoray.evaluators.prompt.hosting import TaskModels
from evoray.evaluators.prompt.likelihoods import likeliest
from evoray.evaluators.prompt.task_model import InActors, requests_for
from evoray.models.embedded import EmbeddedModel
from evoray.operators.text import requests
from evoray.operators.text.requests import Parent
from evoray.operators.text.rewriting import ROOM
from evoray.operators.text.writer import Writer
from evoray.prompts.genome import chat_prompt_of, words_of
from evoray.search.budget import Budget
from evoray.search.loop import ATTEMPTS
from evoray.search.operators import Rejected, pick
from evoray.spec.common import Data
from evoray.storage.journal import Journal

MODEL, OPERATOR = "google/flan-t5-small", "HuggingFaceTB/SmolLM2-360M-Instruct"
OURS = {"prompt": {}, "uncalibrated": {"calibrate": False}}
MISTAKE = "Text: {}\nThe model said: {}\nRight: {}"


def case_of(path: Path, seed: int, model: EmbeddedModel, precision: str) -> Case:
    """Every method's prompts are answered as evoray's own are, and so through the cache that runs share."""
    data, journal = read_dataset(Data(path=str(path), limit=LIMIT), seed), Journal(Path(":memory:"))
    keys = {
        "data.path": "given",
        "data.inputs": data.inputs,
        "model.name": MODEL,
        "scoring": "labels",
        "precision": precision,
    }
    # With `match`, replies have the log-probabilities of all labels, which offsets need.
    specs = [read_spec("prompt", keys | {"match": match}) for match in (None, "label")]
    gateway = Gateway(journal, print, Budget({}, journal))
    with patch.object(TaskModels, "load", lambda *_: model):
        backends = [InActors(each, "model", gateway, ours.OneActor(TaskModels(each, data)), False) for each in specs]

    def answer(genome: dict, rows: list) -> list[Reply]:
        asked = requests_for(specs[0], data, chat_prompt_of(genome), rows, words_of(genome, data))
        with EventLoop() as loop:
            replies = loop.run(backends["label_bias" in genome].complete(asked))
        return [likeliest(each, genome.get("label_bias")) for each in replies]

    return Case(path.name, seed, data, answer)


async def write(ask: Ask, case: Case, job: dict, rng: Generator) -> tuple[str, int]:
    """A peer's job, done with the short requests, the checks and the further attempts that evoray's own get."""
    writer, texts = Writer(ask, case.data, 1.0, False, 0), job["texts"]
    truths = {row["text"]: row["label"] for row in case.data.splits["train"]}
    wrong = [(text, said, truths[text]) for text, said in job.get("answers", ()) if said != truths[text]]
    for attempt in range(1, ATTEMPTS + 1):
        if wrong:
            turns = requests.reflect(texts[0], [MISTAKE.format(*each) for each in wrong], True)
        elif len(texts) == 2:
            turns = requests.cross_definitions(*map(Parent, texts))
        else:
            turns = requests.mutate_definition(Parent(texts[0]), pick(requests.DIRECTIONS, rng))
        with suppress(Rejected):
            rows = [{"text": text, "label": truth} for text, _, truth in wrong]
            return await writer.definition(turns, texts, rng, rows, ROOM * bool(wrong)), attempt
    return texts[0], ATTEMPTS


async def run_peers(method: str, cases: list[Case], calls: int) -> None:
    """All runs go side by side, so that their requests to the operator share batches."""

    async def complete(asked: list) -> list:
        return operator.complete(asked)

    async def ask(request: object) -> object:
        await asyncio.sleep(0.2 - asyncio.get_running_loop().time() % 0.2)
        return await together(request)

    async def one(case: Case) -> None:
        found = await peers.search(method, case, calls, arguments.peers, partial(write, ask), short=True)
        front = peers.front_of(found, case)
        figures.add(method, calls, case, case.measured(front[0], front))

    together = batched(complete, 64)
    await asyncio.gather(*map(one, cases))


def run_ours(method: str, case: Case, calls: int) -> None:
    with patch("evoray.engine.run.services", partial(ours.with_models, {MODEL: model, OPERATOR: operator})):
        result = ours.search(case, calls, OURS[method] | {"precision": arguments.precision}, arguments.out)
    print(f"{method}, {case.name}, seed {case.seed}: {result.best.text!r} {result.best.label_words or ''}", flush=True)
    for name, each in reversed(ours.measured(case, result).items()):
        figures.add(method if name == "recommended" else f"{method}, {name}", calls, case, each)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--sets", nargs="+", default=["isear", "trec", "agnews"])
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(10)))
    parser.add_argument("--calls", type=int, default=1000)
    parser.add_argument("--methods", nargs="*", default=[*OURS, *peers.PEERS])
    parser.add_argument("--peers", type=Path, help="the python of an environment with requirements.txt")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    arguments = parser.parse_args()
    figures = Figures(arguments.out)
    model, operator = (EmbeddedModel(name, arguments.precision, few_rows=True) for name in (MODEL, OPERATOR))
    cases = [
        case_of(arguments.data / name, seed, model, arguments.precision)
        for seed, name in product(arguments.seeds, arguments.sets)
    ]
    for method in arguments.methods:
        missing = figures.missing(method, arguments.calls, cases)
        if method in peers.PEERS:
            asyncio.run(run_peers(method, missing, arguments.calls))
        elif method in OURS:
            for case in missing:
                run_ours(method, case, arguments.calls)
    parts = [(f"prompt, {name}", 1000) for name in ("start", "calibrated", "best on validation")]
    figures.print(("prompt", 1000), parts)
    for name, calls in product(("uncalibrated", "uncalibrated, best on validation"), (1000, 4000)):
        figures.print((name, calls), [(peer, calls) for peer in peers.PEERS])
