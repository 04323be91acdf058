"""The operators for a prompt, in groups by what they need, each with the parents that it suits."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.random import Generator

from evoray.backends.chat import Ask
from evoray.evaluators.prompt.scoring import Scorer
from evoray.operators.text.brief import Attempt, Brief
from evoray.operators.text.editing import Editor, differences
from evoray.operators.text.label_words import LabelWords
from evoray.operators.text.lessons import Mistake, Mistakes, some_wrong_rows
from evoray.operators.text.reflection import Reflector
from evoray.operators.text.rewriting import Rewriter
from evoray.operators.text.writer import Writer
from evoray.prompts.genome import has_mark
from evoray.prompts.passages import has_structure
from evoray.prompts.placing import homes_of_rules
from evoray.prompts.spec import PromptTask
from evoray.prompts.task import MANY_LABELS
from evoray.search.budget import Exhausted
from evoray.search.candidates import Candidate, Genome
from evoray.search.operators import Child, Operator, Rejected, made, pick

REFLECTIONS = 0.7
"""The share of children that are reflections, where the operator is capable."""
WRITTEN = ("reflection", "added rule", "rephrasing", "question", "shortening", "crossover")
"""The operators whose children the operator model writes."""
LABEL_WORDS = "label words"


def operators_of(
    spec: PromptTask,
    ask: Ask,
    scorer: Scorer,
    failed: Callable[[], Sequence[Attempt]],
    is_budget_short: Callable[[], bool],
    lead_on: Callable[[Genome, Sequence[Mistake]], Awaitable[float]],
) -> list[Operator]:
    """All operators that suit the spec and its operator model. `Reflector` describes the last three arguments."""
    writer = Writer(ask, data := scorer.data, spec.operator.temperature, False, spec.examples)
    editor = Editor(data, writer.pool, spec.examples, spec.protected())
    rewriter = Rewriter(writer, editor, scorer.mistakes, spec.operator.embedded)
    if spec.has_full_brief():
        reflector = Reflector(writer, editor, scorer, Brief(spec, data), failed, is_budget_short, lead_on)
        operators = for_a_capable_model(reflector)
    else:
        operators = for_a_small_model(rewriter)
    operators += for_label_scoring(spec, rewriter, scorer) + without_a_model(spec, editor, writer, scorer.mistakes)
    return [replace(each, make=partial(_if_affordable, each)) for each in operators]


def for_a_capable_model(reflector: Reflector) -> list[Operator]:
    editor = reflector.editor

    def can_reflect(parent: Candidate) -> bool:
        return _errs(parent) and bool(homes_of_rules(parent.genome, editor.data))

    return [
        Operator("reflection", reflector.reflect, 1, can_reflect, REFLECTIONS),
        Operator("shortening", reflector.shorten, 1, lambda parent: editor.stretches(parent.genome)),
        Operator("crossover", reflector.cross, 2, reflector.differing),
    ]


def for_a_small_model(rewriter: Rewriter) -> list[Operator]:
    def can_add(parent: Candidate) -> bool:
        return _errs(parent) and bool(homes_of_rules(parent.genome, rewriter.editor.data))

    def can_reflect(parent: Candidate) -> bool:
        return _errs(parent) and bool(rewriter.stretches(parent))

    return [
        Operator("reflection", rewriter.reflect, 1, can_reflect, weight=0.5),
        Operator("added rule", rewriter.add_rule, 1, can_add, weight=0.5),
        Operator("rephrasing", rewriter.rephrase, 1, rewriter.stretches, weight=3),
    ]


def for_label_scoring(spec: PromptTask, rewriter: Rewriter, scorer: Scorer) -> list[Operator]:
    """Such a model needs no list of the labels, and can be scored on other words for them."""
    data = rewriter.editor.data
    if spec.scoring != "labels" or data.options or not all(sum(map(str.isalpha, each)) > 1 for each in data.labels):
        return []

    def is_plain(parent: Candidate) -> bool:
        return len(rewriter.stretches(parent)) == 1 and not has_structure(parent.genome["definition"])

    operators = []
    if "definition" in spec.starts()[0]:
        operators.append(Operator("question", rewriter.ask_anew, 1, is_plain, weight=5))
    if len(data.labels) <= MANY_LABELS and spec.scores_every_label(data):
        choose = LabelWords(rewriter.writer, scorer).choose
        operators.append(Operator(LABEL_WORDS, choose, 1, lambda parent: parent.operator != LABEL_WORDS, weight=0.5))
    return operators


def without_a_model(spec: PromptTask, editor: Editor, writer: Writer, mistakes: Mistakes) -> list[Operator]:
    data, start = editor.data, spec.starts()[0]
    # A row's answer is no example for a step of a program, unless the user has marked a place for it.
    most = spec.examples if "parts" not in start or has_mark(start["parts"], data) else 0
    is_instruction = "definition" in start

    def edit(name: str, change: Callable[[Genome, Generator], Genome], suits: Callable[[Genome], object]) -> Operator:
        return Operator(name, lambda parent, rng: change(parent.genome, rng), 1, lambda parent: suits(parent.genome))

    async def mistake_as_example(parent: Candidate, rng: Generator) -> Genome:
        wrong = [row for row, _ in await some_wrong_rows(mistakes, parent.genome, rng)]
        return editor.with_example(parent.genome, min(wrong, key=lambda row: len(writer.written(row))))

    def exchange(first: Candidate, second: Candidate, rng: Generator) -> Genome:
        return pick(differences(first.genome, second.genome), rng)

    def other_model(genome: Genome, rng: Generator) -> Genome:
        return {**genome, "task_model": pick([m.name for m in spec.models if m.name != genome["task_model"]], rng)}

    operators = [
        Operator("exchange", exchange, 2, lambda first, second: len(differences(first.genome, second.genome)) > 1),
        Operator("mistake as example", mistake_as_example, 1, lambda parent: most and _errs(parent)),
        edit("more examples", editor.add_examples, lambda genome: len(genome["examples"]) < most),
        edit("fewer examples", editor.drop_examples, lambda genome: genome["examples"]),
        edit("cut", editor.cut, editor.sentences),
    ]
    if is_instruction:
        operators.append(edit("label list", editor.list_labels, lambda genome: data.labels and not data.options))
    if is_instruction and not spec.pipeline:
        operators.append(edit("row order", editor.move_row, editor.can_move_row))
    if len(spec.models) > 1:
        operators.append(edit("other model", other_model, lambda genome: True))
    return operators


def _errs(parent: Candidate) -> bool:
    return bool(parent.score.details["mistakes"])


async def _if_affordable(operator: Operator, *arguments: Any) -> Child:
    """A cap rejects only this child, since the generation's other children may be finished and are worth keeping."""
    *parents, rng = arguments
    try:
        return await made(operator.propose(*parents), rng)
    except Exhausted:
        raise Rejected("over the budget") from None
