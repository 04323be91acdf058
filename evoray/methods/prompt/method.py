"""The search of the `prompt` recipe: its founders, and which operator suits which parents."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.random import Generator

from evoray.methods.prompt.editing import Editor
from evoray.methods.prompt.rewriting import Rewriter
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.task import objectives_of
from evoray.prompts.instruction import Instruction
from evoray.search.adaptive import Adaptive, Operator
from evoray.search.budget import Exhausted
from evoray.search.interfaces import Birth, Candidate, Genome, Rejected

FOCUS = 0.5
"""Half of all parents are among the most accurate, since that end of the front is the hard one."""
WRITTEN = ("reflection", "added rule", "rephrasing", "new wording", "shortening", "crossover")
"""The operators whose children the operator model writes."""


def method_of(spec: PromptSpec, rewriter: Rewriter, record: Any, offspring: Callable[[], int]) -> Adaptive:
    founders = [Birth.of(Instruction(text).genome) for text in spec.instructions]
    operators = [replace(each, make=partial(_if_affordable, each.make)) for each in operators_of(spec, rewriter)]
    return Adaptive(founders, operators, objectives_of(spec), spec.population, offspring, record, spec.limits(), FOCUS)


async def _if_affordable(make: Callable[..., Awaitable[Genome]], *arguments: object) -> Genome:
    """A cap rejects only this birth, since the generation's other children may be finished and are worth keeping."""
    try:
        return await make(*arguments)
    except Exhausted:
        raise Rejected("over the budget") from None


def operators_of(spec: PromptSpec, rewriter: Rewriter) -> list[Operator]:
    data = rewriter.writer.data
    editor = Editor(data, rewriter.writer.pool, spec.examples, spec.frozen)

    def edit(name: str, change: Callable[[Genome, Generator], Genome], suits: Callable[..., object]) -> Operator:
        async def make(parent: Candidate, rng: Generator) -> Genome:
            return change(parent.genome, rng)

        return Operator(name, make, 1, suits)

    async def mistake_as_example(parent: Candidate, rng: Generator) -> Genome:
        wrong = [row for row, _ in await rewriter.wrong_rows(parent, rng)]
        return editor.with_example(parent.genome, min(wrong, key=lambda row: len(rewriter.writer.written(row))))

    async def exchange(first: Candidate, second: Candidate, rng: Generator) -> Genome:
        return {"definition": first.genome["definition"], "examples": second.genome["examples"]}

    def errs(parent: Candidate) -> bool:
        return bool(parent.score.details["mistakes"])

    def can_reflect(parent: Candidate) -> bool:
        return errs(parent) and bool(rewriter.parts(parent))

    def differ_in_both(first: Candidate, second: Candidate) -> bool:
        return all(first.genome[key] != second.genome[key] for key in first.genome)

    return [
        Operator("reflection", partial(rewriter.reflect, True), 1, can_reflect),
        Operator("added rule", partial(rewriter.reflect, False), 1, can_reflect),
        Operator("rephrasing", rewriter.rephrase, 1, rewriter.parts),
        Operator("new wording", rewriter.invent, 1, rewriter.parts),
        Operator("shortening", rewriter.shorten, 1, rewriter.parts),
        Operator("crossover", rewriter.cross, 2, rewriter.pairs),
        Operator("exchange", exchange, 2, differ_in_both),
        Operator("mistake as example", mistake_as_example, 1, lambda parent: spec.examples and errs(parent)),
        edit("more examples", editor.add_examples, lambda parent: len(parent.genome["examples"]) < spec.examples),
        edit("other example", editor.swap_example, lambda parent: parent.genome["examples"]),
        edit("fewer examples", editor.drop_examples, lambda parent: parent.genome["examples"]),
        edit("cut", editor.cut, rewriter.parts),
        edit("label list", editor.list_labels, lambda parent: data.labels),
        edit("row order", editor.move_row, lambda parent: not spec.pipeline and editor.can_move_row(parent.genome)),
    ]
