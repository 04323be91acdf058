"""The form of a reply, such as a bare label or `Answer: ...`, which the user's code may rely on."""

import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace

from evoray.data.cells import structure_in
from evoray.data.dataset import Dataset, Row
from evoray.prompts.genome import prompt_of
from evoray.search.budget import Facts
from evoray.search.candidates import Genome
from evoray.search.outcomes import Outcome
from evoray.spec.text import TaskSpec

BARE, CAPITALISED, JSON, FENCED, PROSE = "\0", "\1", "JSON", "fenced", "prose"
"""Other forms are the text around an answer, which stands in them as `BARE` or `CAPITALISED`."""
NUMBER = r"[-+]?\d(?:[\d.,/]*\d)?"
TEXTS = ("exact", "math", "sql")
"""The kinds of answer that can only be found in a reply where they are right."""
FORMS = "task: forms of reply"
AROUND = 24
"""The characters on either side of an answer that are part of a form. A longer text counts by its nearest words."""
USUAL, REGULAR = 0.1, 0.8
"""A usual form has this share of the start's replies. A program can rely on those only if they make up this much."""


def form_of(outcome: Outcome, match: str, accepted: Sequence[str]) -> str:
    """`accepted` are the row's true answers, by which the answer in a text is found."""
    reply = outcome.answer
    if outcome.unmatched or outcome.refused:
        return PROSE
    if "```" in reply:
        return FENCED
    if structure_in(reply) is not None:
        return JSON
    if match == "set":
        return PROSE if "\n" in reply or ":" in reply else BARE
    answers = outcome.labels[1:] if match == "label" else accepted
    pattern = NUMBER if match == "number" else "|".join(rf"(?<!\w){re.escape(each)}(?!\w)" for each in answers)
    if not (found := list(re.finditer(pattern, reply, re.IGNORECASE))):
        return BARE if match in TEXTS else PROSE
    last = found[-1]
    if match in TEXTS and not outcome.values.get("accuracy"):
        return BARE
    before, after = reply[: last.start()], reply[last.end() :]
    before = before if len(before) <= AROUND else "... " + " ".join(before.splitlines()[-1].split()[-2:])
    after = after if len(after) <= AROUND else " ".join(after.splitlines()[0].split()[:1]) + " ..."
    return before + (BARE if match == "number" or last[0] in answers else CAPITALISED) + after


def forms_to_keep(forms: Sequence[str], prompt: str, match: str) -> list[str]:
    """The forms that a program can read, if it was written for a `prompt` whose replies have these forms.

    The answer alone always does, unless the start replies with JSON, or with words or tags that its prompt asks for.
    """
    usual = [form for form, count in Counter(forms).items() if count >= USUAL * len(forms) and form != PROSE]
    if sum(form in usual for form in forms) < REGULAR * len(forms):
        usual = []
    plainest = JSON if match == "set" else BARE
    return sorted(usual if _is_asked_for(usual, prompt) else {*usual, plainest})


def _is_asked_for(forms: Collection[str], prompt: str) -> bool:
    pieces = (piece.strip(" .\n*").casefold() for form in forms for piece in re.split(f"[{BARE}{CAPITALISED}]", form))
    return JSON in forms or any(len(piece) > 2 and piece in prompt.casefold() for piece in pieces if piece != FENCED)


@dataclass(frozen=True)
class Forms:
    """The forms of reply that count as valid in a run. JSON has a rule of its own, and label scoring needs none."""

    spec: TaskSpec
    data: Dataset
    record: Facts

    async def learn(self, first_outcomes: Callable[[Genome], Awaitable[list[Outcome]]]) -> None:
        """Record the forms of the starts' replies to the first validation rows."""
        if self.spec.scoring != "generate" or self.spec.match == "json":
            return
        kept = set[str]()
        for start in self.spec.starts():
            pairs = zip(await first_outcomes(start), self.data.splits["validation"], strict=False)
            forms = [self._of(each, row) for each, row in pairs if not each.unanswered]
            kept.update(forms_to_keep(forms, prompt_of(start).text(self.data), str(self.spec.match)))
        self.record.set_fact(FORMS, sorted(kept))

    def with_validity(self, outcomes: Sequence[Outcome], rows: Sequence[Row]) -> list[Outcome]:
        if not (forms := self.record.fact(FORMS)):
            return list(outcomes)
        return [
            replace(each, values={**each.values, "validity": float(self._of(each, row) in forms)})
            for each, row in zip(outcomes, rows, strict=True)
        ]

    def _of(self, outcome: Outcome, row: Row) -> str:
        return form_of(outcome, str(self.spec.match), self.data.accepted(row))
