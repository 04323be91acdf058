"""The values that a child would have on all validation rows, predicted from a few of them and from a known prompt."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evoray.data.dataset import Dataset
from evoray.evaluators.prompt.likelihoods import Table, label_shares, soft_answers
from evoray.evaluators.prompt.resolving import COSTS
from evoray.search.metrics import expected_metrics
from evoray.search.outcomes import Outcome, columns

PRIOR_ROWS = 48
"""What is expected of a child weighs as much as so many rows, since a few that are right or wrong are mostly luck."""
PRIOR_SLOPE = 3
"""The same for the belief that a child's log-probabilities vary as much as the known prompt's."""


@dataclass(frozen=True)
class Anchor:
    """A prompt that has been scored on all validation rows. Its `outcomes` are those without offsets."""

    values: Mapping[str, float]
    outcomes: Sequence[Outcome]
    data: Dataset
    calibrated: bool

    @property
    def has_logprobs(self) -> bool:
        return any(each.logprobs for each in self.outcomes)

    def predict(self, seen: Mapping[int, Outcome], expected: Mapping[str, float]) -> dict[str, float]:
        """The anchor's values plus a child's lead, from its outcomes at some places and what was `expected` of it."""
        names, seen = list(expected), {place: each for place, each in seen.items() if not each.unanswered}
        mixed = [seen.get(place, each) for place, each in enumerate(self.outcomes)]
        before, after, unseen = columns(self.outcomes, names), columns(mixed, names), len(mixed) - len(seen)
        leads = {}
        for name in names:
            # A cost differs by nearly the same on every row.
            prior, gaps = 0 if name in COSTS else PRIOR_ROWS, after[name].sum() - before[name].sum()
            elsewhere = (gaps + prior * (expected[name] - self.values[name])) / (len(seen) + prior)
            leads[name] = (gaps + unseen * elsewhere) / len(mixed)
        if self.has_logprobs:
            smooth = {name: value - self._own[name] for name, value in self._smooth(self._imputed(seen)).items()}
            # Other metrics have been measured without the offsets, so accuracy stands in for them.
            others = {name: smooth["accuracy"] for name in names if self.calibrated and name not in COSTS}
            leads |= others | smooth
        return {name: float(f"{self.values[name] + leads[name]:.12g}") for name in names}

    def _imputed(self, seen: Mapping[int, Outcome]) -> Table:
        """A child's log-probabilities on all rows.

        A change of words mostly shifts each label by a constant and scales what depends on the row. Four rows tell
        those numbers, and with them the child's answers elsewhere, nearly as well as a hundred do.
        """
        known, own = self._table, self._centred(list(seen.values()))
        shared = known[list(seen)]
        theirs, ours = shared - shared.mean(axis=0), own - own.mean(axis=0)
        prior = PRIOR_SLOPE * known.var(axis=0).sum() + 1e-9
        slope = ((theirs * ours).sum() + prior) / ((theirs**2).sum() + prior)
        table = own.mean(axis=0) + slope * (known - shared.mean(axis=0))
        table[list(seen)] = own
        return table

    def _smooth(self, table: Table) -> dict[str, float]:
        """The label metrics of soft answers. The offsets that are fitted for this serve the race alone."""
        truths = [self.data.labels.index(each.labels[0]) for each in self.outcomes]
        return expected_metrics(
            truths, soft_answers(table, truths, label_shares(self.data) if self.calibrated else None)
        )

    def _centred(self, outcomes: Sequence[Outcome]) -> Table:
        table = np.array([each.logprobs or [0.0] * len(self.data.labels) for each in outcomes])
        return table - table.mean(axis=1, keepdims=True)

    @cached_property
    def _table(self) -> Table:
        return self._centred(self.outcomes)

    @cached_property
    def _own(self) -> dict[str, float]:
        return self._smooth(self._table)
