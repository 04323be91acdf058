"""A run that evolves instructions."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from evoray.data.dataset import Dataset
from evoray.driver.answers import decoding
from evoray.driver.capped import CappedRun
from evoray.driver.events import EventLoop
from evoray.driver.evidence import gain_of, intervals_of, mistakes_of
from evoray.driver.services import Services, services
from evoray.llm.budget import Spend
from evoray.prompts.instoptima.finals import Standing, conclude, standing
from evoray.prompts.instoptima.method import RANDOM_INSTRUCTIONS, InstOptima
from evoray.prompts.instoptima.problem import InstOptimaProblem, objectives_of
from evoray.prompts.instruction import Instruction, template_of, text_of
from evoray.prompts.operators import Operators
from evoray.report.progress import Progress
from evoray.runs.files import write_files
from evoray.runs.folder import RunFolder
from evoray.runs.journal import Journal
from evoray.runs.result import Member, Template
from evoray.search.interfaces import Candidate, Generation, Score
from evoray.search.loop import Search
from evoray.spec.instoptima import InstOptimaSpec


def prepare(spec: InstOptimaSpec, data: Dataset, journal: Journal) -> Callable[[], object]:
    from evoray.prompts.instoptima import scorer
    from evoray.prompts.prompter import Prompter

    scorer.prepare(spec, data)
    if spec.model.embedded:
        journal.set_fact("max_tokens", Prompter(spec, data).max_tokens)
    return partial(scorer.Scorer, spec, data)


class InstOptimaRun(CappedRun):
    spec: InstOptimaSpec

    def __init__(
        self, folder: RunFolder, spec: InstOptimaSpec, sets: Mapping[str, Dataset], progress: Progress
    ) -> None:
        super().__init__(folder, spec, sets, progress)
        self.data = sets[""]
        self.standing = self._standing()

    def search(self, loop: EventLoop) -> None:
        spec = self.spec
        loads = spec.model.embedded or "perplexity" in spec.objectives
        with services(self, partial(prepare, spec, self.data, self.journal) if loads else None, loop) as up:
            self.publish("running")
            loop.run(self._search(up))

    def findings(self) -> dict[str, Any]:
        now = self.standing
        tests = (now.tests.get(each.id) if each else None for each in (next(iter(now.front), None), now.baseline))
        return {
            "objectives": objectives_of(self.spec),
            "scoring": self.spec.scoring,
            "finetune": self.spec.finetune,
            "decoding": decoding(self.spec, self.data, self.gateway),
            "baseline": self._member(now.baseline) if now.baseline else None,
            "front": [self._member(candidate) for candidate in now.front],
            "gain": gain_of(self.spec.objectives, *tests),
            "mistakes": mistakes_of(now.front[0].score, self.sets) if now.front else None,
            "baselines": {name: self._member(candidate) for name, candidate in now.baselines.items()},
        }

    def final_spend(self) -> Spend:
        """The baselines' candidates, and the test of the front, the start, the baselines and two more members."""
        rows, baselines = {split: len(each) for split, each in self.data.splits.items()}, self.spec.baselines
        tested = (len(self.standing.front) + len(baselines) + 3) * rows["test"]
        return self.average("rows_scored") * (tested + RANDOM_INSTRUCTIONS * len(baselines) * rows["validation"])

    async def _search(self, up: Services) -> None:
        spec = self.spec
        problem = InstOptimaProblem(spec, self.data, up.asks.get("model"), up.scorer, self.journal.once)
        method = InstOptima(
            spec, Operators(up.asks["operator"], self.data, spec.operator.temperature, spec.guidance, spec.examples)
        )
        search = Search(problem, method, spec.seed, self.progress, up.overlap)
        await self.evolve(search, self._record)
        if self.past:
            async with self.capped():
                await self._conclude(search, method, problem)

    async def _conclude(self, search: Search, method: InstOptima, problem: InstOptimaProblem) -> None:
        who = "recommended member" if self.spec.finetune == "recommended" else f"front of {len(self.standing.front)}"
        self.progress.say(f"Scoring the {who} and the start on the test split.")
        self.standing = await conclude(
            self.standing, search, method, problem, lambda name, files: write_files(self.folder.path / name, files)
        )
        self.rejected.update(self.standing.rejected)
        for name in set(self.spec.baselines).difference(self.standing.baselines):
            self.progress.say(f"Note: {name} is left out, because it gave no instruction that could be scored.")

    async def _record(self, generation: Generation) -> None:
        self.standing = self._standing(generation)
        self.commit(generation)

    def _standing(self, *newest: Generation) -> Standing:
        return standing([child for generation in (*self.past, *newest) for child in generation.children], self.spec)

    def _member(self, candidate: Candidate) -> Member:
        values, test = candidate.score.values, self.standing.tests.get(candidate.id, Score())
        caveats = {"validation": candidate.score.caveats, "test": test.caveats}
        content, slots = template_of(Instruction.of(candidate.genome), self.data)
        return Member(
            id=candidate.id,
            text=text_of(Instruction.of(candidate.genome), self.data),
            template=Template(content=content, placeholders=slots),
            objectives={name: values[name] for name in self.spec.objectives if name in values},
            validation={name: value for name, value in values.items() if name not in ("length", "perplexity")},
            test=dict(test.values),
            intervals=intervals_of(test),
            caveats={split: dict(counts) for split, counts in caveats.items() if counts},
            generation=candidate.generation,
            operator=candidate.operator,
            parents=list(candidate.parents),
            model=self.standing.models.get(candidate.id),
        )
