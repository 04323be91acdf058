"""A classifier whose genome maps words to labels, scored on the rows of a table."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Literal

from numpy.random import Generator

from evoray.data.dataset import Dataset, Row
from evoray.data.roles import with_confirmation
from evoray.engine import Archive, Context, Definition, Evolution, Progress, Services, Sets, read_sets
from evoray.search.adaptive import Adaptive
from evoray.search.candidates import Candidate, Genome, Objective
from evoray.search.loop import Strategy
from evoray.search.operators import Operator, Proposal, Rejected, pick
from evoray.search.outcomes import Evaluator, Outcome
from evoray.spec.common import ONLY_SET, Data, Spec

OBJECTIVES = [Objective("accuracy", maximize=True), Objective("words", maximize=False)]


class KeywordsSpec(Spec):
    method: Literal["keywords"] = "keywords"
    data: Data


def words_in(row: Row, data: Dataset) -> list[str]:
    return re.findall(r"[a-z]{3,}", " ".join(row[column] for column in data.inputs).lower())


class Votes(Evaluator):
    def __init__(self, data: Dataset) -> None:
        self.data, self.examples, self.metrics = data, data.splits, ["accuracy"]

    async def evaluate(self, genome: Genome, examples: Sequence[Row]) -> list[Outcome]:
        return [self._outcome(genome["keywords"], row) for row in examples]

    def _outcome(self, keywords: dict[str, str], row: Row) -> Outcome:
        votes = Counter(keywords[word] for word in words_in(row, self.data) if word in keywords)
        answer = votes.most_common(1)[0][0] if votes else ""
        return Outcome(answer, {"accuracy": float(answer == row[self.data.target]), "words": len(keywords)})


def add_word(parent: Candidate, rng: Generator, data: Dataset) -> Genome:
    row = pick(data.splits["lessons"], rng)
    if not (words := words_in(row, data)):
        raise Rejected("the row has no words")
    return {**parent.genome, "keywords": {**parent.genome["keywords"], pick(words, rng): row[data.target]}}


def union(first: Candidate, second: Candidate, rng: Generator) -> Genome:
    return {**first.genome, "keywords": {**second.genome["keywords"], **first.genome["keywords"]}}


class KeywordsEvolution(Evolution):
    def __init__(self, context: Context[KeywordsSpec], archive: Archive, services: Services) -> None:
        super().__init__(context, Votes(context.data))
        self.spec, self.data, self.archive = context.spec, context.data, archive

    def strategy(self) -> Strategy:
        operators = [Operator("add word", partial(add_word, data=self.data)), Operator("union", union, 2)]
        founders = [Proposal.of({"keywords": {}})]
        return Adaptive(founders, operators, OBJECTIVES, self.spec.population, self.archive.state)


def read_data(spec: KeywordsSpec, progress: Progress) -> Sets:
    sets = read_sets({ONLY_SET: spec.data}, spec.seed, progress)
    return {name: with_confirmation(data, 1 / 2) for name, data in sets.items()}


DEFINITION = Definition(
    spec=KeywordsSpec,
    objectives=lambda spec: OBJECTIVES,
    evolution=KeywordsEvolution,
    archive=lambda context: Archive(context, "accuracy"),
    read_data=read_data,
)
