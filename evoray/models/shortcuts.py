"""Which prompts a decoder-only model may read in one padded batch, and which may share a prefix.

Both shortcuts put padding into a row. Many models count it as distance, some only beyond a certain length.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import transformers

from evoray.models.checks import PREFIX, SHORT, Start, agrees
from evoray.models.decoding import rope_switch
from evoray.models.hub import layer_configs
from evoray.models.tokens import Prompt


class Shortcut:
    """One way to read a batch. It is checked whenever a batch is wider than any that it has passed."""

    def __init__(self, model: transformers.PreTrainedModel, start: Start, context: int) -> None:
        self.model, self.start, self.context = model, start, context
        self._passed, self._failed = 0, math.inf

    def holds_at(self, width: int) -> bool:
        """The check is wider by a prefix, so that a window which cuts off one token cuts off all of the check's."""
        if width > self.context:
            return False
        checked = min(self.context, _rounded_up(max(SHORT, width + PREFIX)))
        if self._passed < checked < self._failed:
            if agrees(self.model, self.start, checked):
                self._passed = checked
            else:
                self._failed = checked
        return checked <= self._passed


class Shortcuts:
    def __init__(self, model: transformers.PreTrainedModel, start: Start, context: int, may_share: bool) -> None:
        self._padding = Shortcut(model, lambda prompts: start(_unshared(prompts)), context)
        self._sharing = Shortcut(model, start, context) if may_share else None
        self._switch = rope_switch(model.config)
        self._window = min(getattr(each, "sliding_window", None) or math.inf for each in layer_configs(model.config))

    def arrange(self, prompts: Sequence[Prompt], answer: int) -> list[dict[int, Prompt]]:
        """Split a batch into groups that can be read with answers of up to `answer` tokens, keyed by prompt index."""
        longest = max(len(each.tokens) for each in prompts) + answer
        if longest <= self._switch:
            if self._may_share(prompts, answer):
                return [dict(enumerate(prompts))]
            if len(prompts) > 1 and self._padding.holds_at(longest):
                return [dict(enumerate(_unshared(prompts)))]
        return [{place: prompt} for place, prompt in enumerate(_unshared(prompts))]

    def _may_share(self, prompts: Sequence[Prompt], answer: int) -> bool:
        if not self._sharing or not all(each.prefix for each in prompts):
            return False
        # A single row has no padding, and a check at its length would cost more than the row.
        if len(prompts) == 1:
            return self._sharing.holds_at(0)
        width = max(len(each.prefix) for each in prompts) + max(len(each.rest) for each in prompts) + answer
        return width <= self._window and self._sharing.holds_at(width)


def _unshared(prompts: Sequence[Prompt]) -> list[Prompt]:
    return [replace(each, prefix=(), rest=each.tokens) for each in prompts]


def _rounded_up(width: int) -> int:
    """Round up by at most a quarter, so that few checks serve all widths."""
    step = 1 << (width.bit_length() - 3)
    return math.ceil(width / step) * step
