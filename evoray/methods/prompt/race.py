"""Which child is scored on which validation rows, and how large a generation the budget allows."""

import math
from collections.abc import Awaitable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise

import numpy as np

from evoray.data.dataset import Dataset
from evoray.engine.forecast import FEWEST_RACED, Forecast
from evoray.evaluators.prompt.likelihoods import calibration_rows
from evoray.evaluators.prompt.resolving import objectives_of
from evoray.evaluators.prompt.scoring import LESSON_ROWS, Scorer
from evoray.methods.prompt.prediction import Anchor
from evoray.methods.prompt.spec import PromptSpec
from evoray.operators.text.lessons import Mistake
from evoray.prompts.genome import model_of
from evoray.search import racing
from evoray.search.adaptive import by_niche
from evoray.search.budget import Exhausted
from evoray.search.candidates import Candidate, Genome, Limits, Score
from evoray.search.outcomes import Unscorable, score_of
from evoray.search.trials import Blocks, in_blocks
from evoray.search.turns import interleaved

FEW_ROWS, FIRST_ROWS = 4, 12
"""The sizes of the first rung. Four rows show a child's cost, whether it is broken, and how it shifts the labels."""
FINALISTS = 2
"""The most prompts of a generation that are scored in full."""
ROOMY = 10
"""A budget with room for fewer full scores is short. It keeps them for its end, and until then goes by forecasts."""
CREDIT = 0.015
"""The lead that is expected of a child for each mistake that it mends. Its race then corrects that."""
DEPTH = 8
"""A tapered generation takes one in so many of the children that there is room for, since gains add up by descent."""


def rungs_of(spec: PromptSpec, data: Dataset, is_short: bool = False) -> list[int]:
    """The rows of each rung. No rung at all means that every child is scored in full."""
    rows = len(data.splits["validation"]) if spec.racing else 0
    if spec.calibrate:
        # With the shifts taken out, prompts differ too little for few rows.
        return racing.rungs(FIRST_ROWS, rows)
    if spec.scores_every_label(data):
        return racing.rungs(FEW_ROWS, rows)[: 2 if is_short else None]
    return racing.rungs(FEW_ROWS, rows)[:1] if is_short else racing.rungs(FIRST_ROWS, rows)


def whole_rows(spec: PromptSpec, data: Dataset) -> int:
    """The rows that it takes to score a child in full."""
    return len(data.splits["validation"]) + (len(calibration_rows(data)) if spec.calibrate else 0)


def rows_a_child(spec: PromptSpec, data: Dataset, is_short: bool = False) -> float:
    """What a child is likely to cost before the finals, with the operator's calls and a reflection's train rows."""
    raced = racing.rows_a_child(rungs_of(spec, data, is_short)) or whole_rows(spec, data)
    return raced + 2 + (LESSON_ROWS if spec.has_full_brief() else 0)


class Race:
    """Scores the children of a `prompt` search: `score` runs the first rung, and `screen` the others and the finals."""

    outlook: Forecast
    """What the budget has room for."""

    def __init__(self, spec: PromptSpec, data: Dataset, scorer: Scorer, limits: Limits) -> None:
        self.spec, self.data, self.scorer, self.limits = spec, data, scorer, limits
        self.number, self.rivals, self.steps = 0, list[Candidate](), list[Blocks]()
        self.anchors: dict[str | None, Anchor] = {}
        self.is_short = False
        self.finalists, self._unscorable = FINALISTS, set[str]()

    async def prepare(self, number: int, rivals: Sequence[Candidate], outlook: Forecast) -> None:
        """Each model's best of the `rivals` is its anchor. The rungs begin at another row in each generation."""
        self.number, self.rivals, self.outlook, self.anchors = number, list(rivals), outlook, {}
        room = self.outlook.children_at(self.number)
        self.is_short, self.finalists = room < ROOMY, int(min(max(FINALISTS, len(self.spec.models)), max(1, room)))
        size, rungs = len(self.data.splits["validation"]), rungs_of(self.spec, self.data, self.is_short)
        order = np.roll(np.arange(size), np.random.default_rng([self.spec.seed, number]).integers(size)).tolist()
        self.steps = [in_blocks(order[start:end]) for start, end in pairwise([0, *rungs])]
        for best, *_ in by_niche(rivals, model_of) if rungs else ():
            # Its unanswered rows are asked again after a resume, which a cap or a new fault may prevent.
            with suppress(Unscorable, Exhausted):
                outcomes = await self.scorer.on_validation(best, calibrated=False)
                self.anchors[model_of(best.genome)] = Anchor(
                    best.score.values, outcomes, self.data, bool(self.spec.calibrate)
                )

    def offspring(self) -> int:
        """How many children to breed. Generation 1 has enough that one unlucky operator cannot leave it empty."""
        if self.outlook.is_closing:
            return 0
        room = self.outlook.children_at(self.number)
        if not self.anchors:
            return int(min(self.spec.population, max(room, 1)))
        children, least = self._spare_children(room), FEWEST_RACED if self.number == 1 else 1
        usual = max(2, children / DEPTH) if self.spec.taper and self.spec.budget.given() else children
        return int(min(self.spec.population, max(least, min(children, usual))))

    async def lead_on(self, genome: Genome, wrong: Sequence[Mistake]) -> float:
        """The lead that is expected of a child for the mistakes that it mends. Log-probabilities tell more."""
        if not (wrong and self.anchors) or self.spec.scores_every_label(self.data):
            return 0
        with suppress(Unscorable):
            return CREDIT * await self.scorer.gain(genome, wrong)
        return 0

    async def score(self, genome: Genome) -> Score:
        return await self._within_budget(self._first_rung(genome), Score(dropped=True))

    async def screen(self, parents: Sequence[Candidate], children: Sequence[Candidate]) -> list[Candidate]:
        """Each child gets a forecast, by which it may breed. A parent that has no more than that may be a finalist."""
        scoring = partial(self._with_step, {each.id: racing.presumed(each) for each in parents})
        begun = [each for each in children if each.score.dropped and each.score.rows]
        racers = await racing.rescored(begun, partial(scoring, ()))
        raced = {each.id: each for each in (*children, *racers)}
        for step in self.steps[1:]:
            racers = self._promising(racers, [*self.rivals, *parents], 1 / racing.FACTOR)
            if len(racers) * sum(map(len, step)) > self._spare_rows(self.outlook.children()):
                break
            racers = await racing.rescored(racers, partial(scoring, step))
            raced |= {each.id: each for each in racers}
        chosen = self._finalists([*raced.values(), *(each for each in parents if each.id not in self._unscorable)])
        finalists = {each.id: each for each in await racing.rescored(chosen, self._final)}
        self._unscorable |= {name for name, each in finalists.items() if each.score.error}
        done = [finalists.pop(name, each) for name, each in raced.items()]
        # Proposals that were rejected have left gaps among the ids, so those of the parents come after all.
        promoted = enumerate((each for each in finalists.values() if not each.score.dropped), self.spec.population + 1)
        return done + [replace(each, id=f"g{self.number}-{n}", generation=self.number) for n, each in promoted]

    def _spare_rows(self, room: float) -> float:
        """The rows beyond those of the finalists, where the budget has `room` for so many full scores."""
        return (room - self.finalists) * whole_rows(self.spec, self.data)

    def _spare_children(self, room: float) -> float:
        return self._spare_rows(room) / rows_a_child(self.spec, self.data, self.is_short)

    def _promising(self, racers: Sequence[Candidate], rivals: Sequence[Candidate], share: float) -> list[Candidate]:
        """The racers that promise to add to the front of their model's `rivals`, up to a `share` of them."""
        criteria, niches = (objectives_of(self.spec), self.limits), []
        for niche in by_niche([each for each in racers if "forecast" in each.score.details], model_of):
            own = [each for each in rivals if model_of(each.genome) == model_of(niche[0].genome)]
            niches.append(racing.promising(niche, own, *criteria)[: math.ceil(share * len(niche))])
        return interleaved(niches)

    def _finalists(self, candidates: Sequence[Candidate]) -> list[Candidate]:
        best = self._promising(candidates, self.rivals, 1)[: self.finalists]
        is_last = self.outlook.is_closing or self.number == self.spec.last_generation
        is_ending = is_last or self._spare_children(self.outlook.children()) < 2
        self.outlook.has_postponed_scores = bool(best) and self.is_short and not is_ending
        if self.outlook.has_postponed_scores:
            return []
        while best and not self.outlook.reserves_for(list(map(racing.presumed, best))):
            best.pop()
        return best

    async def _final(self, finalist: Candidate) -> Score:
        blocks = finalist.score.details["blocks"]
        rest = set(range(len(self.data.splits["validation"]))).difference(*blocks)
        scoring = self.scorer.score(finalist.genome, "validation", [*blocks, *in_blocks(sorted(rest))])
        return await self._within_budget(scoring, finalist.score)

    async def _first_rung(self, genome: Genome) -> Score:
        """Without a race the first block goes alone too, so that a prompt that gets no answers costs little."""
        if model_of(genome) not in self.anchors:
            await self.scorer.first_outcomes(genome)
            return await self.scorer.score(genome, "validation")
        outcomes = await self.scorer.outcomes(genome, "validation", self.steps[0])
        return Score(rows=len(outcomes), details={"blocks": self.steps[0]}, dropped=True)

    async def _with_step(self, parents: Mapping[str, Candidate], step: Blocks, child: Candidate) -> Score:
        """The child's score once it has had the rows of this `step` too."""
        blocks = [*child.score.details["blocks"], *step]
        return await self._within_budget(self._predicted(child, parents[child.parents[0]], blocks), child.score)

    async def _predicted(self, child: Candidate, parent: Candidate, blocks: Blocks) -> Score:
        outcomes, metric = await self.scorer.outcomes(child.genome, "validation", blocks), self.scorer.names[0]
        if (seen := score_of(outcomes, self.scorer.names)).error:
            return seen
        anchor, places = self.anchors[model_of(child.genome)], sorted(chain.from_iterable(blocks))
        like = parent.score.values if model_of(parent.genome) == model_of(child.genome) else anchor.values
        # All values are forecast, since a resume may add a constraint on any.
        expected = {name: like.get(name, value) for name, value in anchor.values.items() if name in seen.values}
        expected[metric] += child.lead
        forecast = anchor.predict(dict(zip(places, outcomes, strict=True)), expected)
        if child.lead and anchor.has_logprobs:
            # Other label words do more than shift the labels, which only their own train rows have shown.
            forecast[metric] = max(forecast[metric], expected[metric])
        details = {"forecast": forecast, "blocks": blocks, "mistakes": seen.details["mistakes"]}
        # These outcomes have no offsets, so a calibrated prompt's confusions would be those that it does not make.
        details |= {} if self.spec.calibrate else {"confusions": seen.details["confusions"]}
        return Score(rows=len(places), caveats=seen.caveats, details=details, dropped=True)

    async def _within_budget(self, scoring: Awaitable[Score], otherwise: Score) -> Score:
        """A cap ends only this child's race, since its siblings may be finished and are worth keeping."""
        try:
            return await scoring
        except Unscorable as unscorable:
            return Score(error=str(unscorable))
        except Exhausted:
            if not self.number:
                raise
            return otherwise
