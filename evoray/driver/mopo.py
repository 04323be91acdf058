"""A run that evolves prompts for generating text."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evoray.data.dataset import SPLITS, Dataset
from evoray.driver.answers import settings
from evoray.driver.capped import CappedRun
from evoray.driver.events import EventLoop
from evoray.driver.evidence import confirmation_of, gain_of, intervals_of
from evoray.driver.finals import Finals
from evoray.driver.services import Services, services
from evoray.llm.budget import Spend
from evoray.prompts.judge import QUALITY
from evoray.prompts.mopo.finals import finalists_of, standing
from evoray.prompts.mopo.fitness import with_columns
from evoray.prompts.mopo.method import Mopo, objectives_of
from evoray.prompts.mopo.operators import Operators
from evoray.prompts.mopo.problem import MopoProblem, text_tokens, texts_of
from evoray.report.progress import Progress
from evoray.runs.folder import RunFolder
from evoray.runs.result import Member, Template
from evoray.search.interfaces import GIVEN, Candidate, Generation, Score, Stalled
from evoray.search.loop import ADAPT, Search
from evoray.search.recommendation import recommend
from evoray.spec.mopo import MopoSpec

WRITTEN_TOGETHER = 128
"""The most texts in one call to an actor: about what one batch holds, and what a kill can lose."""


class MopoRun(CappedRun):
    spec: MopoSpec

    def __init__(self, folder: RunFolder, spec: MopoSpec, sets: Mapping[str, Dataset], progress: Progress) -> None:
        super().__init__(folder, spec, sets, progress)
        self.scored = {each.id: each for past in self.past for each in past.children if not each.score.error}
        self.standing = standing(finalists_of(list(self.scored.values()), spec), spec)
        self.samples: dict[str, dict[str, Score]] = {"validation": {}, "test": {}}
        """The scores of the fresh samples, by split and id."""
        self.quality: dict[str, dict[str, float]] = {}

    def search(self, loop: EventLoop) -> None:
        spec = self.spec
        self.hosted = {role: m for role, m in spec.roles().items() if role != "operator" and m.embedded}
        loads = self.hosted or spec.classifiers or "word" in spec.variation
        with services(self, self._prepare if loads else None, loop) as up:
            self.publish("running")
            loop.run(self._search(up))

    def findings(self) -> dict[str, Any]:
        spec, now = self.spec, self.standing
        chosen = self.recommendation.member.id if self.recommendation else now.baseline
        return {
            "rows": {
                split: len(spec.conditions) * (spec.texts if split == "train" else spec.final_texts) for split in SPLITS
            },
            "objectives": objectives_of(spec),
            "baseline": self._member(self.scored[now.baseline]) if now.baseline else None,
            "front": [self._member(self.scored[name]) for name in now.front],
            "decoding": settings(spec.model, self.gateway, text_tokens(spec), temperature=spec.model.temperature),
            "recommended": chosen,
            "confirmation": confirmation_of(self.recommendation, "mean"),
            "gain": gain_of(["mean"], *(self.samples["test"].get(name or "") for name in (chosen, now.baseline))),
            "baselines": {},
            "classifiers": self.journal.fact("classifiers", {}),
            "layer2": self.past[-1].state if self.past else [],
        }

    def final_spend(self) -> Spend:
        """Two fresh samples of each finalist, the ratings of quality, and the confirmation of two prompts."""
        spec = self.spec
        texts = 2 * len(spec.conditions) * spec.final_texts + spec.quality * len(QUALITY)
        confirming = 2 * len(spec.conditions) * texts_of(spec, "confirmation")
        return self.average("rows_scored") * (texts * len(finalists_of(list(self.scored.values()), spec)) + confirming)

    def is_written(self, child: Candidate) -> bool:
        return child.operator != GIVEN and not child.operator.startswith("word:")

    def fit_generation(self, children: float) -> bool:
        return children >= (self.spec.offspring or 0)

    def _prepare(self) -> Callable[[], object]:
        """Training comes last, after all that could be refused."""
        from evoray.driver.classifiers import trained
        from evoray.prompts.mopo import critic

        spec, scores = self.spec, {}
        critic.prepare(spec)
        sources = {name: each.model for name, each in spec.classifiers.items()}
        for name, data in self.sets.items():
            folder, scores[name] = trained(spec, name, data, self.progress)
            sources[name] = str(folder)
            critic.fetch_classifier(spec, name, sources[name])
        self.journal.set_fact("classifiers", scores)
        return partial(critic.Critic, spec, sources)

    async def _search(self, up: Services) -> None:
        spec, asks = self.spec, dict(up.asks)
        for role, model in self.hosted.items():
            asks[role] = self.gateway.embedded(
                role, model, partial(up.scorer, "complete", model.name), WRITTEN_TOGETHER
            )
        problem = MopoProblem(spec, asks, up.scorer, self.journal.once)
        operators = Operators(spec, asks.get("operator"), partial(up.scorer, "fill"))
        method = Mopo(spec, operators, self.past[-1] if self.past else None)
        # An embedded model gets a whole generation at once, so that its batches are full and depend on no timing.
        search = Search(problem, method, spec.seed, self.progress, up.overlap and not self.hosted)

        async def record(generation: Generation) -> None:
            generation = await method.adapt(generation, search.stream(generation.number, ADAPT))
            self.scored |= {each.id: each for each in generation.children if not each.score.error}
            self.standing = standing(finalists_of(list(self.scored.values()), spec), spec)
            self.commit(generation)
            if not generation.number and spec.texts > 1 and all(map(_repeats_itself, generation.children)):
                self.progress.say("Note: the model gave each prompt one text over and over. Does its server sample?")

        await self.evolve(search, record)
        if self.past:
            self.progress.say("Sampling fresh texts for the last selection, and then for the test.")
            await self._conclude(problem)

    async def _conclude(self, problem: MopoProblem) -> None:
        """The fitness flatters those that it selected. So validation settles the front, and test only reports."""
        spec = self.spec

        async def sample(member: Candidate, split: str) -> Score:
            score = await problem.score(member.genome, split)
            return score if score.error else with_columns(score, spec.objectives)

        async def sampled(members: Sequence[Candidate], split: str) -> dict[str, Score]:
            scores = await finals.scores(members, split)
            for name, score in scores.items():
                if score.error:
                    raise Stalled(f"{name} cannot be scored on fresh texts: {score.error}.")
            return scores

        finals = Finals(sample, "mean", self.progress, self.gateway.ask_again)
        finalists = finalists_of(list(self.scored.values()), spec)
        async with self.capped():
            self.samples["validation"] = await sampled(finalists, "validation")
        if not (validation := self.samples["validation"]):
            return
        settled = {each.id: replace(each, score=validation[each.id]) for each in finalists}
        self.standing = standing(list(settled.values()), spec)
        start, front = settled[str(self.standing.baseline)], [settled[name] for name in self.standing.front]
        test = self.average("rows_scored") * len(spec.conditions) * spec.final_texts * (len(front) + 1)
        recommending = partial(recommend, start, front, lambda member: member.score.values["mean"], finals.compare)
        self.recommendation = await self.confirmed(recommending, start, front[0], test)
        async with self.capped():
            tests = self.samples["test"] = await sampled([*front, start], "test")
            ratings = await asyncio.gather(*map(problem.quality, tests.values())) if spec.quality else []
            self.quality = dict(zip(tests, ratings, strict=False))

    def _member(self, candidate: Candidate) -> Member:
        fresh = {split: each[candidate.id] for split, each in self.samples.items() if candidate.id in each}
        scores = {"train": candidate.score} | fresh
        values = {split: dict(scores[split].values) if split in scores else {} for split in SPLITS}
        texts = [*scores.values()][-1].details["texts"]
        return Member(
            id=candidate.id,
            text=candidate.genome["text"],
            template=Template(content=candidate.genome["text"], placeholders={"condition": self.spec.placeholder}),
            objectives={name: (values["validation"] or values["train"])[name] for name in self.spec.objectives},
            train=values["train"],
            validation=values["validation"],
            test=values["test"],
            intervals=intervals_of(scores.get("test", Score())),
            conditions={split: score.details["conditions"] for split, score in scores.items()},
            texts={
                condition: [each["text"] for each in texts if each["condition"] == condition and each["values"]]
                for condition in self.spec.conditions
            },
            quality=self.quality.get(candidate.id),
            caveats={split: dict(score.caveats) for split, score in scores.items() if score.caveats},
            generation=candidate.generation,
            operator=candidate.operator,
            parents=list(candidate.parents),
        )


def _repeats_itself(candidate: Candidate) -> bool:
    texts = candidate.score.details["texts"]
    return len({(each["condition"], each["text"]) for each in texts}) == len({each["condition"] for each in texts})
