"""T5's forward pass on transformers' own layers, without padding in the encoder or keys for cross-attention."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from evoray.models.adapters import weight_of
from evoray.models.cache import RoomyCache, indices
from evoray.models.decoding import Encoded, encode_all, padded
from evoray.models.fast.kernels import activated, attention, normed
from evoray.models.fast.ragged import Ragged, by_head, side_by_side
from evoray.models.tokens import Prompt, Tokens


class T5Decoding:
    def __init__(
        self, model: transformers.T5ForConditionalGeneration, prompts: Sequence[Prompt], encoded: Encoded = ()
    ) -> None:
        self.model, self.config, self.cache = model, model.config, RoomyCache()
        tokens, mask = padded([prompt.tokens for prompt in prompts], model.device)
        self.encoded = pad_sequence(list(encoded or encode_all(self.encode, model, prompts)), batch_first=True)
        self.bias = torch.where(mask.bool(), 0, -torch.inf).to(model.dtype)[:, None]
        self.first = self.feed(torch.full_like(tokens[:, :1], self.config.decoder_start_token_id))[:, 0]

    def feed(self, tokens: Tensor) -> Tensor:
        decoder, known = self.model.decoder, self.cache.get_seq_length()
        bias = _positions(decoder, tokens.shape[1], known)
        return self._forward(tokens, bias + torch.full_like(bias, -torch.inf).triu(known + 1))

    def after_each(self, beginnings: Sequence[Tokens]) -> Tensor:
        """The logits that follow each prefix of an answer, from one pass in which the prefixes form a tree.

        All shorter prefixes must be included too. Each is fed as its last token, and sees only its own past.
        """
        device, known = self.bias.device, self.cache.get_seq_length()
        depths = torch.tensor([len(each) - 1 for each in beginnings], device=device)
        sees = torch.tensor(
            [[each[: len(other)] == other for other in beginnings] for each in beginnings], device=device
        )
        bias = _positions(self.model.decoder, int(depths.max()) + 1, known)[:, :, depths]
        bias = torch.cat([bias[..., :known], bias[..., known + depths].masked_fill(~sees, -torch.inf)], dim=-1)
        tokens = torch.tensor([each[-1] for each in beginnings], device=device).expand(len(self.bias), -1)
        logits = self._forward(tokens, bias)
        self.rewind(len(beginnings))
        return logits

    def _forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        decoder = self.model.decoder
        hidden = decoder.embed_tokens(tokens)
        for depth, (own, cross, last) in enumerate(block.layer for block in decoder.block):
            queries, keys, values = (by_head(each, self.config.num_heads) for each in _projected(own, hidden))
            keys, values = self.cache.update(keys, values, depth)
            mixed = attention(queries, keys, values, bias, scale=1)
            hidden += own.SelfAttention.o(side_by_side(mixed))
            hidden += self._cross_attention(cross.EncDecAttention, normed(cross.layer_norm, hidden))
            hidden += _feed_forward(self.config, last, hidden)
        scale = self.config.d_model**-0.5 if self.config.scale_decoder_outputs else 1
        return self.model.lm_head(normed(decoder.final_layer_norm, hidden) * scale)

    def rewind(self, tokens: int) -> None:
        self.cache.crop(-tokens)

    def keep(self, rows: Sequence[int]) -> None:
        self.cache.keep(rows)
        kept = indices(rows, self.bias.device)
        self.bias, self.encoded = self.bias[kept], self.encoded[kept]

    @staticmethod
    def encode(model: transformers.T5ForConditionalGeneration, tokens: Tensor, mask: Tensor) -> Tensor:
        encoder, config, rows = model.encoder, model.config, Ragged(mask.bool(), model.dtype)
        hidden, bias = encoder.embed_tokens(rows.joined(tokens)), _positions(encoder, tokens.shape[1]) + rows.bias
        for own, last in (block.layer for block in encoder.block):
            hidden += own.SelfAttention.o(rows.attend(*_projected(own, hidden), config.num_heads, bias, scale=1))
            hidden += _feed_forward(config, last, hidden)
        return rows.padded(normed(encoder.final_layer_norm, hidden))

    def _cross_attention(self, cross: Any, hidden: Tensor) -> Tensor:
        """An answer has far fewer tokens than its prompt, so the key and value weights are applied on its side."""
        heads = (self.config.num_heads, -1)
        keys, values = (weight_of(each).unflatten(0, heads) for each in (cross.k, cross.v))
        queries = torch.einsum("rthd,hdm->rthm", cross.q(hidden).unflatten(2, heads), keys)
        shares = torch.baddbmm(self.bias, queries.flatten(1, 2), self.encoded.mT).softmax(dim=-1)
        mixed = (shares @ self.encoded).view_as(queries)
        return cross.o(torch.einsum("rthm,hdm->rthd", mixed, values).flatten(2))


def _feed_forward(config: Any, layer: Any, hidden: Tensor) -> Tensor:
    dense, inputs = layer.DenseReluDense, normed(layer.layer_norm, hidden)
    if not config.is_gated_act:
        return dense.wo(activated(dense.wi, inputs, config.dense_act_fn))
    return dense.wo(activated(dense.wi_0, inputs, config.dense_act_fn).mul_(dense.wi_1(inputs)))


def _projected(layer: Any, hidden: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    own, inputs = layer.SelfAttention, normed(layer.layer_norm, hidden)
    return own.q(inputs), own.k(inputs), own.v(inputs)


def _positions(stack: Any, new: int, known: int = 0) -> Tensor:
    return stack.block[0].layer[0].SelfAttention.compute_bias(new, known + new, past_seen_tokens=known).contiguous()
