"""The search of the `prompt` recipe: its founders, and which operator suits which parents."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from numpy.random import Generator

from evoray.methods.prompt.archive import CALIBRATION, LABEL_WORDS, PromptArchive
from evoray.methods.prompt.brief import Brief
from evoray.methods.prompt.editing import Editor, differences
from evoray.methods.prompt.label_words import LabelWords
from evoray.methods.prompt.lessons import Mistakes, some_wrong_rows
from evoray.methods.prompt.passages import has_structure
from evoray.methods.prompt.placing import homes_of_rules
from evoray.methods.prompt.race import Race
from evoray.methods.prompt.reflection import Reflector
from evoray.methods.prompt.rewriting import Rewriter
from evoray.methods.prompt.scoring import Scorer
from evoray.methods.prompt.spec import PromptSpec
from evoray.methods.prompt.task import objectives_of
from evoray.prompts.genome import has_mark, model_of
from evoray.prompts.operators import Operators, pick
from evoray.prompts.task import MANY_LABELS
from evoray.search.adaptive import Adaptive, Operator
from evoray.search.budget import Exhausted
from evoray.search.interfaces import GIVEN, Birth, Candidate, Genome, Rejected, digest
from evoray.search.racing import presumed

FOCUS = 0.8
"""The share of parents that are among the most accurate, since that end of the front is the hard one."""
REFLECTIONS = 0.7
"""The share of births that are reflections, where the operator is capable."""
WRITTEN = ("reflection", "added rule", "rephrasing", "question", "shortening", "crossover")
"""The operators whose children the operator model writes."""


def method_of(spec: PromptSpec, writer: Operators, race: Race, archive: PromptArchive) -> Adaptive:
    editor, mistakes = Editor(writer.data, writer.pool, spec.examples, spec.protected()), race.scorer.mistakes
    rewriter = Rewriter(writer, editor, mistakes, spec.operator.embedded)
    if spec.has_full_brief():
        operators = _for_a_capable_model(
            Reflector(writer, editor, race, Brief(spec, writer.data), lambda: archive.failed)
        )
    else:
        operators = _for_a_small_model(rewriter)
    operators += _for_label_scoring(spec, rewriter, race.scorer) + _without_a_model(spec, editor, writer, mistakes)
    operators = [replace(each, make=partial(_if_affordable, each.make)) for each in operators]

    # Each model is a niche, or one that does badly with the start would never get a prompt that suits it.
    settings = spec.population, race.offspring, archive.state or {}, archive.limits, FOCUS, model_of
    return Raced(founders_of(spec), operators, objectives_of(spec), *settings, race=race, worded=archive.worded)


@dataclass(kw_only=True)
class Raced(Adaptive):
    race: Race
    worded: Callable[[], Collection[str]]
    """The ids of the prompts for which label words have been chosen."""

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Birth]:
        """Label words gain most of all changes, so each new leader gets them, beside the births that are drawn."""
        births, leader = super().propose(population, rng), max(map(presumed, population), key=self._quality)
        for each in self.operators if births else ():
            if each.name == LABEL_WORDS and each.suits(leader) and leader.id not in self.worded():
                self._asked[each.name] += 1
                births.append(Birth(each.name, (leader,), partial(each.make, leader)))
        return births

    async def screen(self, parents: Sequence[Candidate], children: list[Candidate]) -> list[Candidate]:
        return await self.race.screen(parents, children)

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """A parent that has been a finalist is among the children, with its full score.

        Beside calibrated prompts, a start without offsets does not breed. Its children would chase the model's bias.
        """
        latest = list({digest(each.genome): each for each in (*parents, *children)}.values())
        return super().select([], [each for each in latest if each.genome.get("calibrated")] or latest, rng)

    def _quality(self, candidate: Candidate) -> float:
        return candidate.score.values[self.objectives[0].name]


def founders_of(spec: PromptSpec) -> list[Birth]:
    """The starts, each of them calibrated and on the other models, and what `start_from` has brought."""
    starts, flag = spec.starts(), {"calibrated": True} if spec.calibrate else {}
    moved = [start | {"task_model": each.name} for start in starts for each in spec.models]
    named = [*((each, GIVEN) for each in starts), *((each | flag, CALIBRATION) for each in starts)]
    named += [(each | flag, "other model") for each in moved]
    named += [(each.genome() | flag, "earlier run") for each in spec.inherited]
    births: dict[str, Birth] = {}
    for genome, operator in named:
        births.setdefault(digest(genome), Birth.of(genome, operator))
    return list(births.values())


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

    def can_reflect(parent: Candidate) -> bool:
        return _errs(parent) and bool(rewriter.stretches(parent))

    return [
        Operator("reflection", rewriter.reflect, 1, can_reflect, weight=0.5),
        Operator("added rule", rewriter.add_rule, 1, can_add, weight=0.5),
        Operator("rephrasing", rewriter.rephrase, 1, rewriter.stretches, weight=3),
    ]


def _for_label_scoring(spec: PromptSpec, rewriter: Rewriter, scorer: Scorer) -> list[Operator]:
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
