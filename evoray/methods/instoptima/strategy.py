"""InstOptima (Yang and Li, 2023), Algorithm 1: who mates with whom, by which operator, and who survives."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial

from numpy.random import Generator

from evoray.methods.instoptima.objectives import objectives_of
from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.operators.text.writer import Writer
from evoray.prompts.instruction import Instruction
from evoray.search import pareto
from evoray.search.candidates import Candidate, Genome
from evoray.search.loop import Strategy
from evoray.search.operators import Proposal, pick

NEWCOMER = "newcomer"
RANDOM_INSTRUCTIONS = 5
"""How many instructions the RanInstruct baseline draws (section 3.1)."""


@dataclass(frozen=True)
class InstOptima(Strategy):
    spec: InstOptimaSpec
    writer: Writer

    def initial_population(self, rng: Generator) -> list[Proposal]:
        """The starting instructions as they are, then their mutations, with examples from the train split."""
        given = self.spec.instructions

        async def vary(definition: str, rng: Generator) -> Instruction:
            instruction = Instruction(definition, self.writer.draw_examples(rng))
            return await self.writer.mutate_definition(instruction, "", rng)

        varied = [given[index % len(given)] for index in range(self.spec.population - len(given))]
        starts = [Proposal.of(Instruction(text).genome) for text in given]
        return starts + [_birth("founder", (), partial(vary, text)) for text in varied]

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        """Lines 4 to 24: each member in turn, a random mate, and a random operator. Then the newcomers."""
        proposals = [self._mate(population[j % len(population)], population, rng) for j in range(self.spec.population)]
        newcomers = rng.binomial(len(pareto.front(population, objectives_of(self.spec))), self.spec.replacement)
        return proposals + [self._invention(NEWCOMER, rng) for _ in range(newcomers)]

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """Lines 25 and 26. Newcomers then take the places of random members of the front (section 2.2).

        A replaced member only stops breeding: the result's front is taken over every candidate.
        """
        objectives = objectives_of(self.spec)
        bred = [child for child in children if child.operator != NEWCOMER]
        newcomers = [child for child in children if child.operator == NEWCOMER]
        population = pareto.survivors([*parents, *bred], objectives, self.spec.population)
        # Survivors come best first, so the front is their beginning.
        for place, newcomer in zip(rng.permutation(len(pareto.front(population, objectives))), newcomers, strict=False):
            population[place] = newcomer
        return population

    def baseline(self, name: str, rng: Generator) -> list[Proposal]:
        """The candidates of one of section 3.1's baselines, of which the best on validation is reported."""
        if name == "NoInstruct":
            return [Proposal.of(Instruction("").genome, name)]
        return [self._invention(name, rng) for _ in range(RANDOM_INSTRUCTIONS)]

    def _mate(self, first: Candidate, population: Sequence[Candidate], rng: Generator) -> Proposal:
        """An operator that could only return its first parent is left out of the draw."""
        second = pick([member for member in population if member is not first] or [first], rng)
        one, other, writer = Instruction.of(first.genome), Instruction.of(second.genome), self.writer
        scores = writer.scores(first)
        options = [_birth("definition mutation", (first,), partial(writer.mutate_definition, one, scores))]
        if one.definition != other.definition:
            make = partial(writer.cross_definitions, first, second)
            options.append(_birth("definition crossover", (first, second), make))
        if self.spec.examples:
            options.append(_birth("example mutation", (first,), partial(writer.mutate_examples, one, scores)))
        if any(example not in one.examples for example in other.examples):
            make = partial(writer.cross_examples, first, second)
            options.append(_birth("example crossover", (first, second), make))
        return pick(options, rng)

    def _invention(self, name: str, rng: Generator) -> Proposal:
        return _birth(name, (), partial(self.writer.invent, pick(self.spec.instructions, rng)))


def _birth(
    operator: str, parents: tuple[Candidate, ...], make: Callable[[Generator], Awaitable[Instruction]]
) -> Proposal:
    async def genome(rng: Generator) -> Genome:
        return (await make(rng)).genome

    return Proposal(operator, parents, genome)
