"""Whether our own forward pass can be used: it supports the architecture, and agrees with transformers on it.

The supported architectures treat all lengths alike, so a check on short rows holds for long ones.
"""

from functools import partial
from typing import Any

import torch
import transformers

from evoray.models.checks import SHORT, agrees, some_tokens
from evoray.models.decoding import padded, read_prefix
from evoray.models.fast import is_known
from evoray.models.fast.bert import Snapshot
from evoray.models.fast.llama import LlamaDecoding
from evoray.models.fast.t5 import T5Decoding


def trusts_generator(model: transformers.PreTrainedModel) -> bool:
    """For a decoder-only model, the check covers the shared prefix too."""
    if not is_known(model):
        return False
    if model.config.is_encoder_decoder:
        return agrees(model, partial(T5Decoding, model))
    return agrees(model, partial(LlamaDecoding, model, prefix_layers=partial(read_prefix, model)))


@torch.no_grad()
def trusts_classifier(model: Any) -> bool:
    """`model` is a `MeanPooled` in fp32."""
    if not is_known(model.bert):
        return False
    tokens = some_tokens(model.config, min(SHORT, model.config.max_position_embeddings))
    ids, mask = padded([tokens, tokens[-5:]], model.device)
    inputs = {"input_ids": ids, "attention_mask": mask}
    return torch.allclose(Snapshot(model, torch.float32).logits(inputs), model(**inputs).logits, rtol=1e-3, atol=1e-4)
