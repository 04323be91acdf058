"""MOPO's algorithms 1 to 3: which prompts are combined and paraphrased, by which Layer-2 prompt, and who survives."""

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from itertools import chain, combinations, cycle, islice

import numpy as np
from numpy.random import Generator

from evoray.methods.mopo import layer2
from evoray.methods.mopo.layer2 import Template
from evoray.methods.mopo.problem import MopoProblem, rungs_of
from evoray.methods.mopo.spec import MopoSpec
from evoray.operators.text.template_requests import LAYER_2
from evoray.operators.text.templates import WORD_EDITS, TemplateEditor
from evoray.search import pareto, racing
from evoray.search.candidates import Candidate, Generation, Genome, Objective, Score
from evoray.search.loop import Strategy
from evoray.search.operators import Proposal, Rejected, shuffled
from evoray.search.turns import interleaved

CHILDREN = 3
"""How many children one operator call makes (footnote 7)."""

Call = list[Proposal]


def objectives_of(spec: MopoSpec) -> list[Objective]:
    return [Objective(name, maximize=True) for name in spec.objectives]


def ranked_by(candidates: Sequence[Candidate], by: str = "mean") -> list[Candidate]:
    """Sort by one value, the best first. Ties go to the shorter, then the older."""
    return sorted(candidates, key=lambda each: (-each.score.values[by], len(each.genome["text"]), each.generation))


def selection(candidates: Sequence[Candidate], spec: MopoSpec) -> list[Candidate]:
    """Section 3.5: NSGA-II, and each objective's best where that left it out."""
    kept = pareto.survivors(candidates, objectives_of(spec), spec.population)
    winners = [ranked_by(candidates, name)[0] for name in spec.objectives]
    return list({each.id: each for each in (*kept, *winners)}.values())


class Mopo(Strategy):
    def __init__(
        self, spec: MopoSpec, operators: TemplateEditor, problem: MopoProblem, last: Generation | None
    ) -> None:
        """`last` is the newest recorded generation, whose state is Layer 2."""
        self.spec, self.operators, self.finished = spec, operators, last.number if last else 0
        self.templates = [Template(**each) for each in last.state] if last else layer2.starting(spec.variation)
        self.problem, self._asked = problem, Counter[str]()

    def initial_population(self, rng: Generator) -> list[Proposal]:
        return [Proposal.of({"text": text}) for text in self.spec.instructions]

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        """All the calls of algorithms 2 and 3. The kinds take turns, so that `offspring` cuts each alike."""
        kinds: dict[str, Callable[..., Iterator[Call]]] = {"combine": self._combinations, "word": self._edits}
        kinds |= {kind: partial(self._rewrites, kind) for kind in ("sentence", "rule")}
        calls = [list(filter(None, kinds[kind](population, rng))) for kind in shuffled(self.spec.variation, rng)]
        in_turns = chain.from_iterable(interleaved(calls))
        proposals = list(islice(in_turns, self.spec.offspring))
        self._asked = Counter(proposal.operator for proposal in proposals)
        return proposals

    async def screen(self, parents: Sequence[Candidate], children: list[Candidate]) -> list[Candidate]:
        """Successive halving, in which the best means take turns with NSGA-II's choice."""
        raced, racers = {each.id: each for each in children}, children
        for rungs in range(2, len(rungs_of(self.spec)) + 1):
            hopes = [racing.presumed(each) for each in racers if each.score.dropped]
            orders = ranked_by(hopes), pareto.survivors(hopes, objectives_of(self.spec), len(hopes))
            best = list({each.id: each for each in interleaved(orders)}.values())[
                : math.ceil(len(hopes) / racing.FACTOR)
            ]
            racers = await racing.rescored(best, partial(self._after, rungs))
            raced |= {each.id: each for each in racers}
        return list(raced.values())

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        return selection([each for each in (*parents, *children) if each.score.values], self.spec)

    async def adapt(self, generation: Generation, rng: Generator) -> Generation:
        """Select Layer 2 by what its children achieved, and mutate it. The generation comes back with the result."""
        survivors = Counter(each.operator for each in generation.population if each.generation == generation.number)
        kept, rejections = layer2.selected(self.templates, self._asked, survivors), Counter(generation.rejections)

        async def mutant(kind: str, rng: Generator) -> list[Template]:
            known = layer2.tried(kept, kind)
            if any(each.kind == kind and each.parent and not each.births for each in kept):
                return []
            # A small operator may only ever repeat a wording, so the next best gets its turn.
            for parent in known:
                try:
                    text = await self.operators.mutate(kind, parent.text, rng)
                    if any(text == each.text for each in kept):
                        raise Rejected("duplicate")
                    return [Template(f"{kind}:{layer2.SIZE + generation.number}", kind, text, parent.id)]
                except Rejected as rejected:
                    rejections[f"{rejected} (in Layer 2)"] += 1
            return []

        mutants = await asyncio.gather(*map(mutant, LAYER_2, rng.spawn(len(LAYER_2))))
        self.templates, self.finished = [*kept, *chain.from_iterable(mutants)], generation.number
        return replace(generation, rejections=dict(sorted(rejections.items())), state=list(map(asdict, self.templates)))

    async def _after(self, rungs: int, child: Candidate) -> Score:
        return await self.problem.raced(child.genome, rungs)

    def _combinations(self, population: Sequence[Candidate], rng: Generator) -> Iterator[Call]:
        """Combine the best prompt of each objective, with no prompt twice. A single objective gives its best two."""
        winners: list[Candidate] = []
        for name in islice(cycle(self.spec.objectives), max(2, len(self.spec.objectives))):
            winners += [each for each in ranked_by(population, name) if each not in winners][:1]
        if not self.finished:
            winners = shuffled(population, rng)[: len(winners)]
        return self._calls("combine", shuffled(list(combinations(winners, 2)), rng))

    def _rewrites(self, kind: str, population: Sequence[Candidate], rng: Generator) -> Iterator[Call]:
        return self._calls(kind, [(parent,) for parent in _better_earlier(population, rng)])

    def _edits(self, population: Sequence[Candidate], rng: Generator) -> Iterator[Call]:
        for parent in _better_earlier(population, rng):
            edit = {move: partial(self.operators.edit, move, parent.genome["text"]) for move in WORD_EDITS}
            yield [_proposal(f"word:{move}", (parent,), make) for move, make in edit.items()]

    def _calls(self, kind: str, families: Sequence[tuple[Candidate, ...]]) -> Iterator[Call]:
        """Every family with every Layer-2 prompt, in an order in which both change from call to call."""
        templates = layer2.in_turn(self.templates, kind, self.finished + 1)
        write = self.operators.add_rule if kind == "rule" else self.operators.vary
        for shift in range(len(templates)):
            for place, parents in enumerate(families):
                template = templates[(shift + place) % len(templates)]
                make = partial(write, template.text, [parent.genome["text"] for parent in parents])
                yield [_proposal(template.id, parents, make)] * CHILDREN


def _better_earlier(population: Sequence[Candidate], rng: Generator) -> list[Candidate]:
    """A random order, in which the chance of coming next is inverse to the rank."""
    ranked, weights = ranked_by(population), 1 / np.arange(1, len(population) + 1)
    return [ranked[place] for place in rng.choice(len(ranked), len(ranked), replace=False, p=weights / weights.sum())]


def _proposal(operator: str, parents: tuple[Candidate, ...], make: Callable[[Generator], Awaitable[str]]) -> Proposal:
    async def genome(rng: Generator) -> Genome:
        return {"text": await make(rng)}

    return Proposal(operator, parents, genome)
