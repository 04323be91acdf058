"""Texts as vectors: an encoder's mean state, and a prompted model's state at the position of its answer."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

Tokens = Sequence[int]
BATCH_TOKENS = 1024
ENCODER_TOKENS = 256
"""An encoder reads at most this many tokens of a row."""


class _DeepEnough(Exception):
    """The last layer that is read has run, so the later ones need not."""


class Classifier(nn.Module):
    """A copy of an encoder, with a linear head on its mean state."""

    def __init__(self, encoder: Any, labels: int, weights: Mapping[str, NDArray[Any]] | None = None) -> None:
        super().__init__()
        self.encoder = deepcopy(encoder).float()
        self.head = nn.Linear(encoder.config.hidden_size, labels, device=encoder.device)
        for each in self.head.parameters():
            nn.init.zeros_(each)
        if weights:
            self.load_state_dict({name: torch.tensor(each) for name, each in weights.items()})
        self.eval()

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        return self.head(mean_state(self.encoder, tokens, mask))


def load_encoder(name: str) -> tuple[Any, Any]:
    """An encoder in fp32, and its tokenizer."""
    encoder = transformers.AutoModel.from_pretrained(name, dtype=torch.float32, use_kernels=False)
    return encoder.eval(), transformers.AutoTokenizer.from_pretrained(name)


def encoder_tokens(tokenizer: Any, texts: Sequence[str]) -> list[Tokens]:
    return tokenizer(list(texts), truncation=True, max_length=min(ENCODER_TOKENS, tokenizer.model_max_length)).input_ids


def padded(sequences: Sequence[Tokens], device: torch.device) -> tuple[Tensor, Tensor]:
    """The tokens with padding on the right, and their attention mask."""
    rows = [torch.tensor(each, device=device) for each in sequences]
    return pad_sequence(rows, batch_first=True), pad_sequence(list(map(torch.ones_like, rows)), batch_first=True)


def mean_state(encoder: Any, tokens: Tensor, mask: Tensor) -> Tensor:
    states = encoder(input_ids=tokens, attention_mask=mask).last_hidden_state.float()
    return (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


def vectors(encoder: Any, tokenizer: Any, texts: Sequence[str]) -> NDArray[np.float32]:
    """A unit vector for each text."""
    return _unit(_in_batches(partial(mean_state, encoder), encoder_tokens(tokenizer, texts), encoder.device))


def tuned_scores(classifier: Classifier, tokenizer: Any, texts: Sequence[str]) -> NDArray[np.float32]:
    return _in_batches(classifier, encoder_tokens(tokenizer, texts), classifier.encoder.device)


def states(model: Any, prompts: Sequence[Tokens], layers: Sequence[int], context: int) -> NDArray[np.float32]:
    """For each prompt, a unit vector from each of the `layers`, counted from 1. A long prompt loses its middle."""
    half = context // 2
    fitting = [each if len(each) <= context else [*each[:half], *each[-half:]] for each in prompts]
    return _unit(_in_batches(partial(_answer_states, model, layers), fitting, model.device))


def layers_of(model: Any) -> nn.ModuleList:
    """The layers that the position of the answer passes through."""
    return max((each for each in model.get_decoder().modules() if isinstance(each, nn.ModuleList)), key=len)


def _answer_states(model: Any, layers: Sequence[int], tokens: Tensor, mask: Tensor) -> Tensor:
    inputs, last, found = {"input_ids": tokens, "attention_mask": mask}, mask.sum(dim=1) - 1, list[Tensor]()
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = torch.full_like(tokens[:, :1], model.config.decoder_start_token_id)
        last = torch.zeros_like(last)

    def keep(layer: nn.Module, arguments: Any, output: Any) -> None:
        hidden = output[0] if isinstance(output, tuple) else output
        found.append(hidden[torch.arange(len(hidden), device=hidden.device), last])
        if len(found) == len(layers):
            raise _DeepEnough

    with ExitStack() as hooks, suppress(_DeepEnough):
        for number in layers:
            hooks.enter_context(layers_of(model)[number - 1].register_forward_hook(keep))
        model(**inputs, use_cache=False)
    return torch.stack(found, dim=1)


@torch.inference_mode()
def _in_batches(
    forward: Callable[[Tensor, Tensor], Tensor], sequences: Sequence[Tokens], device: torch.device
) -> NDArray[np.float32]:
    """Rows of similar length share a batch, so that little is padding."""
    order = sorted(range(len(sequences)), key=lambda place: -len(sequences[place]))
    parts, done = [], 0
    while done < len(order):
        batch = order[done : done + max(1, BATCH_TOKENS // len(sequences[order[done]]))]
        parts.append(forward(*padded([sequences[place] for place in batch], device)).float().cpu())
        done += len(batch)
    return torch.cat(parts).numpy()[np.argsort(order)]


def _unit(found: NDArray[np.float32]) -> NDArray[np.float32]:
    return found / np.linalg.norm(found, axis=-1, keepdims=True)
