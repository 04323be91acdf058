"""The driver's part in a search for adapters: it grades the replies that the actors write."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import fmean
from typing import Any

import numpy as np
from scipy.special import log_softmax

from evoray.backends.batching import one_at_a_time
from evoray.data.dataset import Dataset, Row
from evoray.data.roles import validation_half
from evoray.engine import Context, Services
from evoray.evaluators.language_model.hosting import LanguageModelHost, Replies
from evoray.evaluators.language_model.task import TOKENS, tasks_of
from evoray.evaluators.prompt.grading import Grader
from evoray.evaluators.weight_store import WeightStore
from evoray.prompts.genome import FORMS, chat_prompt_of
from evoray.runtime.store import Stored
from evoray.search.candidates import Genome, Score
from evoray.search.evidence import of_strata
from evoray.search.outcomes import Evaluator, Outcome, Unscorable, columns, score_of
from evoray.spec.weights import DRIFT
from evoray.weights.merging import Merged
from evoray.weights.problem import FIRST_HALF, PICKING, ROW_LOSSES, Plan, quality_name, shares_of


class LanguageModelEvaluator(WeightStore, Evaluator):
    """A genome may have a prompt beside its weights. One without is asked with the task's own prompt."""

    def __init__(self, context: Context[Any], services: Services) -> None:
        super().__init__(context, services.actors)
        self.spec, self.tasks = context.spec, tasks_of(context.spec, context.sets)
        self.has_gradient = all(each.is_smooth for each in self.tasks.values())
        judge = (ask := services.backends.get("judge") or services.backends.get("operator")) and one_at_a_time(ask)
        self.graders = {n: Grader(t.spec, t.data, t.metrics, t.spec.rubrics, judge) for n, t in self.tasks.items()}
        self.first_set, first = next(iter(self.tasks.items()))
        self.examples, self.metrics = first.data.splits, first.metrics

    async def evaluate(self, genome: Genome, examples: Sequence[Row]) -> list[Outcome]:
        async def answer() -> list[Replies]:
            return (await self._answers(genome, await self.weights(genome), {self.first_set: examples}))[0]

        return await self._outcomes(*await self.despite_losses(answer))

    async def produce(self, genome: Genome, parents: Sequence[Stored], scored: bool) -> tuple[Score, Stored]:
        leads = partial(self._leads, (plan := Plan.of(genome)).aim)
        layers = await self.actors.converse(self.layers, LanguageModelHost.make, leads, plan, parents)
        return await self.judge(genome, layers, self.fitness_split) if scored else Score(), layers

    async def judge(self, genome: Genome, weights: Stored | Merged, split: str) -> Score:
        rows = {name: self._rows(task.data, split) for name, task in self.tasks.items()}
        answers, drift = await self._answers(genome, weights, rows)
        try:
            outcomes = {each.name: await self._outcomes(each) for each in answers}
        except Unscorable as unscorable:
            return Score(error=f"could not be scored, since {unscorable}")
        score = self._score(outcomes)
        if score.error:
            return score
        details = {
            key: value for key, value in score.details.items() if key != "columns" or split in ("test", "confirmation")
        }
        if split == "train" and self.spec.strategy == "merge" and "loss" in score.values and not score.unanswered:
            details[ROW_LOSSES] = [round(each.values["loss"], 6) for own in outcomes.values() for each in own]
        first = self._score({name: each[validation_half(len(each), "picking")] for name, each in outcomes.items()})
        if split == "validation" and first.values:
            details |= {FIRST_HALF: first.values, PICKING: first.values[quality_name(self.spec.metrics)]}
        return replace(
            score, values={**score.values, **({DRIFT: drift} if DRIFT in self.spec.objectives else {})}, details=details
        )

    def _rows(self, data: Dataset, split: str) -> Sequence[Row]:
        if split == "confirmation":
            return (rows := data.splits["validation"])[validation_half(len(rows), "confirmation")]
        return data.splits[split][: self.spec.fitness_rows if split == "train" else None]

    async def _answers(
        self, genome: Genome, weights: Stored | Merged, rows: Mapping[str, Sequence[Row]]
    ) -> tuple[list[Replies], float]:
        prompt = None if genome.keys().isdisjoint(FORMS) else chat_prompt_of(genome)
        return await self.actors.call(LanguageModelHost.answer, weights, rows, prompt)

    async def _outcomes(self, answered: Replies) -> list[Outcome]:
        """With the labels' log-probabilities, each outcome has a loss too."""
        task = self.tasks[answered.name]
        outcomes = await self.graders[answered.name].grade(answered.replies, answered.rows)
        bias = np.array([task.bias.get(label, 0) for label in task.data.labels])

        def with_loss(outcome: Outcome) -> Outcome:
            loss = -log_softmax(outcome.logprobs + bias)[task.data.labels.index(outcome.labels[0])]
            return replace(outcome, values={**outcome.values, "loss": float(loss)})

        return [with_loss(each) if each.logprobs else each for each in outcomes]

    async def _leads(self, weighting: Mapping[str, float], answered: Replies) -> list[float]:
        """How much better each row did than its mirror. Each objective counts in units of its own deviation."""
        names = [*self.tasks[answered.name].metrics, *(name for name in TOKENS if name in weighting)]
        leads = np.zeros(len(answered.rows) // 2)
        try:
            outcomes = await self._outcomes(answered)
        except Unscorable:
            return leads.tolist()
        is_known = ~np.reshape([each.unanswered for each in outcomes], (2, -1)).any(axis=0)
        weights = shares_of(weighting if not self.spec.data.sets else dict.fromkeys(names, 1.0), names)
        for name, column in columns(outcomes, names).items():
            gaps = np.subtract(*column.reshape(2, -1)) * is_known * (-1 if name in TOKENS else 1)
            leads += weights[name] * gaps / (np.sqrt(np.mean(gaps**2)) or 1)
        return leads.tolist()

    def _score(self, outcomes: Mapping[str, Sequence[Outcome]]) -> Score:
        """With several sets, a set's name stands for its metric, and plain names for the mean over the sets."""
        scores = {name: score_of(each, self.tasks[name].metrics, name) for name, each in outcomes.items()}
        if failed := [each for each in scores.values() if each.error]:
            return failed[0]
        first, quality = next(iter(scores.values())), quality_name(self.spec.metrics)
        shared = [name for name in first.values if all(name in each.values for each in scores.values())]
        values = {
            name: fmean(each.values[name] for each in scores.values())
            for name in shared
            if name != "cost" or name in self.spec.objectives
        }
        values |= {name: each.values[self.tasks[name].metrics[0]] for name, each in scores.items() if name}
        own = [np.mean(list(each.details["columns"].values()), axis=0) for each in scores.values()]
        table = (first.details["columns"] if len(scores) == 1 else {}) | {quality: of_strata(own).tolist()}
        values[quality] = values.get(quality, fmean(table[quality]))
        details: dict[str, Any] = {"columns": table}
        details["mistakes"] = [mistake for each in scores.values() for mistake in each.details["mistakes"]]
        starts = np.cumsum([0, *(each.rows for each in scores.values())]).tolist()
        unanswered = [
            start + place for start, each in zip(starts, scores.values(), strict=False) for place in each.unanswered
        ]
        caveats = sum((Counter(each.caveats) for each in scores.values()), Counter[str]())
        return Score(values, starts[-1], dict(caveats), details=details, unanswered=unanswered)
