"""`evoray pretrain`: the encoders for EGA's initial population, one for each seed."""

import asyncio
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import yaml

from evoray.data.corpus import read_lines
from evoray.engine.allocation import placed
from evoray.engine.event_loop import EventLoop
from evoray.engine.memory_estimate import parameter_memory
from evoray.errors import InputError, RunError
from evoray.report.progress import Progress
from evoray.runtime.actors import Pool, pool
from evoray.runtime.placement import Demand
from evoray.search.candidates import Crashed, digest
from evoray.spec.weights import PretrainSpec
from evoray.storage.files import check_empty, write_files, write_folder
from evoray.weights import models
from evoray.weights.pretrain import Pretrainer, tokenize

PRETRAINING = "pretraining.yaml"
PAPER_PARAMETERS = 9_500_000


def pretrain(corpora: Sequence[str], spec: PretrainSpec, seeds: int, out: Path, progress: Progress) -> list[Path]:
    """Each seed's folder is written atomically, so rerunning the command trains only the missing seeds."""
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
        demand = Demand(len(missing), spec.actors, parameter_memory(PAPER_PARAMETERS, "fp32", trained=True).total, 0)
        # A seed is one call, and may take many hours.
        untimed = spec.ray.model_copy(update={"timeout": None})
        with placed(demand, spec.ray, progress.say) as placement, EventLoop() as loop:
            write_files(out, {PRETRAINING: yaml.safe_dump(settings).encode()})
            with pool(lambda: trainer, placement.actors, placement.individual, untimed, progress.say) as actors:
                loop.run(_pretrain(actors, missing, progress))
    return list(folders.values())


async def _pretrain(actors: Pool, folders: Mapping[int, Path], progress: Progress) -> None:
    async def one(seed: int) -> None:
        try:
            files, loss = await actors.call(Pretrainer.pretrain, seed)
        except Crashed as crashed:
            raise RunError(f"Seed {seed} {crashed}.") from crashed
        if math.isnan(loss):
            raise RunError(f"Seed {seed} overflowed. Lower training.learning_rate.")
        write_folder(folders[seed], files)
        progress.advance()
        progress.say(f"seed {seed} | loss {loss:.2f} | saved in {folders[seed]}")

    progress.expect("encoders", len(folders))
    async with asyncio.TaskGroup() as tasks:
        for seed in folders:
            tasks.create_task(one(seed))
