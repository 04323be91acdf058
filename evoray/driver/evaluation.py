"""Scoring a run's front on new rows. It has a folder and a journal of its own, so that no row is paid for twice."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from evoray.data.dataset import Dataset
from evoray.data.splits import with_new_test
from evoray.driver import answers, instoptima
from evoray.driver.capped import CappedRun
from evoray.driver.changes import changed_spec, check_comparable
from evoray.driver.estimates import of_test, spending
from evoray.driver.events import EventLoop
from evoray.driver.evidence import commonest_label, gain_of, intervals_of
from evoray.driver.finals import Finals
from evoray.driver.run import Run
from evoray.driver.services import services
from evoray.errors import InputError
from evoray.llm.budget import Spend
from evoray.prompts.frugal.problem import FrugalProblem
from evoray.prompts.instoptima.problem import InstOptimaProblem
from evoray.report.progress import Progress
from evoray.runs import folder as folders
from evoray.runs.result import Member, Result
from evoray.search.interfaces import Candidate, Objective, Score, Stalled, digest
from evoray.spec.common import Data, Section
from evoray.spec.instoptima import InstOptimaSpec
from evoray.spec.prompt import PromptSpec
from evoray.spec.weights import EgaSpec, WeightsSpec
from evoray.specfile import merged, read_settings, recorded_spec

EVALUATIONS = "evaluations"


class NewRows(Section):
    data: Data


@dataclass(frozen=True)
class Retest:
    run: Path
    searched: Result
    source: str
    tests: dict[str, Score] = field(default_factory=dict)

    def waves(self) -> list[list[Member]]:
        """The recommended member and the start go first, in case the budget ends."""
        result = self.searched
        first = {each.id: each for each in (result.best, result.baseline) if each}
        rest = [each for each in result.front if each.id not in first and result.finetune != "recommended"]
        return [list(first.values()), rest]

    async def all(
        self,
        test: Callable[[Member], Awaitable[Score]],
        progress: Progress,
        ask_again: Callable[[], None] = lambda: None,
    ) -> None:
        members = {each.id: each for wave in self.waves() for each in wave}
        finals = Finals(lambda candidate, split: test(members[candidate.id]), "", progress, ask_again)
        for wave in self.waves():
            candidates = [Candidate(each.id, each.generation, each.operator, (), {}, Score()) for each in wave]
            for name, score in (await finals.scores(candidates, "test")).items():
                if score.error:
                    raise Stalled(f"{name} cannot be scored on the new rows: {score.error}.")
                self.tests[name] = score

    def findings(self, objectives: list[Objective], sets: Mapping[str, Dataset]) -> dict[str, Any]:
        result, [first, *others] = self.searched, self.waves()[0]
        compared = (self.tests.get(each.id) for each in (first, *(others or [first])))
        return result.model_dump(exclude={"status", "error", "cap", "method", "usage", "rejected"}) | {
            "evaluated": self.source,
            "rows": result.rows | {"test": len(sets[""].splits["test"])},
            "commonest": commonest_label(sets),
            "objectives": objectives,
            "baseline": result.baseline and self._member(result.baseline),
            "front": list(map(self._member, result.front)),
            "baselines": {},
            "gain": gain_of([each.name for each in objectives], *compared),
        }

    def _member(self, member: Member) -> Member:
        test = self.tests.get(member.id, Score())
        caveats = {"test": dict(test.caveats)} if test.caveats else {}
        fresh = {"test": dict(test.values), "intervals": intervals_of(test), "caveats": caveats}
        return member.model_copy(update=fresh | {"unmatched": test.details.get("unmatched") or None})


class TextEvaluation(CappedRun):
    spec: PromptSpec | InstOptimaSpec
    retest: Retest

    def search(self, loop: EventLoop) -> None:
        spec, data, once = self.spec, self.sets[""], self.journal.once
        with closing(folders.read_journal(self.retest.run)) as journal:
            genomes = {child.id: child.genome for each in journal.generations() for child in each.children}
        if isinstance(spec, PromptSpec):
            loads, prepare = spec.pipeline or spec.model.embedded, partial(answers.prepare, spec)
        else:
            loads, prepare = spec.model.embedded, partial(instoptima.prepare, spec)

        async def within_budget(problem: FrugalProblem | InstOptimaProblem) -> None:
            async with self.capped():
                await self.retest.all(
                    lambda member: problem.on_split(genomes[member.id], "test"), self.progress, self.gateway.ask_again
                )

        with services(self, partial(prepare, data, self.journal) if loads else None, loop) as up:
            if isinstance(spec, PromptSpec):
                loop.run(within_budget(FrugalProblem(spec, data, answers.grader(spec, data, up, self.gateway), once)))
            else:
                loop.run(
                    within_budget(
                        InstOptimaProblem(spec, data, up.asks.get("model"), up.scorer, once, lambda replies: None)
                    )
                )

    def findings(self) -> dict[str, Any]:
        return self.retest.findings(self.retest.searched.objectives, self.sets)

    def final_spend(self) -> Spend:
        return Spend()


class WeightEvaluation(Run):
    spec: EgaSpec | WeightsSpec
    retest: Retest

    def search(self, loop: EventLoop) -> None:
        from evoray.driver.weights import breeders
        from evoray.runs.weights import read_layers
        from evoray.runtime.store import store
        from evoray.weights.problem import Stock

        run = self.retest.run
        with closing(folders.read_journal(run)) as journal:
            stock = Stock.of(journal.fact("stock"))
        with breeders(self, self.spec, stock, run, self.spec.ray) as actors:

            def test(member: Member) -> Awaitable[Score]:
                def compute() -> Awaitable[Score]:
                    return actors.call("score", store(read_layers(run / str(member.path))), "test")

                return self.journal.once(str(member.path), compute)

            loop.run(self.retest.all(test, self.progress))

    def findings(self) -> dict[str, Any]:
        """The new rows belong to none of `data.sets`, so the objectives are the metrics themselves."""
        objectives = [Objective(name, maximize=name != "loss") for name in self.spec.objectives]
        return self.retest.findings(objectives, self.sets)


def evaluate(run: Path, overrides: Mapping[str, Any], progress: Progress) -> Result:
    with closing(folders.read_journal(run)) as journal:
        saved, sets = recorded_spec(journal.spec()), journal.sets()
    searched, given = folders.read_result(run), {k: v for k, v in overrides.items() if k.partition(".")[0] == "data"}
    spec = changed_spec(saved, {key: value for key, value in overrides.items() if key not in given})
    check_comparable(saved, spec, scored=True)
    if not isinstance(spec, PromptSpec | InstOptimaSpec | EgaSpec | WeightsSpec):
        raise InputError(f"A run of {spec.method} is not scored on rows, so new ones tell nothing about it.")
    if searched.status == "running" or not searched.front:
        raise InputError(f"This run is {searched.status}, and has no settled front. `evoray resume` finishes it.")
    old = next(iter(sets.values()))
    labels = spec.data.model_dump(include={"labels", "skip_labels"})
    known = {"data": {"inputs": old.inputs, "target": old.target} | labels}
    new = read_settings(NewRows, merged(known, given)).data
    data, retest = with_new_test(old, new, spec.seed), Retest(run, searched, new.path)
    progress.data(data, "", ["test"])
    path = run / EVALUATIONS / f"{Path(new.path).stem[:40]}-{digest(data.splits['test'])[:8]}"
    again = " Those that are there are not paid for again, though the totals include them." * path.exists()
    progress.say(f"The scores go to {path}.{again}")
    with folders.opened(path) as folder:
        evaluation: TextEvaluation | WeightEvaluation
        if isinstance(spec, EgaSpec | WeightsSpec):
            evaluation = WeightEvaluation(folder, {"": data}, progress)
            evaluation.spec = spec
        else:
            spend = of_test(spec, data, [each.text or "" for wave in retest.waves() for each in wave])
            progress.say(spending(spend, spend, spec))
            evaluation = TextEvaluation(folder, spec.without_search(), {"": data}, progress)
        evaluation.retest = retest
        return evaluation.drive()
