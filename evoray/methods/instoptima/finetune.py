"""Fine-tuning a copy of the task model on prompts and their answers (InstOptima, appendix A.1.3)."""

import math
from collections.abc import Sequence

import torch
import transformers
from torch.nn import functional

from evoray.methods.instoptima.spec import InstOptimaSpec
from evoray.models import embedded, hub
from evoray.models.decoding import padded
from evoray.models.tokens import Tokens, batches
from evoray.models.training import Losses, descend
from evoray.runtime.batch_size import batch_tokens

Pair = tuple[Tokens, Tokens]
IGNORED = -100


def finetune(spec: InstOptimaSpec, pairs: Sequence[Pair]) -> transformers.PreTrainedModel:
    """AdamW with linear decay. The weights are loaded anew, so nothing carries over from another instruction.

    Every instruction gets the same order of rows and the same seed, so that their scores differ by less noise.
    """
    training, precision, seed = spec.training, spec.precision, spec.seed
    model, order = embedded.load(spec.model.name, torch.float32), torch.Generator().manual_seed(seed)
    steps, bf16 = training.epochs * math.ceil(len(pairs) / training.batch_size), hub.dtype(precision) == torch.bfloat16
    epochs = (torch.randperm(len(pairs), generator=order).split(training.batch_size) for _ in range(training.epochs))
    losses = (answer_losses(model, [pairs[row] for row in rows], bf16) for epoch in epochs for rows in epoch)
    peak, decay = training.learning_rate, training.weight_decay
    list(descend(model, losses, lambda step: peak * (1 - (step - 1) / steps), decay, seed))
    return model


def answer_losses(model: transformers.PreTrainedModel, batch: Sequence[Pair], bf16: bool) -> Losses:
    """The mean loss on the answer tokens, in parts of like length to bound the memory."""
    tokens = sum(len(answer) for _, answer in batch)
    lengths = [len(prompt) + len(answer) for prompt, answer in batch]
    for part in batches(lengths, batch_tokens(model.device.type) // 2):
        with torch.autocast(model.device.type, torch.bfloat16, enabled=bf16):
            loss = _summed_loss(model, [batch[row] for row in part])
        yield loss / tokens


def _summed_loss(model: transformers.PreTrainedModel, pairs: Sequence[Pair]) -> torch.Tensor:
    seq2seq = model.config.is_encoder_decoder
    side = "right" if seq2seq else "left"
    answers, answered = padded([answer for _, answer in pairs], model.device, side)
    labels = answers.masked_fill(answered == 0, IGNORED)
    ids, mask = padded([prompt if seq2seq else prompt + answer[:-1] for prompt, answer in pairs], model.device, side)
    if seq2seq:
        rest: dict[str, object] = {"labels": labels}
    else:
        rest = {"position_ids": (mask.cumsum(dim=1) - 1).clamp(min=0), "logits_to_keep": labels.shape[1]}
    logits = model(input_ids=ids, attention_mask=mask, use_cache=False, **rest).logits
    return functional.cross_entropy(logits.flatten(0, 1).float(), labels.flatten(), reduction="sum")
