"""The check that a start's answers can be read at all, before a search is paid for."""

from collections import Counter
from collections.abc import Awaitable, Callable

from evoray.backends.chat import NO_ROOM
from evoray.formatting import tally
from evoray.search.candidates import Genome, Stalled
from evoray.search.outcomes import Outcome, Unscorable
from evoray.spec.text import TaskSpec

NEARLY_ALL = 0.9
SHOWN_REPLIES, SHOWN_CHARACTERS = 3, 160


async def check_starts(spec: TaskSpec, first_outcomes: Callable[[Genome], Awaitable[list[Outcome]]]) -> None:
    """End the run unless one of the starts gets answers that can be matched, on its first few rows."""
    for start in spec.starts():
        try:
            answered = [each for each in await first_outcomes(start) if not each.unanswered]
        except Unscorable as unscorable:
            raise Stalled(f"The starting point cannot be scored: {unscorable}.") from None
        if len(unmatched := [each for each in answered if each.unmatched]) < NEARLY_ALL * len(answered):
            return
    reasons = Counter(each.caveats[0] for each in unmatched)
    replies = list(dict.fromkeys(each.answer[:SHOWN_CHARACTERS] for each in unmatched))[:SHOWN_REPLIES]
    finding = f"The start's answers match nothing. Of its first {len(answered)} rows: {tally(reasons)}. It replied:"
    advice = f"{_advice(spec, reasons.most_common(1)[0][0])} `evoray resume` takes these keys too."
    raise Stalled("\n".join([finding, *(f"  {reply!r}" for reply in replies), advice]))


def _advice(spec: TaskSpec, reason: str) -> str:
    alone = "for the answer alone, as in 'instructions=[\"... Reply with the answer alone.\"]'"
    alone = alone if spec.instructions else "for the answer alone in your prompt"
    if reason == NO_ROOM:
        return f"Set a higher model.max_tokens, or ask {alone}."
    if spec.match == "label":
        return f"Name the labels and ask {alone}, or give them the model's own words with data.labels."
    return f"Ask {alone}, or compare answers in another way with match."
