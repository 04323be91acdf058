"""Masked pseudo-perplexity: exp of the mean loss of each token, predicted while it is hidden."""

import math
from typing import Any

import torch
from torch.nn import functional

from evoray.models import hub
from evoray.models.tokens import as_plain_text
from evoray.runtime.batch_size import batch_tokens

PASSES = 8
"""Pass k hides every eighth token from the k-th on. The exact form takes a pass for each token."""
LONGEST_WINDOW = 512


class PseudoPerplexity:
    def __init__(self, name: str, precision: str) -> None:
        self.model, self.tokenizer = hub.load_masked(name, precision)

    @torch.inference_mode()
    def __call__(self, text: str, passes: int = PASSES) -> float:
        """A text beyond the model's length is read in consecutive windows, so all of it counts."""
        plain, longest = as_plain_text(text, self.tokenizer), min(self.tokenizer.model_max_length, LONGEST_WINDOW)
        windows = self.tokenizer(plain, truncation=True, max_length=longest, return_overflowing_tokens=True)
        losses = [self._losses(torch.tensor(ids, device=self.model.device), passes) for ids in windows.input_ids]
        return math.exp(torch.cat(losses).mean().item())

    def _losses(self, ids: torch.Tensor, passes: int) -> torch.Tensor:
        inner = torch.arange(len(ids) - 2, device=ids.device)
        hidden = functional.pad(inner % passes == inner[:passes, None], (1, 1))
        rows = max(1, batch_tokens(ids.device.type) // len(ids))
        return torch.cat([self._predict(ids.expand_as(part), part) for part in hidden.split(rows)])

    def _predict(self, ids: torch.Tensor, hidden: torch.Tensor) -> torch.Tensor:
        def only_hidden(module: object, inputs: object, output: Any) -> None:
            """The vocabulary head is a third of the work, and only the hidden places need it."""
            output.last_hidden_state = output.last_hidden_state[hidden][None]

        with self.model.base_model.register_forward_hook(only_hidden):
            logits = self.model(input_ids=ids.masked_fill(hidden, self.tokenizer.mask_token_id)).logits
        return functional.cross_entropy(logits[0].float(), ids[hidden], reduction="none")
