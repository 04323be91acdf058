"""From the outcomes of a system's stages to those of the whole, and to what each stage contributes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from evoray.search.candidates import Score
from evoray.search.outcomes import Outcome, mark, score_of

SPENT = ("calls", "tokens", "cost")


@dataclass(frozen=True)
class Stage:
    name: str
    outcomes: Mapping[int, Outcome]
    """The outcome of each row that reaches this stage, by its position."""
    clocks: Sequence[str] = ()
    """The names under which the time of its local work is recorded."""


def outcomes_of(stages: Sequence[Stage]) -> list[Outcome]:
    """A row gets the answer of the last stage that it reaches, and the costs of all of them."""
    outcomes = []
    for place in stages[0].outcomes:
        met = [stage.outcomes[place] for stage in stages if place in stage.outcomes]
        spent = {name: sum(each.values.get(name, 0) for each in met) for name in SPENT}
        last = next((each for each in met if each.unanswered), met[-1])
        outcomes.append(replace(last, values={**last.values, **spent}))
    return outcomes


def system_score(
    stages: Sequence[Stage], names: Sequence[str], length: int, seconds: Callable[[Sequence[str]], float]
) -> Score:
    """`length` is that of the prompt. The score's details have the figures of the `stages`."""
    outcomes = [replace(each, values={**each.values, "length": length}) for each in outcomes_of(stages)]
    if (score := score_of(outcomes, names)).error:
        return score
    if score.unanswered and len(stages[-1].outcomes) < len(outcomes):
        # Rows that are passed on are harder and costlier than the rest, whose mean would flatter the cascade.
        first = stages[0].outcomes.values()
        counted = [replace(each, unanswered=own.unanswered) for each, own in zip(outcomes, first, strict=True)]
        score = replace(score_of(counted, names), unanswered=score.unanswered)
    # A value that is the same by design on every row gets no interval.
    for name in ("length", *(each for each in SPENT if not score.values[each])):
        score.details["columns"].pop(name, None)
    figures = []
    for stage, following in zip(stages, [*stages[1:], Stage("", {})], strict=True):
        answered = [each for place, each in stage.outcomes.items() if place not in following.outcomes]
        known = [mark(each, names[0]) for each in answered if not each.unanswered]
        figures.append(
            {
                "name": stage.name,
                "reached": len(stage.outcomes) / len(outcomes),
                "answered": len(answered) / len(outcomes),
                "quality": fmean(known) if known else None,
                "cost": fmean([each.values.get("cost", 0) for each in stage.outcomes.values()] or [0]),
                "milliseconds": round(1000 * seconds(stage.clocks), 2) or None,
            }
        )
    return replace(score, details={**score.details, "stages": figures})
