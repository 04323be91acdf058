"""Llama's forward pass on transformers' own layers, without padding outside attention or copies of shared heads."""

from typing import Any

import torch
from torch import Tensor

from evoray.models.decoding import DecoderOnly
from evoray.models.fast.kernels import activated, attention, normed
from evoray.models.fast.ragged import Ragged, by_head, side_by_side


class LlamaDecoding(DecoderOnly):
    def _forward(self, tokens: Tensor, positions: Tensor, logits: int) -> Tensor:
        body, config = self.model.model, self.model.config
        new, known = tokens.shape[1], self.mask.shape[1] - tokens.shape[1]
        # Only answers want the logits of all their tokens, and they have no padding.
        rows = Ragged(self.mask[:, known:].bool(), self.model.dtype, is_full=logits == new)
        hidden = body.embed_tokens(rows.joined(tokens))
        cos, sin = (each[0, :, None] for each in body.rotary_emb(hidden, rows.joined(positions)[None]))
        sin[..., : sin.shape[-1] // 2] *= -1
        # The query heads that share keys are read as one head with that many times the tokens.
        heads, group = config.num_key_value_heads, config.num_attention_heads // config.num_key_value_heads
        visible = self.mask.bool()[:, None, None].expand(-1, 1, new, -1).tril(known).repeat(1, 1, group, 1)
        bias = torch.where(visible, 0, -torch.inf).to(hidden.dtype)
        for depth, layer in enumerate(body.layers):
            own, inputs = layer.self_attn, normed(layer.input_layernorm, hidden)
            queries = by_head(rows.padded(_rotated(own.q_proj(inputs), cos, sin)), heads * group)
            keys, values = _rotated(own.k_proj(inputs), cos, sin), own.v_proj(inputs)
            keys, values = self.cache.update(*(by_head(rows.padded(each), heads) for each in (keys, values)), depth)
            mixed = attention(queries.reshape(len(tokens), heads, group * new, -1), keys, values, bias, own.scaling)
            hidden += own.o_proj(rows.joined(side_by_side(mixed.reshape(queries.shape))))
            hidden += _feed_forward(layer.mlp, normed(layer.post_attention_layernorm, hidden))
        return self.model.lm_head(normed(body.norm, rows.padded(hidden)[:, -logits:]))


def _rotated(tokens: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    heads = tokens.unflatten(1, (-1, cos.shape[-1]))
    return heads.roll(cos.shape[-1] // 2, dims=-1).mul_(sin).addcmul_(heads, cos).flatten(1)


def _feed_forward(mlp: Any, hidden: Tensor) -> Tensor:
    return mlp.down_proj(activated(mlp.gate_proj, hidden, mlp.config.hidden_act).mul_(mlp.up_proj(hidden)))
