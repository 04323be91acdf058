"""Under `precision=auto`, a task model gives the same answers as in fp32, the precision of its export."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from evoray.models import hub
from evoray.models.embedded import EmbeddedModel, Scores
from evoray.models.tokens import Codec, Prompt, Tokens

MOST_PARAMETERS = 10**9
"""A larger model stays in bf16, since fp32 would crowd a GPU."""
DEVIATIONS, LEAST_MARGIN = 4, 0.05
"""The margin of a close call is this multiple of bf16's typical error, and at least this log-probability."""


def needs_fp32(name: str, precision: str) -> bool:
    """Whether `precision` means bf16 on this hardware, but this task model is to answer as in fp32."""
    if precision != "auto" or hub.dtype(precision) == torch.float32:
        return False
    return hub.size(hub.read_config(name, "model.name")) <= MOST_PARAMETERS


class Settled(EmbeddedModel):
    """Scores answers in bf16, and again in fp32 for each prompt whose two best answers are within `margin`."""

    def __init__(self, name: str, fast: bool, codec: Codec) -> None:
        super().__init__(name, "bf16", fast=fast, codec=codec)
        self.exact, self.margin = EmbeddedModel(name, "fp32", fast=fast, codec=codec), LEAST_MARGIN

    def measure_margin(self, prompts: Sequence[Prompt], answers: Sequence[Tokens]) -> None:
        """The error of bf16 differs widely between models and tasks, so it is measured on a few of the task's rows."""
        rough, exact = (np.array(EmbeddedModel.likelihoods(each, prompts, answers)) for each in (self, self.exact))
        errors = np.diff(np.take_along_axis(rough - exact, exact.argsort()[:, -2:], axis=1))
        self.margin = max(LEAST_MARGIN, DEVIATIONS * float(np.sqrt(np.mean(errors**2))))

    def upper_bounds(self, prompts: Sequence[Prompt], answers: Sequence[Tokens]) -> Scores:
        return self._settled(EmbeddedModel.upper_bounds, prompts, answers)

    def likelihoods(self, prompts: Sequence[Prompt], answers: Sequence[Tokens]) -> Scores:
        return self._settled(EmbeddedModel.likelihoods, prompts, answers)

    def _settled(self, score: Callable[..., Scores], prompts: Sequence[Prompt], answers: Sequence[Tokens]) -> Scores:
        scores = score(self, prompts, answers)
        close = [place for place, row in enumerate(scores) if is_close_call(row, self.margin)]
        for place, row in zip(close, score(self.exact, [prompts[place] for place in close], answers), strict=True):
            scores[place] = row
        return scores


def is_close_call(scores: Sequence[float], margin: float) -> bool:
    """An overflow counts as close too."""
    return len(scores) > 1 and not np.ptp(np.sort(scores)[-2:]) >= margin
