"""The `custom` method, as the engine sees it."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from evoray.engine import (
    USER_CODE,
    Archive,
    Context,
    Definition,
    Evolution,
    Host,
    Progress,
    Services,
    Sets,
    View,
    Workload,
)
from evoray.errors import InputError
from evoray.methods.custom.problem import Hosted, objectives_of, operator_of, parents_of
from evoray.methods.custom.spec import CustomSpec
from evoray.search.adaptive import Adaptive
from evoray.search.interfaces import Birth, Candidate, Genome, Score, digest
from evoray.spec.functions import imported


class CustomEvolution(Evolution):
    """It serves as its own `problem`, and hands each genome to an actor for scoring."""

    def __init__(self, context: Context[CustomSpec], archive: Archive, services: Services) -> None:
        self.context, self.archive, self.actors, self.problem = context, archive, services.actors, self

    def method(self) -> Adaptive:
        spec, size = self.context.spec, self.context.spec.population
        operators = [operator_of(name.partition(":")[2], imported(name, "variation")) for name in spec.variation]
        makers = [Birth(each.name, (), each.make) for each in operators if not each.parents]
        founders = [makers[place % len(makers)] for place in range(size)]
        return Adaptive(founders, operators, self.context.objectives, size, lambda: size, self.archive.state or {})

    async def score(self, genome: Genome, name: str = "score") -> Score:
        compute = partial(self.actors.call, Hosted.score, name, genome)
        return await self.context.journal.once(digest(genome, name), compute)

    async def score_on(self, member: Candidate, split: str) -> Score:
        return await self.score(member.genome, "test") if _has_test(self.context.spec) else Score()


class CustomArchive(Archive):
    def describe(self, member: Candidate) -> dict[str, Any]:
        return {"genome": member.genome["value"]}

    def findings(self) -> dict[str, Any]:
        return super().findings() | {"operators": self.state or {}}


class CustomView(View):
    def genome_text(self, genome: Genome, sets: Sets) -> str:
        return json.dumps(genome["value"], ensure_ascii=False)


def resolve(spec: CustomSpec, sets: Sets, progress: Progress) -> CustomSpec:
    problem = imported(spec.problem, "problem")
    aims = getattr(problem, "objectives", None)
    if not (isinstance(aims, Mapping) and aims and set(aims.values()) <= {"max", "min"} and hasattr(problem, "score")):
        raise InputError('problem: expected a class with score(genome), and objectives = {NAME: "max" or "min"}.')
    parents = [parents_of(imported(name, "variation")) for name in spec.variation]
    if not {0} < set(parents) <= {0, 1, 2}:
        raise InputError(
            "variation: expected a function (rng) that makes a founder, and functions (parent, rng) or "
            f"(first, second, rng) that make a child. These take {[each + 1 for each in parents]} arguments."
        )
    progress.say(f"Search: about {spec.population * (spec.generations + 1):,} candidates for {', '.join(aims)}.")
    return spec


def host(context: Context[CustomSpec]) -> Host:
    from evoray.runtime.code import carry_code

    for name in context.spec.variation:
        imported(name, "variation")
    carry_code([problem := imported(context.spec.problem, "problem")])
    return Host(partial(Hosted, problem), USER_CODE)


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
    memory=lambda spec: USER_CODE,
    host=host,
)
