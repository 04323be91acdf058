"""The steps of one child: from what the perturbations did to a change of the weights.

Sizes are measured in logits and not in weights, so that the same numbers suit any model and any layer.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import cycle

import torch
from numpy.random import Generator
from torch import Tensor

from evoray.weights.es.choices import Choices
from evoray.weights.es.probe import Probe
from evoray.weights.es.sites import Site
from evoray.weights.problem import shares_of
from evoray.weights.rows import Index, shuffled

LABEL_RESPONSE, GRADED_RESPONSE = 0.2, 0.7
"""How far a perturbation is meant to move a logit. An answer that is graded has to change before its reward can."""
LABEL_SIGMA, GRADED_SIGMA = 0.2, 1.5
"""The largest perturbation, as a share of its site's outputs. A site's first has half that size."""
LONGEST_STEP = 0.1
"""The most that a step at the usual rate may ask of a site, as a share of its outputs."""
MEMORY = 2
"""The slopes are an average over about so many rows for each of a site's outputs."""
UNEXPLAINED = 0.05
"""The weight of the part of a row's response that the slopes do not explain, which is mostly noise."""
LABEL_RATE, GRADED_RATE, TEXT_RATE = 4.0, 1.0, 7.0
TEXT_DAMPING = 10.0


class Walk:
    def __init__(self, sites: Sequence[Site], memory: dict[str, Tensor], rate: float, rng: Generator) -> None:
        """`memory` is the individual's own, and holds each site's slopes and sensitivity for each data set."""
        self.sites, self.memory, self.rate, self.rng = sites, memory, rate, rng
        self._turns = cycle([sites[place] for place in rng.permutation(len(sites))])

    def batches(
        self, sets: Mapping[str, tuple[int, int]], weighting: Mapping[str, float]
    ) -> Iterator[tuple[str, Index]]:
        """A data set and some of its rows for each step. `sets` has each one's number of rows, and its batch size."""
        rows = {name: shuffled(count, size, self.rng, whole=True) for name, (count, size) in sets.items()}
        while True:
            name = list(sets)[self.rng.choice(len(sets), p=list(shares_of(weighting, sets).values()))]
            yield name, next(rows[name])

    def probe(self, name: str, rows: int, graded: bool = False, site: Site | None = None) -> Probe:
        """The perturbations of the next step on the set `name`. Without a `site`, they take turns."""
        site = site or next(self._turns)
        response, share = (GRADED_RESPONSE, GRADED_SIGMA) if graded else (LABEL_RESPONSE, LABEL_SIGMA)
        sensitivity = float(self.memory.get(_key(site, name, "sensitivity"), 0))
        limits = (response / sensitivity, share) if sensitivity else (math.inf, share / 2)
        return Probe([site] if graded else self.sites, site, rows, limits, self.rng)

    def follow_logits(self, name: str, probe: Probe, logits: Tensor, utilities: Tensor) -> None:
        """A step for the reward of a label: the sum of its `utilities` times the labels' log-probabilities."""
        responses, key = self.responses(name, probe, logits), _key(probe.site, name, "slopes")
        slopes = self.memory.get(key, responses.new_zeros(logits.shape[1], probe.noise.shape[1]))
        unexplained = responses - probe.noise @ slopes.T
        self.memory[key] = slopes + unexplained.T @ probe.noise / (probe.rows + MEMORY * slopes.shape[1])
        chances = torch.stack(logits.chunk(2)).mean(dim=0).softmax(dim=1)
        pulls = utilities - chances * utilities.sum(dim=1, keepdim=True)
        for site in (each for each in self.sites if _key(each, name, "slopes") in self.memory):
            wanted = pulls @ self.memory[_key(site, name, "slopes")]
            if site is probe.site:
                wanted += UNEXPLAINED * (pulls * unexplained).sum(dim=1, keepdim=True) * probe.noise
            sensitivity = self.memory[_key(site, name, "sensitivity")].clamp(min=1e-12)
            wanted *= LABEL_RATE / len(self.sites) / sensitivity.square()
            excess = (wanted.square().mean().sqrt() / (LONGEST_STEP * probe.sizes[site])).clamp(min=1)
            site.move(probe.inputs(site), self.rate * wanted / excess, damping=1)

    def follow_rewards(self, name: str, probe: Probe, logits: Tensor, leads: Tensor) -> None:
        """A step for any reward of a chosen label. `leads` has each row's lead over its mirror, in deviations."""
        self.responses(name, probe, logits)
        sigma = (GRADED_RESPONSE / self.memory[_key(probe.site, name, "sensitivity")]).clamp(max=probe.sigma)
        wanted = GRADED_RATE * self.rate * sigma * leads.to(probe.noise)[:, None] * probe.noise
        probe.site.move(probe.inputs(probe.site), wanted, damping=probe.rows)

    def follow_choices(self, name: str, choices: Choices, leads: Tensor) -> None:
        """A step for any reward of a text: towards the tokens of each row's better reply, and away from the other's."""
        passes, inputs, towards = choices.made()
        sensitivity = self.memory[_key(choices.site, name, "sensitivity")].clamp(min=1e-12)
        wanted = torch.cat([leads, -leads]).to(towards)[passes, None] * towards
        choices.site.move(inputs, TEXT_RATE * self.rate * wanted / sensitivity, TEXT_DAMPING)

    def responses(self, name: str, probe: Probe, logits: Tensor) -> Tensor:
        """How each row's logits moved for a unit of its noise. Their size is noted as the site's sensitivity."""
        ahead, mirrored = logits.chunk(2)
        responses = (ahead - mirrored) / (2 * probe.sigma)
        responses = responses - responses.mean(dim=1, keepdim=True)
        variance = responses.square().sum(dim=1).mean() / (logits.shape[1] - 1)
        self.memory[_key(probe.site, name, "sensitivity")] = variance.sqrt().reshape(1)
        return responses


def _key(site: Site, name: str, kind: str) -> str:
    return f"{site.weight}/{kind}/{name}"
