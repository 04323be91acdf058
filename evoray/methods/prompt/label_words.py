"""The operator that chooses the words to score for the labels. One call for a row tells how likely every word is."""

import asyncio
import re
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from evoray.endpoints.chat import Request
from evoray.methods.prompt.rewriting import named_in
from evoray.methods.prompt.scoring import Scorer
from evoray.prompts import replies, requests
from evoray.prompts.genome import words_of
from evoray.prompts.likelihoods import begin_alike, label_shares, soft_answers
from evoray.prompts.operators import Operators
from evoray.search.interfaces import Candidate, Genome, Reasoned, Rejected

NAME = re.compile(r"[^\W\d_]{2,20}(?:[ /-][^\W\d_]{2,20})?")
"""What may stand for a label: one word or two."""
REPLIES, REPLY_TOKENS, NAMES = 2, 16, 4
"""How often the operator model is asked about each label, the tokens of a reply, and the most names that are taken."""
SIMILAR = 8
"""The most words for a label that are taken from an embedded task model's own vocabulary."""
STARTS, SWEEPS = 3, 2
OPTIMISM = 0.05
"""How much better words do on the rows that chose them than on others."""


class LabelWords:
    def __init__(self, writer: Operators, scorer: Scorer, anchor_of: Callable[[Genome], Genome]) -> None:
        """`anchor_of` gives the best prompt for the same model that has been scored in full."""
        self.writer, self.scorer, self.spec, self.labels = writer, scorer, scorer.spec, writer.data.labels
        self.anchor_of, self.shares = anchor_of, label_shares(writer.data) if self.spec.calibrate else None
        self._asking, self._named = asyncio.Lock(), list[list[str]]()

    async def choose(self, parent: Candidate, rng: Generator) -> Reasoned:
        """The parent with the words that do best together on some train rows, and its lead there over the anchor."""
        async with self._asking:
            self._named = self._named or await asyncio.gather(*map(self._names, self.labels))
        options = self._options(await self.scorer.grading.similar_words(self.spec.role_of(parent.genome)))
        words, anchor = [word for own in options for word in own], self.anchor_of(parent.genome)
        accuracy, anchors = [await self._accuracy_of(each, words) for each in (parent.genome, anchor)]
        best = _ascended(accuracy, [list(map(words.index, own)) for own in options])
        chosen = {label: words[place] for label, place in zip(self.labels, best, strict=True) if words[place] != label}
        genome = {name: each for name, each in parent.genome.items() if name != "words"}
        old = [words.index(w if w in words else label) for label, w in words_of(anchor, self.writer.data).items()]
        return Reasoned(genome | ({"words": chosen} if chosen else {}), lead=accuracy(best) - OPTIMISM - anchors(old))

    def _options(self, similar: Sequence[Sequence[str]]) -> list[list[str]]:
        """Each label, its other names and the words `similar` to it. No two labels share a word."""
        claims, options = Counter(name for own in self._named for name in own), list[list[str]]()
        for label, named, near in zip(self.labels, self._named, similar, strict=True):
            others = [each for each in self.labels if each != label]
            taken = [*others, *(word for earlier in options for word in earlier)]
            named = [name for name in named if claims[name] == 1 and not named_in(name, others)][:NAMES]
            near = [word for word in near if NAME.fullmatch(word) and not named_in(word, others)][:SIMILAR]
            if self.spec.is_embedded():
                words = [label.title(), *named, *map(str.title, named[: NAMES // 2]), *near]
            else:
                words = [name for name in named if not any(begin_alike([name, word]) for word in taken)]
            options.append(list(dict.fromkeys([label, *(word for word in words if word not in taken)])))
        return options

    async def _names(self, label: str) -> list[str]:
        turns = requests.other_names(label, [label, *(each for each in self.labels if each != label)])
        asked = (Request(turns, REPLY_TOKENS, self.writer.temperature, self.spec.seed + n) for n in range(REPLIES))
        names = []
        for reply in await asyncio.gather(*map(self.writer.ask, asked)):
            # A list that is cut off is whole up to its last comma.
            names += replies.visible(reply).text.split(",")[: -1 if reply.cut_off else None]
        return [name for name in dict.fromkeys(each.strip(" .").lower() for each in names) if NAME.fullmatch(name)]

    async def _accuracy_of(self, genome: Genome, words: Sequence[str]) -> Callable[[list[int]], float]:
        """A function from the places of some `words`, one for each label, to the prompt's soft accuracy with them."""
        table, truths = await self.scorer.word_table(genome, words)
        if not truths:
            raise Rejected("no train row was answered")
        rows = np.arange(len(truths))
        return lambda columns: float(soft_answers(table[:, columns], truths, self.shares)[rows, truths].mean())


def _ascended(accuracy: Callable[[list[int]], float], options: Sequence[Sequence[int]]) -> list[int]:
    """One of each label's `options`, by a coordinate ascent from all first ones, all second ones and so on."""

    def ascent(columns: list[int]) -> list[int]:
        for label, own in [*enumerate(options)] * SWEEPS:
            columns = max(([*columns[:label], each, *columns[label + 1 :]] for each in own), key=accuracy)
        return columns

    return max((ascent([own[min(n, len(own) - 1)] for own in options]) for n in range(STARTS)), key=accuracy)
