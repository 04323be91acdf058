"""A text's recorded outcomes: on the examples of the search, on held-out ones, and in repeats that measure noise."""

import asyncio
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from statistics import fmean

from evoray.engine import Context, Services
from evoray.evaluators.function import Function, outcome_of
from evoray.formatting import shortened
from evoray.methods.text.examples import Examples
from evoray.methods.text.spec import ONLY_PART, AnyTextSpec
from evoray.search.candidates import Crashed, Genome, Score, digest
from evoray.search.outcomes import Outcome

CHECKS = 3
"""The repeats that show whether a function is noisy, and that pick a challenger among the finalists."""
LESSONS = 8
"""How many train examples a candidate is evaluated on at a time, for the operator to learn from."""
SLOWEST = "seconds of the start"
LEAST_TIMEOUT, PATIENCE = 30, 20
KEPT_CHARACTERS = 6000


def repeats_of(spec: AnyTextSpec, examples: Examples) -> int:
    """About 40 evaluations for each member and purpose, or a twentieth of `budget.calls`."""
    evaluations = min(40, (spec.budget.calls or math.inf) / 20)
    return spec.repeats or min(10, max(4, math.ceil(evaluations / len(examples.validation))))


class Scorer:
    def __init__(self, context: Context[AnyTextSpec], services: Services) -> None:
        self.context, self.spec, self.examples = context, context.spec, Examples.of(context.sets)
        self.function, self.start = Function(context, services), {"parts": self.spec.texts}
        self._searched = {*self.examples.train, *self.examples.validation}

    async def outcomes(self, genome: Genome, examples: Sequence[str], repeat: object = None) -> list[Outcome]:
        """The examples spread over the actors. A failed one has no values, and its error is its caveat and feedback."""
        async with asyncio.TaskGroup() as tasks:
            running = [tasks.create_task(self._outcome(genome, example, repeat)) for example in examples]
        return [task.result() for task in running]

    async def fitness(self, genome: Genome) -> Score:
        """The lessons are evaluated now too, so that breeding need not wait for them."""
        validation = self.examples.validation
        outcomes = await self.outcomes(genome, list(dict.fromkeys([*validation, *self.lessons(genome)])))
        return failure_in(outcomes) or replace(self._score(await self.outcomes(genome, validation)), details={})

    async def on(self, genome: Genome, examples: Sequence[str]) -> Score:
        return self._score(await self.outcomes(genome, examples))

    async def repeated(self, genome: Genome, purpose: str, count: int) -> Score:
        """The score of new passes over the validation examples. Each pass counts as one row."""
        async with asyncio.TaskGroup() as tasks:
            passes = [
                tasks.create_task(self.outcomes(genome, self.examples.validation, [purpose, number]))
                for number in range(count)
            ]
        failure = failure_in([outcome for each in passes for outcome in each.result()])
        return failure or self._score([Outcome(values=means_of(each.result())) for each in passes])

    async def is_noisy(self, genome: Genome) -> bool:
        again, first = await self.repeated(genome, "check", CHECKS), await self.on(genome, self.examples.validation)
        columns = again.details.get("columns", {})
        return bool(again.error or first.error) or any(
            {*column} != {first.values[name]} for name, column in columns.items()
        )

    def lessons(self, genome: Genome, turn: int = 0) -> Sequence[str]:
        """Train examples that differ from candidate to candidate, or all of them where they are validation too."""
        train = self.examples.train
        if len(train) <= LESSONS or train == self.examples.validation:
            return train
        first = int(digest(genome), 16) + turn * LESSONS
        return [train[(first + step) % len(train)] for step in range(LESSONS)]

    def _score(self, outcomes: Sequence[Outcome]) -> Score:
        if failure := failure_in(outcomes):
            return failure
        columns = {name: [each.values[name] for each in outcomes] for name in self.spec.measured}
        return Score(means_of(outcomes), len(outcomes), details={"columns": columns})

    async def _outcome(self, genome: Genome, example: str, repeat: object) -> Outcome:
        async def compute() -> Score:
            try:
                outcome = await self._evaluated(genome, example)
            except Crashed as crashed:
                outcome = Outcome(feedback=f"The evaluation {crashed}.", caveats=[str(crashed)])
            # A failure of the start, or one after the search, is not recorded, so that it can be tried again.
            is_final = genome == self.start or repeat is not None or example not in self._searched
            error = outcome.caveats[0] if outcome.caveats and is_final else None
            return Score(rows=1, error=error, details={name: each for name, each in asdict(outcome).items() if each})

        return Outcome(**(await self.context.trials.once(genome, example, repeat, compute=compute)).details)

    async def _evaluated(self, genome: Genome, example: str) -> Outcome:
        parts, journal = genome["parts"], self.context.journal
        arguments = [parts if self.spec.parts else parts[ONLY_PART], *([json.loads(example)] if example else [])]
        call = await self.function(arguments, 1, self._timeout(genome), self.spec.memory)
        error, details = call.error, call.details
        if not error:
            if genome == self.start:
                journal.set_fact(SLOWEST, max(call.seconds, journal.fact(SLOWEST, 0)))
            try:
                return self._read(call.value, {"length": sum(map(len, parts.values())), "latency": call.seconds})
            except (ValueError, TypeError) as invalid:
                error = f"returned no score: {str(invalid)[:300]}"
        printed = f"The end of its output:\n{call.printed}" if call.printed.strip() else ""
        feedback = "\n".join(filter(None, [f"The evaluation {error}.", details, printed]))
        return Outcome(feedback=shortened(feedback, KEPT_CHARACTERS), caveats=[error])

    def _read(self, result: object, measured: Mapping[str, float]) -> Outcome:
        outcome = outcome_of(result, self.spec.measured, measured)
        answer, feedback = (shortened(each, KEPT_CHARACTERS) for each in (outcome.answer, outcome.feedback))
        return Outcome(answer, outcome.values, feedback)

    def _timeout(self, genome: Genome) -> float:
        """An evaluation also ends just after the search's time, so that it leaves its actor to the confirmation."""
        spec, budget = self.spec, self.context.gateway.budget
        usual = max(LEAST_TIMEOUT, PATIENCE * self.context.journal.fact(SLOWEST, 0))
        own = spec.timeout or (math.inf if genome == self.start else usual)
        left = 60 * max(0, budget.left("minutes") + min(1, budget.caps.get("minutes", 0) / 8)) + 1
        return min(own, left)


def failure_in(outcomes: Sequence[Outcome]) -> Score | None:
    """One failure fails the candidate, since any score in its place could make failing worthwhile."""
    if not (failed := next((each for each in outcomes if each.caveats), None)):
        return None
    return Score(error=failed.caveats[0], details={"feedback": failed.feedback})


def means_of(outcomes: Sequence[Outcome]) -> dict[str, float]:
    return {name: float(f"{fmean(each.values[name] for each in outcomes):.12g}") for name in outcomes[0].values}
