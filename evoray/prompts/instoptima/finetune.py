"""Fine-tuning a copy of the task model on prompts and their answers (InstOptima, appendix A.1.3)."""

import math
from collections.abc import Sequence

import torch
import transformers
from torch.nn import functional

from evoray.llm import embedded, hub
from evoray.llm.decoding import padded
from evoray.llm.memory import batch_tokens
from evoray.llm.tokens import Tokens, batches
from evoray.spec.instoptima import Training

Pair = tuple[Tokens, Tokens]
IGNORED = -100


def finetune(
    name: str, pairs: Sequence[Pair], training: Training, precision: str, seed: int
) -> transformers.PreTrainedModel:
    """AdamW with linear decay. The weights are loaded anew, so nothing carries over from another instruction.

    Every instruction gets the same order of rows and the same seed, so that their scores differ by less noise.
    """
    model = embedded.load(name, torch.float32).train()
    torch.manual_seed(seed)
    order = torch.Generator().manual_seed(seed)
    optimizer = torch.optim.AdamW(
        model.parameters(), training.learning_rate, weight_decay=training.weight_decay, fused=True
    )
    steps = training.epochs * math.ceil(len(pairs) / training.batch_size)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, steps)
    for _ in range(training.epochs):
        for rows in torch.randperm(len(pairs), generator=order).split(training.batch_size):
            accumulate(model, [pairs[row] for row in rows], hub.dtype(precision) == torch.bfloat16)
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    return model.eval()


def accumulate(model: transformers.PreTrainedModel, batch: Sequence[Pair], bf16: bool) -> None:
    """The gradient of the mean loss on the answer tokens, summed over parts of like length to bound the memory."""
    tokens = sum(len(answer) for _, answer in batch)
    lengths = [len(prompt) + len(answer) for prompt, answer in batch]
    for part in batches(lengths, batch_tokens(model.device.type) // 2):
        with torch.autocast(model.device.type, torch.bfloat16, enabled=bf16):
            loss = _summed_loss(model, [batch[row] for row in part])
        (loss / tokens).backward()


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
