"""The train rows that a prompt gets wrong, from which reflections learn."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence

from numpy.random import Generator

from evoray.data.dataset import Dataset, Row
from evoray.formatting import shortened
from evoray.prompts.instruction import fields, shown
from evoray.search.candidates import Genome
from evoray.search.operators import Rejected, shuffled
from evoray.search.outcomes import Outcome, Unscorable
from evoray.search.turns import interleaved

Mistake = tuple[Row, Outcome]
Mistakes = Callable[[Genome, int], Awaitable[list[Mistake]]]
"""A prompt's mistakes in the block of train rows with that number."""
LESSONS = 3
"""Among how many blocks of train rows a reflection draws its first. With few, a parent's reflections share the cost."""
FEW = 3


async def wrong_rows(mistakes: Mistakes, genome: Genome, rng: Generator, enough: int, blocks: int) -> list[Mistake]:
    """Try a prompt on up to so many blocks, until it has made `enough` mistakes. They come in a random order."""
    first, found = int(rng.integers(LESSONS)), list[Mistake]()
    for lesson in range(first, first + blocks):
        try:
            found += [each for each in await mistakes(genome, lesson) if all(each[0] != row for row, _ in found)]
            found = [(row, outcome) for row, outcome in found if not outcome.refused]
        except Unscorable as unscorable:
            raise Rejected(str(unscorable)) from None
        if len(found) >= enough:
            break
    return shuffled(found, rng)


async def some_wrong_rows(mistakes: Mistakes, genome: Genome, rng: Generator) -> list[Mistake]:
    """A few mistakes from one block, for an operator that can do nothing without any."""
    if not (found := await wrong_rows(mistakes, genome, rng, 1, 1)):
        raise Rejected("no mistake to learn from")
    return found[:FEW]


def fair_sample(wrong: Sequence[Mistake], most: int) -> list[Mistake]:
    """The kinds of mistake take turns, so that a common one does not crowd out the others."""
    kinds = defaultdict[str, list[Mistake]](list)
    for row, outcome in wrong:
        confused = [(name, *pair) for name, pair in outcome.label_pairs.items() if pair[0] != pair[1]]
        kinds[repr((confused, outcome.caveats))].append((row, outcome))
    return interleaved(kinds.values())[:most]


def described(row: Row, outcome: Outcome, data: Dataset, part: str) -> str:
    """A mistake as an operator reads it, with the feedback for all parts and that for this `part`."""
    cut = {name: shortened(shown(row, name, data)) for name in row}
    feedback = " ".join(filter(None, map(shortened, (outcome.remarks.get(part, ""), outcome.feedback))))
    told = {"The model said": shortened(outcome.answer), "Right": cut[data.target], "Feedback": feedback}
    lines = (f"{title}: {text}" for title, text in told.items() if text)
    return "\n".join([fields(cut, data.inputs, data), *outcome.trace, *lines])
