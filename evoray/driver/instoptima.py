"""A run that evolves instructions."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from evoray.data.dataset import Dataset
from evoray.driver.answers import decoding, note_lengths
from evoray.driver.capped import CappedRun
from evoray.driver.estimates import confirmation_rows
from evoray.driver.events import EventLoop
from evoray.driver.evidence import commonest_label, confirmation_of, examples_among, gain_of, intervals_of, mistakes_of
from evoray.driver.finals import Finals
from evoray.driver.services import Services, services
from evoray.llm.budget import Spend
from evoray.prompts.instoptima.finals import Standing, baselines_of, standing
from evoray.prompts.instoptima.method import RANDOM_INSTRUCTIONS, InstOptima
from evoray.prompts.instoptima.problem import InstOptimaProblem, metrics_of, objectives_of, rows_of
from evoray.prompts.instruction import Instruction, template_of, text_of
from evoray.prompts.operators import Operators
from evoray.prompts.start import check_starts
from evoray.report.progress import Progress
from evoray.runs.files import write_files
from evoray.runs.folder import RunFolder
from evoray.runs.journal import Journal
from evoray.runs.result import Member, Template
from evoray.search.interfaces import Candidate, Generation, Score, Stalled, digest
from evoray.search.loop import Search
from evoray.search.recommendation import Recommendation, recommend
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
        self.data = rows_of(spec, sets[""])
        self.metric = metrics_of(spec, self.data)[0]
        self.completed: dict[str, Candidate] = {}
        """The members whose unanswered validation rows were asked again at the end, with their new scores."""
        self.standing = self._standing()
        self.baselines: dict[str, Candidate] = {}
        self.tests: dict[str, Score] = {}

    def search(self, loop: EventLoop) -> None:
        spec = self.spec
        loads = spec.model.embedded or "perplexity" in spec.objectives
        with services(self, partial(prepare, spec, self.data, self.journal) if loads else None, loop) as up:
            self.publish("running")
            loop.run(self._search(up))

    def findings(self) -> dict[str, Any]:
        now = self.standing
        chosen = self.recommendation.member if self.recommendation else now.baseline
        tests = (self.tests.get(each.id) if each else None for each in (chosen, now.baseline))
        return {
            "objectives": objectives_of(self.spec),
            "scoring": self.spec.scoring,
            "finetune": self.spec.finetune,
            "decoding": decoding(self.spec, self.data, self.gateway),
            "baseline": self._member(now.baseline) if now.baseline else None,
            "front": [self._member(candidate) for candidate in now.front],
            "recommended": chosen and chosen.id,
            "confirmation": confirmation_of(self.recommendation, self.metric),
            "gain": gain_of([self.metric], *tests),
            "commonest": commonest_label(self.sets),
            "mistakes": chosen and mistakes_of(chosen.score, self.sets),
            "baselines": {name: self._member(candidate) for name, candidate in self.baselines.items()},
        }

    def final_spend(self) -> Spend:
        """The baselines' candidates, and the test of the front, the start, the baselines and two more members."""
        rows, baselines = {split: len(each) for split, each in self.data.splits.items()}, self.spec.baselines
        tested = (len(self.standing.front) + len(baselines) + 3) * rows["test"] + confirmation_rows(
            self.spec, self.data
        )
        return self.average("rows_scored") * (tested + RANDOM_INSTRUCTIONS * len(baselines) * rows["validation"])

    async def check_start(self) -> None:
        """Label scoring always gives a label, and fine-tuning teaches the form of an answer."""
        if self.spec.scoring == "generate" and self.spec.finetune != "every":
            await check_starts(self.spec, self.problem.first_outcomes)

    async def _search(self, up: Services) -> None:
        spec = self.spec
        problem = self.problem = InstOptimaProblem(
            spec, self.data, up.asks.get("model"), up.scorer, self.journal.once, partial(note_lengths, self.gateway)
        )
        method = InstOptima(
            spec, Operators(up.asks["operator"], self.data, spec.operator.temperature, spec.guidance, spec.examples)
        )
        search = Search(problem, method, spec.seed, self.progress, up.overlap)
        await self.evolve(search, self._record)
        if self.past:
            finals = Finals(
                self._on_split, self.metric, self.progress, self.gateway.ask_again, partial(examples_among, self.data)
            )
            await self._confirm(finals)
            async with self.capped():
                await self._test(finals, search, method)

    def _on_split(self, member: Candidate, split: str) -> Awaitable[Score]:
        folder = self._model_folder(member) if split == "test" else None
        return self.problem.on_split(
            member.genome, split, partial(write_files, self.folder.path / folder) if folder else None
        )

    async def _confirm(self, finals: Finals) -> None:
        """Validation rows that went unanswered are asked again first, so that they do not pick the challenger."""
        start, front = self.standing.baseline, self.standing.front
        assert start

        async def recommending() -> Recommendation:
            self.gateway.ask_again()
            if incomplete := [each for each in (*front, start) if each.score.unanswered]:
                scores = await finals.scores(incomplete, "validation")
                self.completed = {m.id: replace(m, score=scores[m.id]) for m in incomplete if not scores[m.id].error}
                self.standing = self._standing()
            return await recommend(
                self.standing.baseline or start,
                self.standing.front,
                lambda member: member.score.values[self.metric],
                finals.compare,
                lambda member: member.score.values["length"],
                self.spec.tolerance,
            )

        test = self.average("rows_scored") * 2 * len(self.data.splits["test"])
        self.recommendation = await self.confirmed(recommending, start, front[0], test)

    async def _test(self, finals: Finals, search: Search, method: InstOptima) -> None:
        """The longest go first, so that the actors finish together. Twins are tested once."""
        assert self.recommendation and self.standing.baseline
        self.baselines, rejected = await baselines_of(search, method)
        self.rejected.update(rejected)
        for absent in set(self.spec.baselines).difference(self.baselines):
            self.progress.say(f"Note: {absent} is left out, because it gave no instruction that could be scored.")
        front = self.standing.front[: 1 if self.spec.finetune == "recommended" else None]
        self.progress.say(f"Scoring {len(front)} of the front and the start on the test split.")
        finalists = [*self.baselines.values(), self.standing.baseline, *front, self.recommendation.member]
        distinct = {digest(each.genome): each for each in finalists}
        scores = await finals.scores(sorted(distinct.values(), key=lambda m: -m.score.values["length"]), "test")
        for name, score in scores.items():
            if score.error:
                raise Stalled(f"{name} cannot be scored on the test split: {score.error}.")
        self.tests = {each.id: scores[distinct[digest(each.genome)].id] for each in finalists}

    async def _record(self, generation: Generation) -> None:
        self.standing = self._standing(generation)
        self.commit(generation)

    def _standing(self, *newest: Generation) -> Standing:
        children = (child for generation in (*self.past, *newest) for child in generation.children)
        return standing([self.completed.get(child.id, child) for child in children], self.spec)

    def _model_folder(self, member: Candidate) -> str | None:
        """Only the recommended member's fine-tuned model is kept."""
        is_kept = self.spec.finetune != "none" and self.recommendation and self.recommendation.member.id == member.id
        return f"models/{member.id}" if is_kept else None

    def _member(self, candidate: Candidate) -> Member:
        values, test = candidate.score.values, self.tests.get(candidate.id, Score())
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
            model=self._model_folder(candidate) if test.values else None,
        )
