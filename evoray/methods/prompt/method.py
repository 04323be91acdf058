"""The search of the `prompt` recipe: its founders, and which operator suits which parents."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.random import Generator

from evoray.methods.prompt.brief import Attempt, Brief
from evoray.methods.prompt.editing import Editor, differences
from evoray.methods.prompt.lessons import Mistakes, some_wrong_rows
from evoray.methods.prompt.placing import homes_of_rules
from evoray.methods.prompt.reflection import Reflector
from evoray.methods.prompt.rewriting import Rewriter
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.task import objectives_of
from evoray.prompts.genome import has_mark, model_of
from evoray.prompts.operators import Operators, pick
from evoray.search.adaptive import Adaptive, Operator
from evoray.search.budget import Exhausted
from evoray.search.interfaces import GIVEN, Birth, Candidate, Genome, Rejected, digest

FOCUS = 0.5
"""Half of all parents are among the most accurate, since that end of the front is the hard one."""
REFLECTIONS = 0.7
"""The share of births that are reflections, where the operator is capable."""
WRITTEN = ("reflection", "added rule", "rephrasing", "new wording", "shortening", "crossover")
"""The operators whose children the operator model writes."""


def method_of(
    spec: PromptSpec,
    writer: Operators,
    mistakes: Mistakes,
    failed: Callable[[], Sequence[Attempt]],
    record: Any,
    offspring: Callable[[], int],
) -> Adaptive:
    editor = Editor(writer.data, writer.pool, spec.examples, spec.protected())
    if spec.has_full_brief():
        written = _for_a_capable_model(Reflector(writer, editor, mistakes, Brief(spec, writer.data), failed))
    else:
        written = _for_a_small_model(Rewriter(writer, editor, mistakes))
    operators = [*written, *_without_a_model(spec, editor, writer, mistakes)]
    operators = [replace(each, make=partial(_if_affordable, each.make)) for each in operators]
    # Each model is a niche, or one that does badly with the start would never get a prompt that suits it.
    settings = spec.population, offspring, record, spec.limits(), FOCUS, model_of
    return Adaptive(founders_of(spec), operators, objectives_of(spec), *settings)


def founders_of(spec: PromptSpec) -> list[Birth]:
    """The starts, each of them on the other models, and what `start_from` has brought."""
    starts = spec.starts()
    moved = [start | {"task_model": each.name} for start in starts for each in spec.models]
    named = [*((each, GIVEN) for each in starts), *((each, "other model") for each in moved)]
    named += [(each.genome(), "earlier run") for each in spec.inherited]
    first = {digest(genome): Birth.of(genome, operator) for genome, operator in reversed(named)}
    return [first[name] for name in dict.fromkeys(digest(genome) for genome, _ in named)]


async def _if_affordable(make: Callable[..., Awaitable[Any]], *arguments: object) -> Any:
    """A cap rejects only this birth, since the generation's other children may be finished and are worth keeping."""
    try:
        return await make(*arguments)
    except Exhausted:
        raise Rejected("over the budget") from None


def _errs(parent: Candidate) -> bool:
    return bool(parent.score.details["mistakes"])


def _for_a_capable_model(reflector: Reflector) -> list[Operator]:
    editor = reflector.editor

    def can_reflect(parent: Candidate) -> bool:
        return _errs(parent) and bool(homes_of_rules(parent.genome, editor.data))

    return [
        Operator("reflection", reflector.reflect, 1, can_reflect, REFLECTIONS),
        Operator("shortening", reflector.shorten, 1, lambda parent: editor.stretches(parent.genome)),
        Operator("crossover", reflector.cross, 2, reflector.differing),
    ]


def _for_a_small_model(rewriter: Rewriter) -> list[Operator]:
    def can_add(parent: Candidate) -> bool:
        return _errs(parent) and bool(homes_of_rules(parent.genome, rewriter.editor.data))

    return [
        Operator("reflection", rewriter.reflect, 1, lambda parent: _errs(parent) and rewriter.stretches(parent)),
        Operator("added rule", rewriter.add_rule, 1, can_add),
        Operator("rephrasing", rewriter.rephrase, 1, rewriter.stretches),
        Operator("new wording", rewriter.invent, 1, rewriter.stretches),
        Operator("shortening", rewriter.shorten, 1, rewriter.stretches),
        Operator("crossover", rewriter.cross, 2, rewriter.pairs),
    ]


def _without_a_model(spec: PromptSpec, editor: Editor, writer: Operators, mistakes: Mistakes) -> list[Operator]:
    data, start = editor.data, spec.starts()[0]
    # A row's answer is no example for a step of a program, unless the user has marked a place for it.
    most = spec.examples if "parts" not in start or has_mark(start["parts"], data) else 0
    is_instruction = "definition" in start

    def edit(name: str, change: Callable[[Genome, Generator], Genome], suits: Callable[[Genome], object]) -> Operator:
        async def make(parent: Candidate, rng: Generator) -> Genome:
            return change(parent.genome, rng)

        return Operator(name, make, 1, lambda parent: suits(parent.genome))

    async def mistake_as_example(parent: Candidate, rng: Generator) -> Genome:
        wrong = [row for row, _ in await some_wrong_rows(mistakes, parent.genome, rng)]
        return editor.with_example(parent.genome, min(wrong, key=lambda row: len(writer.written(row))))

    async def exchange(first: Candidate, second: Candidate, rng: Generator) -> Genome:
        return pick(differences(first.genome, second.genome), rng)

    def other_model(genome: Genome, rng: Generator) -> Genome:
        return {**genome, "task_model": pick([m.name for m in spec.models if m.name != genome["task_model"]], rng)}

    return [
        Operator("exchange", exchange, 2, lambda first, second: len(differences(first.genome, second.genome)) > 1),
        Operator("mistake as example", mistake_as_example, 1, lambda parent: most and _errs(parent)),
        edit("more examples", editor.add_examples, lambda genome: len(genome["examples"]) < most),
        edit("other example", editor.swap_example, lambda genome: genome["examples"]),
        edit("fewer examples", editor.drop_examples, lambda genome: genome["examples"]),
        edit("cut", editor.cut, editor.can_cut),
        *[edit("label list", editor.list_labels, lambda genome: data.labels)] * is_instruction,
        *[edit("row order", editor.move_row, editor.can_move_row)] * (is_instruction and not spec.pipeline),
        *[edit("other model", other_model, lambda genome: True)] * (len(spec.models) > 1),
    ]
