"""The operators for a capable model. Each gives it a full brief, and gets back one change with its reason."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from evoray.backends.chat import Request
from evoray.data.scripts import words_of
from evoray.evaluators.prompt.scoring import Scorer
from evoray.operators.text.brief import Attempt, Brief
from evoray.operators.text.editing import Editor
from evoray.operators.text.lessons import Mistake, fair_sample, wrong_rows
from evoray.operators.text.patches import applied
from evoray.operators.text.writer import Writer
from evoray.prompts.genome import descriptions_of, evolving, texts_of
from evoray.prompts.placing import homes_of_rules
from evoray.search.candidates import Candidate, Genome
from evoray.search.operators import Child, Rejected

MISTAKES, BLOCKS, ATTEMPTS = 8, 3, 10
"""The most mistakes in a brief, blocks of train rows that are searched for them, and failed attempts in a brief."""
NEW_WORDS = 3
"""A mate with fewer words that the parent lacks has no idea to bring over."""
REPLY_TOKENS = 500


@dataclass(frozen=True)
class Reflector:
    writer: Writer
    editor: Editor
    scorer: Scorer
    brief: Brief
    failed: Callable[[], Sequence[Attempt]]
    """The attempts of finished generations that did not help, the latest last."""
    is_budget_short: Callable[[], bool]
    lead_on: Callable[[Genome, Sequence[Mistake]], Awaitable[float]]
    """The gain that is predicted for a child, from how it does on its parent's mistakes."""

    async def reflect(self, parent: Candidate, rng: Generator) -> Child:
        """The child is tried on the mistakes that it was written against, which tells more than any other few rows."""
        enough = MISTAKES // 2 if self.is_budget_short() else MISTAKES
        wrong = fair_sample(await wrong_rows(self.scorer.mistakes, parent.genome, rng, enough, BLOCKS), MISTAKES)
        # A pipeline that blames parts by name has them changed as often as it blames them.
        blamed = [name for _, outcome in wrong for name in outcome.remarks if name in evolving(parent.genome)]
        child = await self._proposal("reflection", parent, blamed, rng, wrong)
        return replace(child, lead=await self.lead_on(child.genome, wrong))

    async def shorten(self, parent: Candidate, rng: Generator) -> Child:
        free = [name for name, _ in self.editor.stretches(parent.genome)]
        child = await self._proposal("shortening", parent, free, rng)
        if sum(map(len, texts_of(child.genome).values())) >= sum(map(len, texts_of(parent.genome).values())):
            raise Rejected("not shorter")
        return child

    async def cross(self, first: Candidate, second: Candidate, rng: Generator) -> Child:
        return await self._proposal("crossover", first, self.differing(first, second), rng, mate=second)

    def differing(self, first: Candidate, second: Candidate) -> list[str]:
        """The names of the texts in which the second has something that the first lacks."""
        ours, stretches = texts_of(first.genome), self.editor.stretches(second.genome)
        return [
            name for name, stretch in stretches if len({*words_of(stretch.text)} - {*words_of(ours[name])}) >= NEW_WORDS
        ]

    async def _proposal(
        self,
        job: str,
        parent: Candidate,
        likely: Sequence[str],
        rng: Generator,
        wrong: Sequence[Mistake] = (),
        mate: Candidate | None = None,
    ) -> Child:
        """A program is changed in one part, which is drawn from the `likely` ones. A chat is changed anywhere.

        With descriptions, the text that takes a new rule is drawn too, and a message stays among the likely ones.
        """
        genome, homes = parent.genome, homes_of_rules(parent.genome, self.editor.data)
        if descriptions_of(genome):
            homes = [self._part([*likely, homes[0]] if likely else homes, rng)]
        names = (
            [self._part(likely or homes, rng)]
            if "parts" in genome
            else list(dict.fromkeys([*homes, *evolving(genome)]))
        )
        brief = self.brief.text(job, parent, names, wrong, self.failed()[-ATTEMPTS:], mate)
        reply = await self.writer.ask(
            Request((brief,), REPLY_TOKENS, self.writer.temperature, int(rng.integers(2**31)))
        )
        return applied(reply, genome, names, self.editor, [row for row, _ in wrong])

    def _part(self, names: Sequence[str], rng: Generator) -> str:
        """Each recent change that did not help halves the chance of its part, so that the others get their turns."""
        failures = Counter(name for each in self.failed()[-ATTEMPTS:] for name in each.texts)
        chances = np.array([0.5 ** failures[name] for name in names])
        return names[rng.choice(len(names), p=chances / chances.sum())]
