"""How often the judge prefers the reply that people have rated higher."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from evoray.backends.chat import Ask, rough_tokens
from evoray.data.dataset import Dataset, Rated
from evoray.evaluators.comparison import Entry, Preference, in_both_orders
from evoray.evaluators.prompt.decoding import rating_estimate
from evoray.prompts.instruction import fields
from evoray.prompts.spec import PromptTask
from evoray.search.candidates import digest
from evoray.search.evidence import interval

AGREEMENT = "task: the judge's agreement"
MOST_PAIRS, BUDGET_SHARE = 100, 0.1


async def agreement(ask: Ask, spec: PromptTask, data: Dataset) -> dict[str, Mapping[str, float]]:
    """For each rubric, the `mean` over so many `pairs`, with its interval from `low` to `high`. A tie counts half."""
    entries = [
        [Entry(fields(row, data.inputs, data), reply) for row, reply, _ in pair] for pair in _pairs(data)[:MOST_PAIRS]
    ]
    tokens = fmean([rough_tokens(repr(pair)) for pair in entries] or [0])
    cost, caps = rating_estimate(spec.judge, tokens) * (2 * len(spec.judged())), spec.caps()
    room = min([MOST_PAIRS, *(BUDGET_SHARE * caps[unit] / getattr(cost, unit) for unit in caps if getattr(cost, unit))])
    found: dict[str, Mapping[str, float]] = {}
    for name, rubric in spec.judged().items():
        async with asyncio.TaskGroup() as tasks:
            asked = [tasks.create_task(in_both_orders(ask, rubric, *pair)) for pair in entries[: int(room)]]
        values = [each.value for task in asked if isinstance(each := task.result(), Preference)]
        if len(values) > 1:
            low, high = interval(values)
            found[name] = {"mean": fmean(values), "low": max(0, low), "high": min(1, high), "pairs": len(values)}
    return found


def agreement_in_words(found: Mapping[str, Mapping[str, float]]) -> list[str]:
    return [
        f"For {name}, the judge agrees with your ratings on {each['mean']:.0%} of {each['pairs']:.0f} pairs of replies "
        f"(95% interval {each['low']:.0%} to {each['high']:.0%})."
        + (" That is not clearly above chance, so revise the rubric or the judge." if each["low"] <= 0.5 else "")
        for name, each in found.items()
    ]


def _pairs(data: Dataset) -> list[tuple[Rated, Rated]]:
    """Each reply is in at most one pair, with the better one first. Replies to the same input come before others."""
    by_question = defaultdict[str, list[Rated]](list)
    for each in data.rated:
        by_question[data.question(each[0])].append(each)
    same = [pair for group in by_question.values() for pair in _best_with_worst(group)]
    paired = {id(each) for pair in same for each in pair}
    others = _best_with_worst([each for each in data.rated if id(each) not in paired])
    return [*sorted(same, key=digest), *sorted(others, key=digest)]


def _best_with_worst(rated: Sequence[Rated]) -> list[tuple[Rated, Rated]]:
    ranked = sorted(rated, key=lambda each: -each[2])
    return [(better, worse) for better, worse in zip(ranked, ranked[::-1], strict=True) if better[2] > worse[2]]
