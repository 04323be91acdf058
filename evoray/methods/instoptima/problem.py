"""An instruction's objectives, from the actors' models or from an endpoint."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from evoray.data.dataset import Dataset, Row
from evoray.data.roles import with_confirmation, without_leaks
from evoray.endpoints.chat import Reply
from evoray.errors import InputError
from evoray.formatting import listed
from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.prompts.forms import Forms
from evoray.prompts.grading import Grader, Unscorable
from evoray.prompts.instruction import Instruction
from evoray.prompts.metrics import ROUGES, TEXT_METRICS, answer_metrics
from evoray.prompts.outcomes import Outcome, score_of
from evoray.prompts.task import match_of, resolve_task
from evoray.search.interfaces import Genome, Objective, Once, Score, digest
from evoray.search.racing import BLOCK_ROWS

MINIMIZED = ("performance", "length", "perplexity")
LEAST_SUM = 1e-3
"""The floor of the metrics' sum, which keeps `performance` finite where every metric is 0."""

Keep = Callable[[Mapping[str, bytes]], None]


@dataclass(frozen=True)
class Answered:
    replies: Sequence[Reply]
    shortened: int = 0
    shortened_in_training: int = 0
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The fine-tuned model, where it is to be kept."""


def resolve(spec: InstOptimaSpec, data: Dataset) -> InstOptimaSpec:
    """Check the spec against its data, and write down what was left to be inferred."""
    resolved = resolve_task(spec, data)
    known = (*MINIMIZED, *metrics_of(resolved, data))
    if unknown := [name for name in spec.objectives if name not in known]:
        raise InputError(f"objectives: {resolved.data.task} has no {listed(unknown)}. It has {', '.join(known)}.")
    return resolved


def rows_of(spec: InstOptimaSpec, data: Dataset) -> Dataset:
    """The search learns nothing from the outcomes of train rows, unless it fine-tunes on them."""
    return with_confirmation(without_leaks(data), 1 if spec.finetune == "none" else 1 / 2)


def objectives_of(spec: InstOptimaSpec) -> list[Objective]:
    return [Objective(name, maximize=name not in MINIMIZED) for name in spec.objectives]


def summed_metrics(spec: InstOptimaSpec, data: Dataset) -> tuple[str, ...]:
    """The metrics that `performance` combines: ROUGE for free text, and else those of matching the answer."""
    match = match_of(spec, data)
    if data.scale and match == "number":
        return ("closeness",)
    return ROUGES if match == "exact" and not data.options else answer_metrics(match)


def metrics_of(spec: InstOptimaSpec, data: Dataset) -> list[str]:
    """All metrics, and first the one that a challenger is confirmed by: the first among the objectives, if any."""
    known = dict.fromkeys((*summed_metrics(spec, data), "accuracy", *(() if data.labels else TEXT_METRICS)))
    return list(dict.fromkeys((*(name for name in spec.objectives if name in known), *known)))


Answer = Callable[[Instruction, Sequence[Row], str | None, bool], Awaitable[Answered]]
"""It takes an instruction, its rows, the split to fine-tune on if any, and whether to keep the model."""
Perplexity = Callable[[str], Awaitable[float]]


class InstOptimaProblem:
    def __init__(
        self,
        spec: InstOptimaSpec,
        data: Dataset,
        answer: Answer,
        perplexity: Perplexity,
        once: Once,
        forms: Forms | None = None,
    ) -> None:
        self.spec, self.data, self.answer, self.perplexity, self.once = spec, data, answer, perplexity, once
        self.forms = forms
        self.names = metrics_of(spec, data)
        self.grader = Grader(spec, data, self.names)

    async def score(self, genome: Genome) -> Score:
        instruction = Instruction.of(genome)
        text = instruction.text(self.data)

        async def compute() -> Score:
            tune_on = "train" if self.spec.finetune == "every" else None
            score = await self._metrics(instruction, "validation", tune_on, keep=None)
            values = {**score.values, "length": len(text)}
            if "perplexity" in self.spec.objectives and text and not score.error:
                values["perplexity"] = await self.perplexity(text)
            details = {name: each for name, each in score.details.items() if name != "columns"}
            return score if score.error else replace(score, values=values, details=details)

        return await self.once(digest(genome, "validation"), compute)

    async def on_split(self, genome: Genome, split: str, keep: Keep | None = None) -> Score:
        """With fine-tuning, a copy is trained on rows other than these, and `keep` is given its files."""
        if split == "validation":
            return await self.score(genome)
        tune_on = None if self.spec.finetune == "none" else "train" if split == "test" else "lessons"
        key = digest(genome, split, bool(keep), *self._rows_of(split))
        return await self.once(key, lambda: self._metrics(Instruction.of(genome), split, tune_on, keep))

    async def trained(self, genome: Genome) -> Score:
        """The validation score of a copy that is fine-tuned as those of the confirmation are."""
        scoring = partial(self._metrics, Instruction.of(genome), "validation", "lessons", None)
        return await self.once(digest(genome, "validation", "trained"), scoring)

    async def first_outcomes(self, genome: Genome) -> list[Outcome]:
        rows = self.data.splits["validation"][:BLOCK_ROWS]
        return await self.grader.grade((await self.answer(Instruction.of(genome), rows, None, False)).replies, rows)

    def _rows_of(self, split: str) -> Sequence[Row]:
        """The rows that a score's key has to name, since they are derived from train and not recorded."""
        return self.data.splits[split] if split == "confirmation" else ()

    async def _metrics(self, instruction: Instruction, split: str, tune_on: str | None, keep: Keep | None) -> Score:
        if not (rows := self.data.splits[split]):
            return score_of([], self.names)
        answered = await self.answer(instruction, rows, tune_on, bool(keep))
        if keep and answered.files:
            keep(answered.files)
        try:
            outcomes = await self.grader.grade(answered.replies, rows, answered.shortened)
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        if self.forms:
            outcomes = self.forms.with_validity(outcomes, rows)
        if (score := score_of(outcomes, self.names)).error:
            return score
        # InstOptima, section 2.2.2: the reciprocal of the metrics' sum, so lower is better.
        total = sum(score.values[name] for name in summed_metrics(self.spec, self.data))
        values = {name: score.values[name] for name in (*self.names, "validity") if name in score.values}
        values["performance"] = 1 / max(total, LEAST_SUM)
        caveats = Counter(score.caveats) + Counter({"train input shortened to fit": answered.shortened_in_training})
        return replace(score, values=values, caveats=dict(caveats))
