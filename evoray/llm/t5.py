"""T5's forward pass on transformers' own layers, without padding in the encoder or keys for cross-attention."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional

from evoray.llm.cache import roomy_cache
from evoray.llm.decoding import padded
from evoray.llm.kernels import activated
from evoray.llm.ragged import Ragged, by_head, side_by_side
from evoray.llm.tokens import Prompt


class T5Decoding:
    def __init__(self, model: transformers.T5ForConditionalGeneration, prompts: Sequence[Prompt]) -> None:
        self.model, self.config, self.cache = model, model.config, roomy_cache()
        tokens, mask = padded([prompt.tokens for prompt in prompts], model.device)
        rows = Ragged(mask.bool(), model.dtype)
        self.encoded, self.bias = rows.padded(self._encode(rows, tokens)), rows.bias[:, 0]
        self.first = self.feed(torch.full_like(tokens[:, :1], self.config.decoder_start_token_id))[:, 0]

    def feed(self, tokens: Tensor) -> Tensor:
        decoder, known = self.model.decoder, self.cache.get_seq_length()
        bias = _positions(decoder, tokens.shape[1], known)
        bias = bias + torch.full_like(bias, -torch.inf).triu(known + 1)
        hidden = decoder.embed_tokens(tokens)
        for depth, (own, cross, last) in enumerate(block.layer for block in decoder.block):
            queries, keys, values = (by_head(each, self.config.num_heads) for each in _projected(own, hidden))
            keys, values = self.cache.update(keys, values, depth)
            mixed = functional.scaled_dot_product_attention(queries, keys, values, bias, scale=1)
            hidden += own.SelfAttention.o(side_by_side(mixed))
            hidden += self._look_back(cross.EncDecAttention, _normed(cross.layer_norm, hidden))
            hidden += self._feed_forward(last, hidden)
        scale = self.config.d_model**-0.5 if self.config.scale_decoder_outputs else 1
        return self.model.lm_head(_normed(decoder.final_layer_norm, hidden) * scale)

    def rewind(self, tokens: int) -> None:
        self.cache.crop(-tokens)

    def keep(self, rows: Tensor) -> None:
        self.cache.batch_select_indices(rows)
        self.bias, self.encoded = self.bias[rows], self.encoded[rows]

    def _encode(self, rows: Ragged, tokens: Tensor) -> Tensor:
        encoder = self.model.encoder
        hidden, bias = encoder.embed_tokens(rows.joined(tokens)), _positions(encoder, tokens.shape[1]) + rows.bias
        for own, last in (block.layer for block in encoder.block):
            hidden += own.SelfAttention.o(rows.attend(*_projected(own, hidden), self.config.num_heads, bias, scale=1))
            hidden += self._feed_forward(last, hidden)
        return _normed(encoder.final_layer_norm, hidden)

    def _look_back(self, attention: Any, hidden: Tensor) -> Tensor:
        """An answer has far fewer tokens than its prompt, so the weights of keys and values go to the answer's side."""
        heads = (self.config.num_heads, -1)
        keys, values = (each.weight.unflatten(0, heads) for each in (attention.k, attention.v))
        queries = torch.einsum("rthd,hdm->rthm", attention.q(hidden).unflatten(2, heads), keys)
        shares = torch.baddbmm(self.bias, queries.flatten(1, 2), self.encoded.mT).softmax(dim=-1)
        mixed = (shares @ self.encoded).view_as(queries)
        return attention.o(torch.einsum("rthm,hdm->rthd", mixed, values).flatten(2))

    def _feed_forward(self, layer: Any, hidden: Tensor) -> Tensor:
        dense, normed = layer.DenseReluDense, _normed(layer.layer_norm, hidden)
        if not self.config.is_gated_act:
            return dense.wo(activated(dense.wi, normed, self.config.dense_act_fn))
        return dense.wo(activated(dense.wi_0, normed, self.config.dense_act_fn).mul_(dense.wi_1(normed)))


def _projected(layer: Any, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    attention, normed = layer.SelfAttention, _normed(layer.layer_norm, hidden)
    return attention.q(normed), attention.k(normed), attention.v(normed)


def _normed(norm: Any, hidden: Tensor) -> Tensor:
    """In three passes over `hidden`. torch's rms_norm takes up to six on a CPU."""
    length = torch.linalg.vector_norm(hidden, dim=-1, keepdim=True).float()
    scale = (length.square() / hidden.shape[-1] + norm.variance_epsilon).rsqrt()
    return (hidden * scale.to(hidden.dtype)).mul_(norm.weight)


def _positions(stack: Any, new: int, known: int = 0) -> Tensor:
    return stack.block[0].layer[0].SelfAttention.compute_bias(new, known + new, past_seen_tokens=known).contiguous()
