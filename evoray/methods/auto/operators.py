"""The operators of an `auto` search: those of a prompt, applied within a system, and those for retrieval."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from numpy.random import Generator

from evoray.data.dataset import Dataset
from evoray.evaluators.system.genome import changed, query_of
from evoray.methods.auto.spec import AutoSpec
from evoray.prompts.passages import LABEL_LIST
from evoray.prompts.task import MANY_LABELS
from evoray.search.candidates import Candidate, Genome
from evoray.search.operators import Child, Operator, made, pick

Layers = Callable[[Genome], Sequence[int]]
COUNTS = (1, 2, 4, 8, 16, 32)
SHORTLISTS = (3, 5, 10)


def within_a_system(operator: Operator, layers: Layers) -> Operator:
    """The operator sees only its parents' queries, and the child keeps the first parent's stages."""

    def queries(parents: Sequence[Candidate]) -> list[Candidate]:
        return [replace(each, genome=query_of(each.genome)) for each in parents]

    async def make(*arguments: Any) -> Child:
        *parents, rng = arguments
        child, stages = await made(operator.propose(*queries(parents)), rng), parents[0].genome
        own, layer = layers(child.genome), stages.get("readout")
        # Another model has other layers, or none.
        readout = (layer if layer in own else max(own, default=None)) if layer else None
        return replace(child, genome=changed(child.genome, student=stages.get("student"), readout=readout))

    return replace(operator, make=make, suits=lambda *parents: operator.suits(*queries(parents)))


def system_operators(spec: AutoSpec, data: Dataset, has_student: bool) -> list[Operator]:
    def retrieval(parent: Candidate, rng: Generator) -> Genome:
        counts, own = [None, *(n for n in COUNTS if n <= spec.retrieved)], parent.genome.get("retrieved")
        count = pick([each for each in counts if each != own], rng) if own else min(4, spec.retrieved)
        return changed(parent.genome, retrieved=count)

    def shortlist(parent: Candidate, rng: Generator) -> Genome:
        """The shortlist replaces the instruction's list of all labels."""
        genome = changed(
            parent.genome, shortlist=pick([n for n in SHORTLISTS if n != parent.genome.get("shortlist")], rng)
        )
        return _redefined(genome, LABEL_LIST.sub("", genome.get("definition", "")))

    def _redefined(genome: Genome, definition: str) -> Genome:
        is_free = "definition" in genome and all(text in definition for text in spec.protected())
        return changed(genome, definition=definition) if is_free else genome

    def can_empty(parent: Candidate) -> bool:
        return "readout" in parent.genome and bool(parent.genome.get("definition")) and not spec.protected()

    operators = [
        Operator("empty prompt", lambda parent, rng: changed(parent.genome, definition=""), 1, can_empty, weight=0.2)
    ]
    if spec.retrieved:
        # Examples multiply the cost of a readout and rarely improve it, so it tries the empty prompt first.
        operators.append(Operator("retrieval", retrieval, 1, lambda parent: not can_empty(parent)))
    if has_student and len(data.labels) > MANY_LABELS:
        operators.append(Operator("shortlist", shortlist))
    return operators
