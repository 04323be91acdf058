"""A search for weights on the actors, and the models that those host. Importing this imports torch and Ray."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from evoray.engine import Context, Evolution, Forecast, Host, MemoryNeed, Services, parameter_memory
from evoray.methods.weights.archive import WeightArchive
from evoray.methods.weights.weight_store import WeightStore
from evoray.models import hub
from evoray.runtime.code import carry_code
from evoray.search.interfaces import Candidate, Generation, Method, Score, Stalled
from evoray.spec.weights import WeightSearchSpec
from evoray.storage import weights as disk
from evoray.storage.files import write_files
from evoray.storage.result import Member
from evoray.weights import founders, models
from evoray.weights.breeder import Breeder
from evoray.weights.genome import Genes
from evoray.weights.judging import judge_for
from evoray.weights.problem import CheckpointSet, checkpoints_of, labels_of
from evoray.weights.rows import encode, shortened

FOUNDERS = "stock"
"""The name of the journal's fact that holds the `CheckpointSet`."""


class WeightEvolution(Evolution):
    problem: WeightStore

    def __init__(
        self, kind: Callable[..., Method], context: Context[Any], archive: WeightArchive, services: Services
    ) -> None:
        """`kind` builds the method from the spec and the founders."""
        self.kind, self.context, self.archive, self.actors = kind, context, archive, services.actors
        self.founders = CheckpointSet.of(context.journal.fact(FOUNDERS))
        saved = archive.needed_weights() | {each.key for each in self.founders.checkpoints if not archive.population}
        self.problem = WeightStore(context.path, context.journal, self.actors, self.founders.layers, saved)
        self._frozen_splits, self._freezing = set[str](), asyncio.Lock()

    def method(self) -> Method:
        return self.kind(self.context.spec, self.founders)

    async def score_on(self, member: Candidate, split: str) -> Score:
        """A member that has no score on test is reported without one."""
        await self._compute_frozen("test" if split == "test" else "validation")
        score = await self.problem.examine(member.genome, split)
        if score.error and split == "test":
            self.context.progress.say(f"Note: {member.id} has no test score, since it {score.error}.")
            return Score()
        return score

    async def before_generation(self, number: int, forecast: Forecast) -> None:
        await self._compute_frozen("train", "validation")

    async def before_commit(self, generation: Generation) -> None:
        new = self.archive.unvalidated(generation)
        async with asyncio.TaskGroup() as tasks:
            validating = [tasks.create_task(self.problem.examine(each.genome, "validation")) for each in new]
        for each in new:
            await self.problem.save(each.genome)
        if not generation.number and all(errors := [task.result().error for task in validating]):
            raise Stalled(f"No founder can be scored on the validation split. The first {errors[0]}.")

    def after_publish(self) -> None:
        self.problem.keep_only(self.archive.needed_weights())

    async def _compute_frozen(self, *splits: str) -> None:
        """Once for each split, each actor runs the frozen layers on its share of the rows, and all get all shares."""
        async with self._freezing:
            if missing := [split for split in splits if split not in self._frozen_splits]:
                count = len(self.actors.actors)
                shares = (self.actors.produce(1, Breeder.below, missing, share, count) for share in range(count))
                self.actors.tell_all(Breeder.keep, [stored for _, stored in await asyncio.gather(*shares)])
                self._frozen_splits.update(missing)


def host(context: Context[Any], breed: Callable[..., None], fits_heads: bool) -> Host:
    spec, say, base = context.spec, context.progress.say, context.path.absolute() / disk.path_of(disk.BASE)
    context.progress.preparing_models()
    judge_for(spec.objectives, labels_of(context.sets))
    read = CheckpointSet.of(context.journal.fact(FOUNDERS) or _read_founders(context))
    say(f"Evolving {read.weights:,} of {read.parameters:,} weights: {', '.join(spec.evolve)}.")
    tokenizer, judge = models.read_tokenizer(str(base), "The run's model"), judge_for(spec.objectives, read.labels)
    rows = encode(context.sets, tokenizer, read.labels)
    for note in shortened(rows, tokenizer):
        say(f"Note: {note}.")
    carry_code(judge.functions.values())
    build = partial(Breeder, spec, str(base), read.evolving, rows, judge, partial(breed, spec), fits_heads)
    return Host(build, memory(spec, read.parameters))


def memory(spec: WeightSearchSpec, parameters: int = 0) -> MemoryNeed:
    """A second copy is there while rows are scored, or while a random founder is drawn."""
    if not parameters:
        first = next((each.name for each in checkpoints_of(spec)), None)
        parameters = hub.size(models.read_config(first, "founders" if spec.founders else "model.name"))
    return parameter_memory(parameters, "fp32", bool(spec.adam_steps)) + MemoryNeed(1.2 * 4 * parameters)


def model_files(run: Path, member: Member) -> Mapping[str, bytes]:
    """A member as an ordinary transformers model: the run's base with the member's evolved tensors."""
    base = str(run / disk.path_of(disk.BASE))
    with hub.explained(base, "The run's model"):
        model = models.load(base)
    for layer in disk.read_layers(run / str(member.path)):
        Genes(model, layer).write([layer])
    return models.pack(model, models.read_tokenizer(base, "The run's model"))


def _read_founders(context: Context[Any]) -> dict[str, Any]:
    """Read the checkpoints into the run folder, so that the run resumes without them."""

    def keep(key: str, genes: Genes) -> None:
        disk.write_layers(context.path / disk.path_of(key), genes.read(), len(genes.layers))

    base, read = founders.gather(context.spec, labels_of(context.sets), keep)
    write_files(context.path / disk.path_of(disk.BASE), models.pack(base.model, base.tokenizer))
    context.journal.set_fact(FOUNDERS, asdict(read))
    return asdict(read)
