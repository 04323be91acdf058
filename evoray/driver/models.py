"""The commands that write ordinary models: export, train and pretrain."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from evoray.data.corpus import read_lines
from evoray.data.dataset import Dataset
from evoray.driver.events import EventLoop
from evoray.driver.evidence import commonest_label
from evoray.driver.needs import of_parameters
from evoray.driver.site import placed
from evoray.errors import InputError, RunError
from evoray.llm import hub
from evoray.report.progress import Progress
from evoray.runs import weights as disk
from evoray.runs.files import check_empty, write_files, write_folder
from evoray.runs.result import Member
from evoray.runtime.actors import Pool, pool
from evoray.runtime.placement import Demand
from evoray.search.interfaces import Crashed, digest
from evoray.spec.weights import PretrainSpec, TrainSpec
from evoray.weights import models
from evoray.weights import train as adam_baseline
from evoray.weights.genome import Genes
from evoray.weights.pretrain import Pretrainer, tokenize

PRETRAINING = "pretraining.yaml"
PAPER_PARAMETERS = 9_500_000


def files_of(run: Path, member: Member) -> models.Files:
    base = str(run / disk.path_of(disk.BASE))
    with hub.explained(base, "The run's model"):
        model = models.load(base)
    for layer in disk.read_layers(run / str(member.path)):
        Genes(model, layer).write([layer])
    return models.pack(model, models.read_tokenizer(base, "The run's model"))


def train(spec: TrainSpec, sets: Mapping[str, Dataset], out: Path, progress: Progress) -> dict[str, Any]:
    files, record = adam_baseline.train(spec, sets, progress.say)
    record["commonest"] = list(commonest_label(sets) or ())
    write_folder(out, {**files, "training.json": json.dumps(record, indent=1).encode()})
    return record


def pretrain(corpora: Sequence[str], spec: PretrainSpec, seeds: int, out: Path, progress: Progress) -> list[Path]:
    """A seed's folder appears whole, so the same command continues with the seeds that are missing."""
    lines = [line for source in corpora for line in read_lines(source)]
    settings = {"text": digest(lines), "lines": len(lines), "training": spec.training.model_dump()}
    if not (out / PRETRAINING).is_file():
        check_empty(out)
    elif any(out.glob("seed-*")) and yaml.safe_load((out / PRETRAINING).read_bytes()) != settings:
        raise InputError(f"{out} holds a pretraining on other text or with other settings. Choose another --out.")
    folders = {seed: out / f"seed-{seed}" for seed in range(spec.seed, spec.seed + seeds)}
    if missing := {seed: folder for seed, folder in folders.items() if not folder.exists()}:
        tokenizer = models.read_tokenizer(None, "The vocabulary")
        trainer = Pretrainer(spec, tokenize(lines, tokenizer), tokenizer)
        if not len(trainer.corpus):
            raise InputError("The text has no tokens.")
        progress.say(f"Text: {len(trainer.corpus):,} sequences with {len(trainer.corpus.tokens):,} tokens.")
        progress.say(f"Pretraining {len(missing)} of {seeds} encoders, {trainer.steps:,} steps each.")
        demand = Demand(len(missing), spec.actors, of_parameters(PAPER_PARAMETERS, "fp32", trained=True).total, 0)
        # A seed is one call, and may take many hours.
        untimed = spec.ray.model_copy(update={"timeout": None})
        with placed(demand, spec.ray, progress.say) as placement, EventLoop() as loop:
            write_files(out, {PRETRAINING: yaml.safe_dump(settings).encode()})
            with pool(
                partial(Pretrainer, **vars(trainer)), placement.actors, placement.individual, untimed, progress.say
            ) as actors:
                loop.run(_pretrain(actors, missing, progress))
    return list(folders.values())


async def _pretrain(actors: Pool, folders: Mapping[int, Path], progress: Progress) -> None:
    async def one(seed: int) -> None:
        try:
            files, loss = await actors.call("pretrain", seed)
        except Crashed as crashed:
            raise RunError(f"Seed {seed} {crashed}.") from crashed
        if loss != loss:
            raise RunError(f"Seed {seed} overflowed. Lower training.learning_rate.")
        write_folder(folders[seed], files)
        progress.advance()
        progress.say(f"seed {seed} | loss {loss:.2f} | saved in {folders[seed]}")

    progress.expect("encoders", len(folders))
    async with asyncio.TaskGroup() as tasks:
        for seed in folders:
            tasks.create_task(one(seed))
