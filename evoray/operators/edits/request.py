"""What the operator is told when it is asked to change a text."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from evoray.formatting import shortened
from evoray.operators.edits.regions import END, START, regions_of
from evoray.operators.edits.replies import fenced
from evoray.search.candidates import Candidate, Objective
from evoray.search.outcomes import Outcome

OPENING = "You are improving a text that a program evaluates automatically."
LONG = 1500
"""A text with more characters that may change is changed by edits, and a shorter one is rewritten."""
FEEDBACK, CONTEXT, DIFF = 3000, 4000, 1500
"""The most characters of one feedback, of another part, and of a difference between two versions."""
DIRECTIONS = (
    "Fix the most important weakness that the evaluation shows.",
    "Make one focused change that should improve the scores.",
    "Improve something that the other attempts have not touched.",
    "Try a different approach to whatever limits the scores most.",
)
REPAIR = "This version failed. Keep its idea, and fix the cause of the failure."
BY_EDITS = """Say in one sentence what you change. Then give each change in this form, where the first lines are \
copied exactly from the current version and occur there only once:

<<<<<<< SEARCH
the old lines
=======
the new lines
>>>>>>> REPLACE"""
WHOLE = "Say in one sentence what you change. Then give the whole new version in one fenced code block."


@dataclass(frozen=True)
class Brief:
    goal: str | None
    objectives: Sequence[Objective]
    parent: Candidate
    part: str
    lessons: Sequence[tuple[str, Outcome]]
    """Examples, with the parent's outcome on each."""
    others: Sequence[Candidate]
    """Good candidates that are unlike the parent."""
    attempts: Sequence[Candidate]
    """The parent's children that did not gain."""
    direction: str

    def text(self) -> str:
        parts: Mapping[str, str] = self.parent.genome["parts"]
        own, name = parts[self.part], f" of `{self.part}`" if len(parts) > 1 else ""
        aims = ", then ".join(f"{'maximise' if each.maximize else 'minimise'} {each.name}" for each in self.objectives)
        sections = [f"{OPENING} The aim is to {aims}.", self.goal, f"The current version{name}:\n{fenced(own)}"]
        sections.append(f"Its result: {self._result(self.parent, FEEDBACK)}")
        for example, outcome in self.lessons:
            about = (
                f"On the example {shortened(example, FEEDBACK)}, it has {_values(outcome.values)}.\n" if example else ""
            )
            said = (
                outcome.answer and f"Its output: {outcome.answer}",
                outcome.remarks.get(self.part),
                outcome.feedback,
            )
            sections.append(about + "\n".join(shortened(each, FEEDBACK) for each in said if each))
        for other in (each for each in parts if each != self.part):
            sections.append(
                f"`{other}` is evaluated with it, and stays as it is:\n{fenced(shortened(parts[other], CONTEXT))}"
            )
        for title, group in (("Another good version", self.others), ("An attempt that did not help", self.attempts)):
            for each in group:
                if changes := _changes(own, each.genome["parts"][self.part]):
                    sections.append(
                        f"{title} ({self._result(each, 300)}) differs like this:\n{fenced(changes, 'diff')}"
                    )
        regions = regions_of(own)
        if regions:
            sections.append(f"Change only the lines between {START} and {END}, and keep both markers.")
        if any(example for example, _ in self.lessons):
            sections.append("It has to work on other examples too, so do not special-case these.")
        sections += [self.direction, BY_EDITS if len("".join(regions) or own) > LONG else WHOLE]
        return "\n\n".join(each.strip() for each in sections if each and each.strip())

    def _result(self, candidate: Candidate, most: int) -> str:
        if candidate.score.error:
            return shortened(candidate.score.details.get("feedback") or candidate.score.error, most)
        return _values(candidate.score.values) or "no better on the first examples"


def _values(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {value:.6g}" for name, value in values.items())


def _changes(old: str, new: str) -> str:
    lines = list(difflib.unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))
    return shortened("\n".join(lines[2:]), DIFF)
