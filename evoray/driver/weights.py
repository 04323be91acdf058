"""A run that evolves weights."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from evoray.data.dataset import Dataset
from evoray.driver.events import EventLoop
from evoray.driver.evidence import commonest_label, confirmation_of, gain_of, intervals_of, mistakes_of
from evoray.driver.finals import Finals
from evoray.driver.needs import of_encoder
from evoray.driver.nursery import Nursery, score_key
from evoray.driver.run import Run
from evoray.driver.site import placed
from evoray.report.progress import Progress
from evoray.runs import weights as disk
from evoray.runs.files import read_files, write_files
from evoray.runs.folder import RunFolder
from evoray.runs.result import Member
from evoray.runtime.actors import Pool, pool
from evoray.runtime.code import carry_code
from evoray.runtime.placement import Demand
from evoray.runtime.store import Lost
from evoray.search.interfaces import Candidate, Generation, Score, Stalled
from evoray.search.loop import Search
from evoray.search.recommendation import recommend
from evoray.spec.common import Ray
from evoray.spec.weights import EgaSpec, WeightsSpec
from evoray.weights import founders, methods, models
from evoray.weights.breeder import Breeder
from evoray.weights.genome import Genes
from evoray.weights.hall import Hall
from evoray.weights.judging import OVERFLOW, judge_for
from evoray.weights.problem import QUALITY, Stock, checkpoints_of, key_of, labels_of, objectives_of
from evoray.weights.rows import encode, shortened

STARTS = 5


@contextmanager
def breeders(run: Run, spec: EgaSpec | WeightsSpec, stock: Stock, folder: Path, wanted: Ray) -> Iterator[Pool]:
    """Actors that are ready, with the base model of the run in `folder` and the rows of `run`."""
    base, say = folder / disk.path_of(disk.BASE), run.progress.say
    tokenizer, judge = models.read_tokenizer(str(base), "The run's model"), judge_for(spec.objectives, stock.labels)
    rows = encode(run.sets, tokenizer, stock.labels)
    for note in shortened(rows, tokenizer):
        say(f"Note: {note}.")
    carry_code(judge.functions.values())
    build = partial(Breeder, spec, read_files(base), stock.evolving, rows, judge)
    demand = Demand(spec.population, spec.actors, of_encoder(spec, stock.parameters).total, 0)
    with (
        placed(demand, wanted, say, run.site) as placement,
        pool(build, placement.actors, placement.individual, spec.ray, say) as actors,
    ):
        actors.wait_until_ready()
        yield actors


class WeightRun(Run):
    spec: EgaSpec | WeightsSpec
    cure = "Check that the objective gives numbers, or start a run with a smaller beta, mutation or learning rate."

    def __init__(
        self, folder: RunFolder, spec: EgaSpec | WeightsSpec, sets: Mapping[str, Dataset], progress: Progress
    ) -> None:
        super().__init__(folder, sets, progress)
        self.spec, self.hall = spec, Hall(spec)
        self.tests: dict[str, Score] = {}
        for generation in self.past:
            recorded = {
                each.id: self.journal.score(score_key(each.genome, "validation"))
                for each in self.hall.unseen(generation)
            }
            # Only a score that failed is not recorded.
            self.hall.add(generation, {name: score or Score(error=OVERFLOW) for name, score in recorded.items()})

    def search(self, loop: EventLoop) -> None:
        spec = self.spec
        self.progress.say("Preparing the models. Any that is not here yet is downloaded.")
        judge_for(spec.objectives, labels_of(self.sets))
        stock = self._stock()
        self.progress.say(f"Evolving {stock.weights:,} of {stock.parameters:,} weights: {', '.join(spec.evolve)}.")
        wanted = spec.ray
        for starts_left in reversed(range(STARTS)):
            try:
                with breeders(self, spec, stock, self.folder.path, wanted) as actors:
                    self.publish("running")
                    loop.run(self._search(stock, actors))
                    return
            except Lost:
                if not starts_left:
                    raise
                wanted = spec.ray.model_copy(update={"gpus": 0, "cores": 0})
                self.progress.say("A machine was lost with what the frozen layers had computed. The actors start anew.")

    def findings(self) -> dict[str, Any]:
        hall, best = self.hall, self.recommendation.member if self.recommendation else self.hall.baseline
        front = hall.front + [each for each in [best] if each and each not in hall.front]
        metric = self.spec.objectives[0] if len(self.spec.objectives) == 1 else "the mean of the objectives"
        tests = (self.tests.get(each.id) if each else None for each in (best, hall.baseline))
        return {
            "objectives": objectives_of(self.spec),
            "baseline": self._member(hall.baseline) if hall.baseline else None,
            "front": [self._member(candidate) for candidate in front],
            "recommended": best and best.id,
            "confirmation": confirmation_of(self.recommendation, metric),
            "commonest": commonest_label(self.sets),
            "baselines": {name: self._member(candidate) for name, candidate in hall.references.items()},
            "gain": gain_of(self.spec.objectives, *tests),
            "mistakes": best and mistakes_of(hall.validation[best.id], self.sets),
            "history": hall.history,
        }

    def _stock(self) -> Stock:
        """The checkpoints are read once, into the run folder."""
        if recorded := self.journal.fact("stock"):
            return Stock.of(recorded)
        spec, path = self.spec, self.folder.path

        def keep(key: str, genes: Genes) -> None:
            disk.write_layers(path / disk.path_of(key), genes.read(), len(genes.layers))

        base, stock = founders.gather(checkpoints_of(spec), spec.model, spec.evolve, labels_of(self.sets), keep)
        write_files(path / disk.path_of(disk.BASE), models.pack(base.model, base.tokenizer))
        self.journal.set_fact("stock", asdict(stock))
        return stock

    async def _search(self, stock: Stock, actors: Pool) -> None:
        spec = self.spec
        saved = self._needed() if self.past else [checkpoint.key for checkpoint in stock.checkpoints]
        nursery = Nursery(self.folder, actors, stock.layers, saved)
        await self._compute_below(actors, *["train"] * (len(self.past) <= spec.generations), "validation")
        method = methods.Ega(spec, stock) if isinstance(spec, EgaSpec) else methods.Weights(spec, stock)
        search = Search(nursery, method, spec.seed, self.progress)
        await search.evolve(list(self.past), spec.generations, partial(self._record, nursery))
        finals = Finals(lambda member, split: nursery.examine(member.genome, split), QUALITY, self.progress)
        start, challenger = self.hall.baseline, self.hall.challenger
        assert start and challenger
        self.recommendation = await recommend(start, [challenger], self.hall.quality, finals.compare)
        self.progress.say(f"Scoring the front of {len(self.hall.front)} and the start on the test split.")
        await self._compute_below(actors, "test")
        self.tests = await self._examine(
            nursery, [*{m.id: m for m in (*self.hall.reported, self.recommendation.member)}.values()], "test"
        )
        for name, score in self.tests.items():
            if score.error:
                self.progress.say(f"Note: {name} has no test score, since it {score.error}.")
        self.publish("running")
        self.earlier = None
        nursery.keep_only(self._needed())

    async def _compute_below(self, actors: Pool, *splits: str) -> None:
        """Each actor runs the frozen part on its share of the rows, and then all have all shares."""
        count = len(actors.actors)
        self.progress.expect("frozen layers", count)
        shares = await asyncio.gather(*(actors.produce(1, "below", splits, share, count) for share in range(count)))
        actors.tell_all("keep", [stored for _, stored in shares])

    async def _record(self, nursery: Nursery, generation: Generation) -> None:
        """Weights reach the disk before the journal names them, and leave it once the result no longer does."""
        new = self.hall.unseen(generation)
        validation = await self._examine(nursery, new, "validation")
        for candidate in new:
            await nursery.save(candidate.genome)
        if not generation.number and all(score.error for score in validation.values()):
            reason = next(iter(validation.values())).error
            raise Stalled(f"No founder can be scored on the validation split. The first {reason}.")
        self.hall.add(generation, validation)
        self.commit(generation)
        nursery.keep_only(self._needed())

    async def _examine(self, nursery: Nursery, members: list[Candidate], split: str) -> dict[str, Score]:
        async with asyncio.TaskGroup() as tasks:
            scores = {member.id: tasks.create_task(nursery.examine(member.genome, split)) for member in members}
        return {name: task.result() for name, task in scores.items()}

    def _needed(self) -> set[str]:
        """The weights of those that breed, that are reported, or that an earlier sitting's result still names."""
        members = (*self.hall.population, *self.hall.reported, *filter(None, [self.hall.challenger]))
        named = [Path(str(each.path)).name for each in self.earlier.front if each.test] if self.earlier else []
        return {key_of(member.genome) for member in members}.union(named)

    def _member(self, candidate: Candidate) -> Member:
        validation, test = self.hall.validation[candidate.id].values, self.tests.get(candidate.id, Score())
        return Member(
            id=candidate.id,
            path=disk.path_of(key_of(candidate.genome)),
            objectives={each.name: validation[each.name] for each in self.hall.objectives},
            train=dict(candidate.score.values),
            validation=dict(validation),
            test=dict(test.values),
            intervals=intervals_of(test),
            generation=candidate.generation,
            operator=candidate.operator,
            parents=list(candidate.parents),
            ancestry=self.hall.ancestry[candidate.id],
        )
