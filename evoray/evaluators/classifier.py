"""A classifier on the actors, and its export. Importing this imports torch and Ray."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from evoray.engine import Context, Host, MemoryNeed, batch_memory, parameter_memory
from evoray.evaluators.weight_store import FOUNDERS, WeightStore, layers_of
from evoray.models import hub
from evoray.runtime.actors import Pool
from evoray.runtime.code import carry_code
from evoray.runtime.store import Stored
from evoray.search.candidates import Genome, Score
from evoray.spec.weights import WeightSearchSpec
from evoray.storage import weights as disk
from evoray.storage.files import write_files
from evoray.storage.result import Member
from evoray.weights import founders, models
from evoray.weights.breeder import Breeder
from evoray.weights.genome import Genes, tensors_in
from evoray.weights.judging import judge_for
from evoray.weights.merging import Merged
from evoray.weights.problem import CheckpointSet, Plan, checkpoints_of, labels_of
from evoray.weights.rows import encode, shortened


class ClassifierStore(WeightStore):
    def __init__(self, context: Context[Any], actors: Pool) -> None:
        super().__init__(context, actors)
        self._frozen_splits, self._freezing = set[str](), asyncio.Lock()

    async def produce(self, genome: Genome, parents: Sequence[Stored], scored: bool) -> tuple[Score, Stored]:
        return await self.actors.produce(self.layers, Breeder.make, Plan.of(genome), parents, scored)

    async def judge(self, genome: Genome, weights: Stored | Merged, split: str) -> Score:
        return await self.actors.call(Breeder.score, weights, split)

    async def prepare(self, *splits: str) -> None:
        """Once for each split, each actor runs the frozen layers on its share of the rows, and all get all shares."""
        async with self._freezing:
            if missing := [split for split in splits if split not in self._frozen_splits]:
                count = len(self.actors.actors)
                shares = (self.actors.produce(1, Breeder.below, missing, share, count) for share in range(count))
                self.actors.tell_all(Breeder.keep, [stored for _, stored in await asyncio.gather(*shares)])
                self._frozen_splits.update(missing)


def host(context: Context[Any], breed: Callable[..., None], fits_heads: bool, kind: type[Breeder] = Breeder) -> Host:
    spec, say, base = context.spec, context.progress.say, context.path.absolute() / disk.path_of(disk.BASE)
    context.progress.preparing_models()
    judge_for(spec.metrics, labels_of(context.sets))
    read = CheckpointSet.of(context.journal.fact(FOUNDERS) or _read_founders(context))
    say(f"Evolving {read.weights:,} of {read.parameters:,} weights: {', '.join(spec.evolve)}.")
    tokenizer, judge = models.read_tokenizer(str(base), "The run's model"), judge_for(spec.metrics, read.labels)
    rows = encode(context.sets, tokenizer, read.labels)
    for note in shortened(rows, tokenizer):
        say(f"Note: {note}.")
    carry_code(judge.functions.values())
    build = partial(kind, spec, str(base), read.evolving, rows, judge, partial(breed, spec), fits_heads)
    return Host(build, memory(spec, str(base)))


def memory(spec: WeightSearchSpec, base: str | None = None) -> MemoryNeed:
    """A second copy is there while rows are scored, or while a random founder is drawn. A head's gradient is tiny."""
    name = base or next((each.name for each in checkpoints_of(spec)), None)
    parameters = hub.size(config := models.read_config(name, "founders" if spec.founders else "model.name"))
    is_trained = bool(spec.adam_steps) and spec.evolve != ["head"]
    copies = parameter_memory(parameters, "fp32", is_trained) + MemoryNeed(1.2 * 4 * parameters)
    return copies + batch_memory(config, spec.precision, is_trained)


def model_files(run: Path, member: Member) -> Mapping[str, bytes]:
    """A member as an ordinary transformers model: the run's base with the member's evolved tensors."""
    base = str(run / disk.path_of(disk.BASE))
    with hub.explained(base, "The run's model"):
        model = models.load(base)
    for layer in layers_of(run, member):
        Genes(model, tensors_in(layer)).write([layer])
    return models.pack(model, models.read_tokenizer(base, "The run's model"))


def _read_founders(context: Context[Any]) -> dict[str, Any]:
    """Read the checkpoints into the run folder, so that the run resumes without them."""

    def keep(key: str, genes: Genes) -> None:
        disk.write_layers(context.path / disk.path_of(key), genes.read(), len(genes.layers))

    base, read = founders.gather(context.spec, labels_of(context.sets), keep)
    write_files(context.path / disk.path_of(disk.BASE), models.pack(base.model, base.tokenizer))
    context.journal.set_fact(FOUNDERS, asdict(read))
    return asdict(read)
