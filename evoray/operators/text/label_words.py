"""The operator that chooses the words to score for the labels. One call for a row tells how likely every word is."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import permutations

import numpy as np
from numpy.random import Generator

from evoray.backends.chat import Request
from evoray.evaluators.judge import visible
from evoray.evaluators.prompt.likelihoods import Table, begin_alike, label_shares, soft_answers
from evoray.evaluators.prompt.scoring import Scorer
from evoray.operators.text import requests
from evoray.operators.text.rewriting import named_in
from evoray.operators.text.writer import Writer
from evoray.prompts.genome import words_of
from evoray.search.candidates import Candidate
from evoray.search.operators import Child, Rejected

NAME = re.compile(r"[^\W\d_]{2,20}(?:[ /-][^\W\d_]{2,20})?")
"""What may stand for a label: one word or two."""
REPLIES, REPLY_TOKENS, NAMES = 2, 16, 4
"""How often the operator model is asked about each label, the tokens of a reply, and the most names that are taken."""
ANSWERS = ("yes", "no", "maybe")
"""A model may have learnt a task with two or three labels as a question, and know no name for any label."""
STARTS, SWEEPS = 3, 2
TRUST = 0.5
"""The share of their lead on the rows that chose them which new words are expected to keep."""


class LabelWords:
    def __init__(self, writer: Writer, scorer: Scorer) -> None:
        self.writer, self.scorer, self.spec, self.labels = writer, scorer, scorer.spec, writer.data.labels
        self.shares = label_shares(writer.data) if self.spec.calibrate else None
        self._asking, self._known = asyncio.Lock(), list[list[str]]()

    async def choose(self, parent: Candidate, rng: Generator) -> Child:
        """The parent with the words that do best together on a few train rows."""
        async with self._asking:
            options = self._known = self._known or await self._options()
        answers = self._answers()
        words = list(dict.fromkeys(word for own in (*options, answers) for word in own))
        table, truths = await self.scorer.word_table(parent.genome, words)
        if not truths:
            raise Rejected("no train row was answered")
        accuracy = partial(self._accuracy, table, truths)
        best = _ascended(accuracy, [list(map(words.index, own)) for own in options])
        best = max([best, *(list(map(words.index, each)) for each in permutations(answers) if each)], key=accuracy)
        chosen = {label: words[place] for label, place in zip(self.labels, best, strict=True) if words[place] != label}
        genome = {name: each for name, each in parent.genome.items() if name != "words"}
        old = [
            words.index(w if w in words else label) for label, w in words_of(parent.genome, self.writer.data).items()
        ]
        return Child(genome | ({"words": chosen} if chosen else {}), lead=TRUST * (accuracy(best) - accuracy(old)))

    def _answers(self) -> Sequence[str]:
        """The `ANSWERS` that may stand for the labels, in any order. Labels that are such words keep their meaning."""
        is_free = set(ANSWERS).isdisjoint(map(str.casefold, self.labels))
        return ANSWERS[: len(self.labels)] if is_free and len(self.labels) <= len(ANSWERS) else ()

    async def _options(self) -> list[list[str]]:
        """Each label and its other names, for an embedded model also with capitals. No two labels share a word."""
        names = await asyncio.gather(*map(self._names, self.labels))
        claims, options = Counter(name for own in names for name in own), list[list[str]]()
        for label, own in zip(self.labels, names, strict=True):
            others = [each for each in self.labels if each != label]
            own = [name for name in own if claims[name] == 1 and not named_in(name, others)]
            if self.spec.is_embedded():
                words = [label, label.title(), *own[:NAMES], *map(str.title, own[: NAMES // 2])]
            else:
                taken = [*others, *(word for earlier in options for word in earlier)]
                words = [label, *(name for name in own[:NAMES] if not any(begin_alike([name, t]) for t in taken))]
            options.append([word for word in dict.fromkeys(words) if word not in others])
        return options

    async def _names(self, label: str) -> list[str]:
        turns = requests.other_names(label, [label, *(each for each in self.labels if each != label)])
        asked = (Request(turns, REPLY_TOKENS, self.writer.temperature, self.spec.seed + n) for n in range(REPLIES))
        names = []
        for reply in await asyncio.gather(*map(self.writer.ask, asked)):
            # A list that is cut off is whole up to its last comma.
            names += visible(reply).text.split(",")[: -1 if reply.cut_off else None]
        return [name for name in dict.fromkeys(each.strip(" .").lower() for each in names) if NAME.fullmatch(name)]

    def _accuracy(self, table: Table, truths: Sequence[int], columns: list[int]) -> float:
        return float(soft_answers(table[:, columns], truths, self.shares)[np.arange(len(truths)), truths].mean())


def _ascended(accuracy: Callable[[list[int]], float], options: Sequence[Sequence[int]]) -> list[int]:
    """One of each label's `options`, by a coordinate ascent from all first ones, all second ones and so on."""

    def ascent(columns: list[int]) -> list[int]:
        for label, own in [*enumerate(options)] * SWEEPS:
            columns = max(([*columns[:label], each, *columns[label + 1 :]] for each in own), key=accuracy)
        return columns

    return max((ascent([own[min(n, len(own) - 1)] for own in options]) for n in range(STARTS)), key=accuracy)
