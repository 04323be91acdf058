"""One sitting of a run, new or resumed: the same steps either way, with finished work read from the journal."""

import time
from collections import Counter

from evoray.data.dataset import Dataset
from evoray.driver.events import EventLoop
from evoray.driver.services import Services, services
from evoray.errors import InputError, RunError
from evoray.llm.gateway import Gateway
from evoray.prompts.finals import Standing, conclude, standing
from evoray.prompts.instoptima import InstOptima
from evoray.prompts.instruction import Instruction, text_of
from evoray.prompts.operators import Operators
from evoray.prompts.problem import PromptProblem, objectives_of
from evoray.report.progress import Progress
from evoray.runs.folder import RunFolder
from evoray.runs.result import Member, Result, Status, Usage
from evoray.search.interfaces import Barren, Candidate, Generation, Score, Stalled
from evoray.search.loop import Search
from evoray.spec import Spec


class Run:
    def __init__(self, folder: RunFolder, spec: Spec, data: Dataset, progress: Progress) -> None:
        self.folder, self.journal, self.spec, self.data, self.progress = folder, folder.journal, spec, data, progress
        self.past = self.journal.generations()
        self.standing = self._standing()
        self._began = time.monotonic() - self.journal.fact("seconds", 0.0)

    def drive(self) -> Result:
        try:
            with (
                EventLoop() as loop,
                services(self.spec, self.data, Gateway(self.journal, self.progress.say), loop) as up,
            ):
                self.publish("running")
                loop.run(self._search(up))
                return self.publish("finished")
        except Stalled as stalled:
            self.journal.forget_dead_ends("operator" if isinstance(stalled, Barren) else None)
            cure = " Try another operator.name, or a higher operator.max_tokens." if isinstance(stalled, Barren) else ""
            self.publish("failed", f"{stalled}{cure}")
            raise RunError(f"{stalled}{cure}") from None
        except InputError:
            raise
        except Exception as error:
            self.publish("failed", str(error) if isinstance(error, RunError) else repr(error))
            raise
        except BaseException:
            self.publish("stopped")
            raise

    async def _search(self, up: Services) -> None:
        spec = self.spec
        problem = PromptProblem(spec, self.data, up.endpoint, up.scorer, self.journal.once)
        method = InstOptima(
            spec, Operators(up.operator, self.data, spec.operator.temperature, spec.guidance, spec.examples)
        )
        search = Search(problem, method, spec.seed, self.progress, up.overlap)
        await search.evolve(list(self.past), spec.generations, self._record)
        self.progress.say(f"Scoring the front of {len(self.standing.front)} and the start on the test split.")
        self.standing = await conclude(self.standing, search, method, problem, self.folder.write_files)
        for name in set(spec.baselines).difference(self.standing.baselines):
            self.progress.say(f"Note: {name} is left out, because it gave no instruction that could be scored.")

    def _record(self, generation: Generation) -> None:
        self.journal.commit(generation)
        self.past.append(generation)
        self.standing = self._standing()
        self.progress.generation(generation, self.spec.generations, self.publish("running"))

    def _standing(self) -> Standing:
        return standing([child for generation in self.past for child in generation.children], self.spec)

    def publish(self, status: Status, error: str | None = None) -> Result:
        now, seconds = self.standing, round(time.monotonic() - self._began, 1)
        rejected = Counter(now.rejected)
        for generation in self.past:
            rejected.update(generation.rejections)
            rejected.update(child.score.error for child in generation.children if child.score.error)
        result = Result(
            status=status,
            error=error,
            generations=max(0, len(self.past) - 1),
            rows={name: len(rows) for name, rows in self.data.splits.items()},
            objectives=objectives_of(self.spec),
            scoring=str(self.spec.scoring),
            finetune=self.spec.finetune,
            baseline=self._member(now.baseline) if now.baseline else None,
            front=[self._member(candidate) for candidate in now.front],
            recommended=now.front[0].id if now.front else None,
            baselines={name: self._member(candidate) for name, candidate in now.baselines.items()},
            rejected=dict(rejected.most_common()),
            usage=Usage(**self.journal.usage(), seconds=seconds),
        )
        self.journal.set_fact("seconds", seconds)
        self.folder.write_result(result)
        return result

    def _member(self, candidate: Candidate) -> Member:
        values, test = candidate.score.values, self.standing.tests.get(candidate.id, Score())
        caveats = {"validation": candidate.score.caveats, "test": test.caveats}
        return Member(
            id=candidate.id,
            text=text_of(Instruction.of(candidate.genome), self.data),
            objectives={name: values[name] for name in self.spec.objectives if name in values},
            validation={name: value for name, value in values.items() if name not in ("length", "perplexity")},
            test=dict(test.values),
            caveats={split: dict(counts) for split, counts in caveats.items() if counts},
            generation=candidate.generation,
            operator=candidate.operator,
            parents=list(candidate.parents),
            model=self.standing.models.get(candidate.id),
        )
