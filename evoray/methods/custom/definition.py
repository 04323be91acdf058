"""The `custom` method, as the engine sees it."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from evoray.engine import (
    USER_CODE,
    Archive,
    Context,
    Definition,
    Evolution,
    Host,
    Hosting,
    Progress,
    Services,
    Sets,
    View,
    Workload,
)
from evoray.errors import InputError
from evoray.evaluators.function import Function, host_of
from evoray.methods.custom.problem import Hosted, objectives_of, operator_of, parents_of
from evoray.methods.custom.spec import CustomSpec
from evoray.search.adaptive import Adaptive
from evoray.search.candidates import Candidate, Genome
from evoray.search.outcomes import Evaluator, Outcome, Unscorable
from evoray.spec.functions import imported


class ProblemEvaluator(Evaluator):
    """A problem has no rows. Its one example on each split is the name of the user's method to call."""

    def __init__(self, context: Context[CustomSpec], services: Services) -> None:
        self.examples = {"validation": ["score"]} | ({"test": ["test"]} if _has_test(context.spec) else {})
        self.function, self.names = Function(context, services), [each.name for each in context.objectives]

    async def evaluate(self, genome: Genome, examples: Sequence[str]) -> list[Outcome]:
        [method] = examples
        if (call := await self.function([method, genome["value"]], calls=0)).error:
            raise Unscorable(f"{method} {call.error}")
        needed = dict.fromkeys(self.names if method == "score" else (), math.nan) | call.value
        if odd := [name for name, value in needed.items() if not math.isfinite(value)]:
            raise Unscorable(f"{method} returned no finite {odd[0]}")
        return [Outcome(values=call.value)]


class CustomEvolution(Evolution):
    def __init__(self, context: Context[CustomSpec], archive: Archive, services: Services) -> None:
        super().__init__(context, ProblemEvaluator(context, services))
        self.archive = archive

    def strategy(self) -> Adaptive:
        spec, size = self.context.spec, self.context.spec.population
        operators = [operator_of(name.partition(":")[2], imported(name, "variation")) for name in spec.variation]
        makers = [each.propose() for each in operators if not each.parents]
        founders = [makers[place % len(makers)] for place in range(size)]
        return Adaptive(founders, operators, self.context.objectives, size, self.archive.state)


class CustomArchive(Archive):
    def describe(self, member: Candidate) -> dict[str, Any]:
        return {"genome": member.genome["value"]}

    def findings(self) -> dict[str, Any]:
        return {"operators": self.state or {}}


class CustomView(View):
    def genome_text(self, genome: Genome, sets: Sets) -> str:
        return json.dumps(genome["value"], ensure_ascii=False)


def resolve(spec: CustomSpec, sets: Sets, progress: Progress) -> CustomSpec:
    problem = imported(spec.problem, "problem")
    objectives = getattr(problem, "objectives", None)
    if not (
        isinstance(objectives, Mapping)
        and objectives
        and set(objectives.values()) <= {"max", "min"}
        and hasattr(problem, "score")
    ):
        raise InputError('problem: expected a class with score(genome), and objectives = {NAME: "max" or "min"}.')
    parents = [parents_of(imported(name, "variation")) for name in spec.variation]
    if not {0} < set(parents) <= {0, 1, 2}:
        raise InputError(
            "variation: expected a function (rng) that makes a founder, and functions (parent, rng) or "
            f"(first, second, rng) that make a child. These take {[each + 1 for each in parents]} arguments."
        )
    progress.say(f"Search: about {spec.population * (spec.generations + 1):,} candidates for {', '.join(objectives)}.")
    return spec


def host(context: Context[CustomSpec]) -> Host:
    for name in context.spec.variation:
        imported(name, "variation")
    problem = imported(context.spec.problem, "problem")
    return host_of(problem, partial(Hosted, problem))


def _has_test(spec: CustomSpec) -> bool:
    return hasattr(imported(spec.problem, "problem"), "test")


DEFINITION = Definition(
    spec=CustomSpec,
    objectives=lambda spec: objectives_of(imported(spec.problem, "problem")),
    evolution=CustomEvolution,
    archive=CustomArchive,
    view=CustomView,
    resolve=resolve,
    workload=lambda spec, sets: Workload(spec.population, spec.population, test_rows=_has_test(spec)),
    hosting=Hosting(lambda spec: USER_CODE, host),
)
