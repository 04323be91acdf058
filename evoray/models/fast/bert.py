"""The forward pass of a `MeanPooled` for scoring: without padding, and with blocks that are cast and packed once."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from evoray.models.fast.kernels import HAS_AVX512, activated, speed_up
from evoray.models.fast.ragged import Ragged


class Snapshot:
    """It holds copies, so it is valid only until the model's weights change."""

    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        self.model, self.config, self.dtype = model, model.config, dtype
        self.blocks = [deepcopy(block).to(dtype) for block in model.bert.encoder.layer]
        speed_up(nn.ModuleList(self.blocks), fp32_too=HAS_AVX512)

    def logits(self, inputs: Mapping[str, Tensor]) -> Tensor:
        rows, heads = Ragged(inputs["attention_mask"].bool(), self.dtype), self.config.num_attention_heads
        ids = {"token_type_ids": torch.zeros_like(inputs["input_ids"]), **inputs}
        ids["position_ids"] = ids.pop("attention_mask").cumsum(dim=1) - 1
        hidden = self.model.bert.embeddings(**{key: rows.joined(each)[None] for key, each in ids.items()})[0]
        hidden, scale = hidden.to(self.dtype), (self.config.hidden_size / heads) ** -0.5
        for block in self.blocks:
            own, after, last = block.attention.self, block.attention.output, block.output
            mixed = rows.attend(own.query(hidden), own.key(hidden), own.value(hidden), heads, rows.bias, scale)
            hidden = after.LayerNorm(after.dense(mixed).add_(hidden))
            inner = activated(block.intermediate.dense, hidden, self.config.hidden_act)
            hidden = last.LayerNorm(last.dense(inner).add_(hidden))
        return self.model.head(rows.padded(hidden).float(), rows.mask)
