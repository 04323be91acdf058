"""The strategy of the `prompt` recipe: its founders, its operators, and NSGA-II with a race."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from numpy.random import Generator

from evoray.backends.chat import Ask
from evoray.methods.prompt.archive import CALIBRATION, PromptArchive
from evoray.methods.prompt.race import Race
from evoray.methods.prompt.spec import PromptSpec
from evoray.operators.text.catalog import LABEL_WORDS, operators_of
from evoray.prompts.genome import model_of
from evoray.search.adaptive import Adaptive
from evoray.search.candidates import GIVEN, Candidate, digest
from evoray.search.loop import Strategy
from evoray.search.operators import Proposal
from evoray.search.racing import presumed

FOCUS = 0.8
"""The share of parents that are among the most accurate, since that end of the front is the hard one."""


def strategy_of(spec: PromptSpec, ask: Ask | None, race: Race, archive: PromptArchive) -> Strategy:
    hooks = lambda: archive.failed, lambda: race.is_short, race.lead_on
    operators = operators_of(spec, ask, race.scorer, *hooks) if ask else []

    # Each model is a niche, or one that does badly with the start would never get a prompt that suits it.
    settings = spec.population, archive.state, race.offspring, archive.limits, FOCUS, model_of
    return Raced(founders_of(spec), operators, archive.objectives, *settings, race=race, candidates=archive.candidates)


@dataclass(kw_only=True)
class Raced(Adaptive):
    race: Race
    candidates: Mapping[str, Candidate]
    """All candidates of the finished generations."""

    def propose(self, population: Sequence[Candidate], rng: Generator) -> list[Proposal]:
        """Label words gain most of all changes, so each new leader gets them, beside the proposals that are drawn."""
        proposals, leader = super().propose(population, rng), max(map(presumed, population), key=self._quality)
        worded = {each.parents[0] for each in self.candidates.values() if each.operator == LABEL_WORDS}
        for each in self.operators if proposals else ():
            if each.name == LABEL_WORDS and each.suits(leader) and leader.id not in worded:
                self._asked[each.name] += 1
                proposals.append(each.propose(leader))
        return proposals

    async def screen(self, parents: Sequence[Candidate], children: list[Candidate]) -> list[Candidate]:
        return await self.race.screen(parents, children)

    def select(self, parents: Sequence[Candidate], children: Sequence[Candidate], rng: Generator) -> list[Candidate]:
        """A parent that has been a finalist is among the children, with its full score.

        Beside calibrated prompts, a start without offsets does not breed. Its children would chase the model's bias.
        """
        latest = list({digest(each.genome): each for each in (*parents, *children)}.values())
        return super().select([], [each for each in latest if each.genome.get("calibrated")] or latest, rng)

    def _quality(self, candidate: Candidate) -> float:
        return candidate.score.values[self.objectives[0].name]


def founders_of(spec: PromptSpec) -> list[Proposal]:
    """The starts, each of them calibrated and on the other models, and what `start_from` has brought."""
    starts, flag = spec.starts(), {"calibrated": True} if spec.calibrate else {}
    moved = [start | {"task_model": each.name} for start in starts for each in spec.models]
    named = [*((each, GIVEN) for each in starts), *((each | flag, CALIBRATION) for each in starts)]
    named += [(each | flag, "other model") for each in moved]
    named += [(each.genome() | flag, "earlier run") for each in spec.inherited]
    proposals: dict[str, Proposal] = {}
    for genome, operator in named:
        proposals.setdefault(digest(genome), Proposal.of(genome, operator))
    return list(proposals.values())
