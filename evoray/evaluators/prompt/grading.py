"""The one scorer of rows: from the task model's replies to an outcome for each row."""

import asyncio
import json
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from statistics import fmean, mode
from typing import Any

from evoray.backends.chat import NO_ROOM, Ask, Reply
from evoray.backends.meter import cost
from evoray.data.cells import without_thoughts
from evoray.data.dataset import Dataset, Row
from evoray.evaluators.comparison import TIE, Entry, against_the_start
from evoray.evaluators.judge import rate
from evoray.evaluators.prompt.tools import as_calls, with_blame
from evoray.matching import Matcher
from evoray.matching.metrics import TEXT_METRICS, answer_metrics, further_metrics, text_metrics
from evoray.prompts.instruction import fields
from evoray.prompts.schemas import name_of_field
from evoray.prompts.task import is_open_ended, match_of
from evoray.search.budget import Spend
from evoray.search.outcomes import Outcome, Unscorable
from evoray.spec.functions import tried
from evoray.spec.language_model import Model
from evoray.spec.text import TaskSpec

EXPECTED = {"label": "label", "number": "number", "set": "list", "json": "JSON", "exact": "answer that stands alone"}
EXPECTED |= {"math": "final answer", "sql": "SQL query"}


def functions_of(names: Sequence[str], data: Dataset) -> dict[str, Callable[..., Any]]:
    """Load the user's own metric functions among `names`, and try each on one row."""
    row = data.splits["train"][0]
    expected = "an answer and its row to a number, or to a number and a text of feedback"
    trial = partial(_call_metric, answer=data.accepted(row)[0] or row[data.inputs[0]], row=row)
    return {name: tried(name, trial, expected) for name in names if ":" in name}


def costs_of(spec: TaskSpec, replies: Sequence[Reply], models: Sequence[Model]) -> dict[str, float]:
    """The tokens and cost of a row's replies, without the discount for cached input, which depends on the order."""
    pairs = zip(models, replies, strict=True)
    spend = sum((cost(model, reply.input_tokens, reply.output_tokens) for model, reply in pairs), Spend())
    return {"tokens": spend.tokens, "cost": spend.usd if spec.is_priced() else spend.tokens}


class Grader:
    def __init__(
        self,
        spec: TaskSpec,
        data: Dataset,
        measured: Sequence[str],
        rubrics: Mapping[str, str] | None = None,
        judge: Ask | None = None,
    ) -> None:
        self.spec, self.data, self.measured, self.judge = spec, data, measured, judge
        self.matcher, self.functions = Matcher(match_of(spec, data), data), functions_of(measured, data)
        self.rubrics = {name: text for name, text in (rubrics or {}).items() if name in measured}
        self.counts_calls = spec.REPORTS_CALLS or "calls" in measured
        self.has_schemas = bool(spec.request_fields({}))
        self.with_rouge = not set(TEXT_METRICS).isdisjoint(measured)
        # An exact match that is not the first metric may well fail on every row, as that of a summary does.
        kind = self.matcher.kind
        self.needs_a_match = measured[0] in (*answer_metrics(kind), *further_metrics(kind, data))
        self._calling = ThreadPoolExecutor(1)
        """The user's functions run in one thread, so they need not be thread-safe."""
        self.is_strict = True
        """Whether rows that all fail make their prompt unscorable. That is wrong for rows picked for being hard."""

    async def grade(self, replies: Sequence[Reply], rows: Sequence[Row], rivals: Sequence[Reply] = ()) -> list[Outcome]:
        """A refused row counts as wrong, since leaving it out would let a prompt win on the few that remain.

        Without true answers, the judge compares each reply with the start's, which are the `rivals`.
        """
        has_failed = all(each.failure and not each.cut_off for each in replies)
        if self.is_strict and (has_failed or all(each.unanswered for each in replies)):
            raise Unscorable(f"no row was answered: {mode(reply.failure for reply in replies)}")
        outcomes = list(map(self._outcome, replies, rows))
        if self.rubrics or self.functions:
            async with asyncio.TaskGroup() as tasks:
                rating = [tasks.create_task(self._rated(*each)) for each in zip_longest(outcomes, rows, rivals)]
            outcomes = [task.result() for task in rating]
        # A call that failed was not billed, which must not make its prompt look cheap.
        costs = [self._costs(reply) if reply.input_tokens else {} for reply in replies]
        defaults = {name: fmean([each[name] for each in costs if each] or [0]) for name in self._costs(Reply())}
        if self.counts_calls:
            defaults["calls"] = 1
        for name in (*self.rubrics, *self.functions):
            known = [each.values[name] for each in outcomes if name in each.values and not each.unanswered]
            if self.is_strict and not known:
                raise Unscorable(mode(caveat for each in outcomes for caveat in each.caveats))
            defaults[name] = min([0, *known])
        return [
            replace(
                each,
                values=defaults | costs[place] | dict(each.values),
                caveats=[*each.caveats, "input shortened to fit"] if replies[place].shortened else list(each.caveats),
            )
            for place, each in enumerate(outcomes)
        ]

    def _costs(self, reply: Reply) -> dict[str, float]:
        timed = {"latency": reply.seconds} if "latency" in self.measured else {}
        return costs_of(self.spec, [reply], [self.spec.model]) | timed

    def _outcome(self, reply: Reply, row: Row) -> Outcome:
        if self.data.tools:
            return with_blame(self._matched(as_calls(reply), row), reply.calls, json.loads(row[self.data.target]))
        outcome = self._matched(reply, row)
        if self.has_schemas and self.data.fields:
            wrong = (name for name in self.data.fields if outcome.values.get(f"{name}_accuracy") == 0)
            return replace(outcome, remarks={name_of_field(name): "This field is wrong." for name in wrong})
        return replace(outcome, values={}) if is_open_ended(self.spec, self.data) else outcome

    def _matched(self, reply: Reply, row: Row) -> Outcome:
        answer = _said(reply)
        match, expected = self.matcher(answer, row, reply.cut_off), EXPECTED[self.matcher.kind]
        values = {"accuracy": float(match.right), **match.metrics}
        values |= text_metrics(self.data.accepted(row), answer) if self.with_rouge else {}
        labels = (row[self.data.target], match.label) if self.matcher.kind == "label" else ()
        logprobs = [reply.logprobs[label] for label in self.data.labels] if reply.logprobs and labels else []
        outcome = Outcome(answer, values, match.feedback, labels, fields=match.fields, logprobs=logprobs)
        if reply.failure and (reply.unanswered or not reply.cut_off):
            caveats = [f"unanswered: {reply.failure}"]
            return replace(outcome, caveats=caveats, unanswered=reply.unanswered, refused=not reply.unanswered)
        if reply.cut_off and not match.found:
            unmatched = not answer or self.needs_a_match
            caveat, feedback = NO_ROOM if unmatched else "answer cut off", "The answer was too long, and was cut off."
            return replace(outcome, caveats=[caveat], feedback=feedback, unmatched=unmatched)
        if not answer or (self.needs_a_match and not match.found):
            caveat = f"answered with no {expected}" if self.needs_a_match else "empty reply"
            return replace(outcome, caveats=[caveat], feedback=f"The reply has to give one {expected}.", unmatched=True)
        return outcome

    async def _rated(self, outcome: Outcome, row: Row, rival: Reply | None) -> Outcome:
        """The outcome with the judge's values and those of the user's metric functions added."""
        answer, unanswered = outcome.answer, outcome.unanswered
        values, caveats, feedback = dict(outcome.values), list(outcome.caveats), [outcome.feedback]
        for name, rubric in self.rubrics.items():
            judged = await (self._compared(answer, row, rubric, rival) if rival else self._rating(answer, row, rubric))
            if isinstance(judged, Reply):
                caveats.append(f"not rated for {name}: {judged.failure}")
                unanswered |= judged.unanswered
            else:
                values[name] = judged[0]
                feedback.append(judged[1])
        for name, function in self.functions.items():
            try:
                values[name], remark = await asyncio.wrap_future(
                    self._calling.submit(_call_metric, function, answer, row)
                )
            except Exception as error:
                remark = f"{type(error).__name__}: {error}"
                caveats.append(f"{name} failed with {type(error).__name__}")
            feedback.append(remark)
        remarks = " ".join(filter(None, feedback))
        return replace(outcome, values=values, caveats=caveats, feedback=remarks, unanswered=unanswered)

    async def _rating(self, answer: str, row: Row, rubric: str) -> tuple[float, str] | Reply:
        assert self.judge
        question, truth = fields(row, self.data.inputs, self.data), self.data.accepted(row)[0]
        shown = f"{answer}\n\nIt answers:\n{question}\n\nA good answer: {truth}"
        rating = await rate(self.judge, rubric, shown) if answer else 1
        return rating if isinstance(rating, Reply) else ((rating - 1) / 4, f"Rated {rating} of 5 for this: {rubric}")

    async def _compared(self, answer: str, row: Row, rubric: str, rival: Reply) -> tuple[float, str] | Reply:
        assert self.judge
        if rival.unanswered:
            return rival
        question = fields(row, self.data.inputs, self.data)
        found = await against_the_start(self.judge, rubric, Entry(question, answer), Entry(question, _said(rival)))
        if isinstance(found, Reply):
            return found
        verb = "ties with" if found.value == TIE else "beats" if found.value > TIE else "loses to"
        return found.value, found.reason and f"This reply (A) {verb} the start's (B). {found.reason}"


def _said(reply: Reply) -> str:
    return "" if reply.failure else without_thoughts(reply.text)


def _call_metric(function: Callable[..., Any], answer: str, row: Row) -> tuple[float, str]:
    returned = function(answer, dict(row))
    value, feedback = returned if isinstance(returned, tuple) else (returned, "")
    if not math.isfinite(value):
        raise ValueError(f"it returned {value}")
    return float(value), str(feedback or "")
