"""Checking a shortcut against the plain computation on the same model: one row, with no padding and no cache."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from evoray.models.decoding import Decoding
from evoray.models.tokens import Prompt, Tokens

Start = Callable[[Sequence[Prompt]], Decoding]
PREFIX, ANSWER = 8, 4
"""The tokens of a check's longer prefix, and of its answer."""
SHORT = 20
"""The width of the shortest check, in tokens."""
FP32_ERROR, HALF_ERROR = 1e-3, 0.1
"""The error that rounding explains, as a fraction of the logits' spread. SmolLM2's in bf16 is about 0.03."""


@torch.inference_mode()
def agrees(model: transformers.PreTrainedModel, start: Start, width: int = SHORT) -> bool:
    """Whether a short row keeps its plain logits beside a row that fills `width` tokens.

    The short row is nearly all padding, which is the worst case for a window, a chunk or a bias by distance.
    """
    tokens, answer = some_tokens(model.config, width - ANSWER), some_tokens(model.config, ANSWER, seed=1)
    long, short = Prompt(tokens[:PREFIX], tokens[PREFIX:]), Prompt(tokens[2:PREFIX], tokens[-2:])
    answers = torch.tensor([answer] * 2, device=model.device)
    try:
        decoding = start([long, short])
        steps = [decoding.first[:, None], decoding.feed(answers[:, :-1]), decoding.feed(answers[:, -1:])]
    except torch.OutOfMemoryError:
        raise
    except (RuntimeError, LookupError, AttributeError, TypeError, ValueError):
        return False
    return _is_close(torch.cat(steps, dim=1)[1], _plain_logits(model, short.tokens, answer), model.dtype)


def some_tokens(config: Any, count: int, seed: int = 0) -> Tokens:
    """Ordinary tokens. A vocabulary has its special and untrained ones at both ends."""
    size, generator = config.get_text_config().vocab_size, torch.Generator().manual_seed(seed)
    return tuple(torch.randint(size // 20, size // 4, (count,), generator=generator).tolist())


def _is_close(found: Tensor, plain: Tensor, dtype: torch.dtype) -> bool:
    """Whether logits differ only by rounding. A shift of a whole row changes no probability, and does not count."""
    possible = ~plain.isneginf().any(dim=0)
    found, plain = found[:, possible].float(), plain[:, possible].float()
    error = ((found - plain).std(dim=1) / plain.std(dim=1)).mean()
    return bool(error <= (FP32_ERROR if dtype == torch.float32 else HALF_ERROR))


def _plain_logits(model: transformers.PreTrainedModel, prompt: Tokens, answer: Tokens) -> Tensor:
    """The logits that follow the prompt and each token of the answer."""
    if model.config.is_encoder_decoder:
        rows = {"input_ids": prompt, "decoder_input_ids": (model.config.decoder_start_token_id, *answer)}
    else:
        rows = {"input_ids": prompt + answer}
    inputs = {name: torch.tensor([tokens], device=model.device) for name, tokens in rows.items()}
    return model(**inputs, use_cache=False).logits[0, -len(answer) - 1 :]
