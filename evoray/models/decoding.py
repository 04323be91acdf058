"""A batch of prompts that a model has read, ready for answer tokens. Model families differ only here."""

import math
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, Protocol

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from evoray.errors import InputError
from evoray.models.cache import RoomyCache, indices
from evoray.models.tokens import Prompt, Tokens, batches
from evoray.runtime.batch_size import batch_tokens

Layers = list[tuple[Tensor, Tensor]]
"""The keys and values of one sequence, for each layer."""
Encoded = Sequence[Tensor]
"""The encoder's output for each prompt, where that is known already."""


class Decoding(Protocol):
    first: Tensor
    """Each row's logits for the first token of its answer."""

    def feed(self, tokens: Tensor) -> Tensor:
        """Append tokens to each row, and return the logits that follow each of them."""

    def rewind(self, tokens: int) -> None: ...

    def keep(self, rows: Sequence[int]) -> None: ...


def padded(sequences: Sequence[Tokens], device: torch.device, side: str = "right") -> tuple[Tensor, Tensor]:
    """Pad sequences to one length, and return their token ids and their mask."""
    tensors = [torch.tensor(tokens, dtype=torch.long) for tokens in sequences]
    ids = pad_sequence(tensors, batch_first=True, padding_value=-1, padding_side=side).to(device)
    return ids.clamp(min=0), (ids >= 0).long()


def read_prefix(model: transformers.PreTrainedModel, prefix: Tokens) -> Layers:
    cache = transformers.DynamicCache()
    model(input_ids=torch.tensor([prefix], device=model.device), past_key_values=cache, logits_to_keep=1)
    return [(layer.keys, layer.values) for layer in cache.layers]


class DecoderOnly:
    """A row is its prefix, taken from `prefix_layers`, then its own tokens. Both parts are padded on the left."""

    def __init__(
        self, model: transformers.PreTrainedModel, prompts: Sequence[Prompt], prefix_layers: Callable[[Tokens], Layers]
    ) -> None:
        if not all(prompt.prefix for prompt in prompts):
            prompts = [Prompt((), prompt.tokens) for prompt in prompts]
        self.model, self.cache = model, RoomyCache()
        self.mask = padded([prompt.prefix for prompt in prompts], model.device, "left")[1]
        if width := self.mask.shape[1]:
            for depth, layer in enumerate(zip(*(prefix_layers(prompt.prefix) for prompt in prompts), strict=True)):
                keys, values = (
                    torch.cat([functional.pad(row, (0, 0, width - row.shape[2], 0)) for row in rows])
                    for rows in zip(*layer, strict=True)
                )
                self.cache.update(keys, values, depth)
        self.first = self._read(*padded([prompt.rest for prompt in prompts], model.device, "left"), logits=1)[:, 0]

    def feed(self, tokens: Tensor) -> Tensor:
        return self._read(tokens, torch.ones_like(tokens), logits=tokens.shape[1])

    def rewind(self, tokens: int) -> None:
        self.cache.crop(-tokens)
        self.mask = self.mask[:, :-tokens]

    def keep(self, rows: Sequence[int]) -> None:
        self.cache.keep(rows)
        self.mask = self.mask[indices(rows, self.mask.device)]

    def _read(self, tokens: Tensor, mask: Tensor, logits: int) -> Tensor:
        self.mask = torch.cat([self.mask, mask], dim=1)
        return self._forward(tokens, (self.mask.cumsum(dim=1) - 1).clamp(min=0)[:, -tokens.shape[1] :], logits)

    def _forward(self, tokens: Tensor, positions: Tensor, logits: int) -> Tensor:
        inputs = {"input_ids": tokens, "attention_mask": self.mask, "position_ids": positions}
        outputs = self.model(**inputs, past_key_values=self.cache, use_cache=True, logits_to_keep=logits)
        return outputs.logits[:, -logits:]


class SwitchingRope(DecoderOnly):
    """For LongRoPE, which encodes all positions differently once a row exceeds the original context.

    The cache is then stale, so the row is read again. Only a row that is alone in its batch may exceed that length.
    """

    def __init__(
        self, model: transformers.PreTrainedModel, prompts: Sequence[Prompt], prefix_layers: Callable[[Tokens], Layers]
    ) -> None:
        super().__init__(model, prompts, prefix_layers)
        self.tokens = padded([prompt.tokens for prompt in prompts], model.device, "left")[0]
        self.switch = rope_switch(model.config)
        self.is_long = self.tokens.shape[1] > self.switch

    def feed(self, tokens: Tensor) -> Tensor:
        self.tokens = torch.cat([self.tokens, tokens], dim=1)
        if self.is_long == (self.tokens.shape[1] > self.switch):
            return super().feed(tokens)
        self.is_long, self.cache, self.mask = not self.is_long, RoomyCache(), self.mask[:, :0]
        return self._read(self.tokens, torch.ones_like(self.tokens), logits=tokens.shape[1])

    def rewind(self, tokens: int) -> None:
        super().rewind(tokens)
        self.tokens = self.tokens[:, :-tokens]

    def keep(self, rows: Sequence[int]) -> None:
        super().keep(rows)
        self.tokens = self.tokens[indices(rows, self.tokens.device)]


def rope_switch(config: transformers.PretrainedConfig) -> float:
    """The length beyond which LongRoPE takes its other frequencies. It is infinite for all other models."""
    rope = getattr(config.get_text_config(), "rope_parameters", None) or {}
    # A model with several kinds of layer has parameters for each kind.
    kinds = [each for each in (rope, *rope.values()) if isinstance(each, dict) and each.get("rope_type") == "longrope"]
    return min((each["original_max_position_embeddings"] for each in kinds), default=math.inf)


class Recurrent:
    """For layers that summarise the past in a state, as in Qwen3.5 and LFM2. It cannot be rewound or shared.

    So the state after the prompts is kept, and answers go into a copy of it, a token at a time.
    """

    def __init__(self, model: transformers.PreTrainedModel, prompts: Sequence[Prompt]) -> None:
        tokens, self.mask = padded([prompt.tokens for prompt in prompts], model.device, "left")
        self.model, self.width = model, tokens.shape[1]
        self.caches: list[Any] = [transformers.DynamicCache(config=model.config)]
        self.first = self._forward(tokens)

    def feed(self, tokens: Tensor) -> Tensor:
        if len(self.caches) == 1:
            self.caches.append(deepcopy(self.caches[0]))
        logits = []
        for column in tokens.split(1, dim=1):
            self.mask = functional.pad(self.mask, (0, 1), value=1)
            logits.append(self._forward(column))
        return torch.stack(logits, dim=1)

    def rewind(self, tokens: int) -> None:
        if self.mask.shape[1] - tokens != self.width:
            raise InputError(f"model.name: a {self.model.config.model_type} model's weights cannot evolve.")
        self.caches, self.mask = self.caches[:1], self.mask[:, : self.width]

    def keep(self, rows: Sequence[int]) -> None:
        self.mask = self.mask[kept := indices(rows, self.mask.device)]
        for cache in self.caches:
            cache.reorder_cache(kept)

    def _forward(self, tokens: Tensor) -> Tensor:
        positions = (self.mask.cumsum(dim=1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        inputs = {"input_ids": tokens, "attention_mask": self.mask, "position_ids": positions}
        return self.model(**inputs, past_key_values=self.caches[-1], use_cache=True, logits_to_keep=1).logits[:, 0]


def is_recurrent(config: transformers.PretrainedConfig) -> bool:
    kinds = getattr(config.get_text_config(), "layer_types", None) or ()
    return not set(kinds) <= {"full_attention", "sliding_attention", "chunked_attention"}


def stock_decoding(
    model: transformers.PreTrainedModel, prompts: Sequence[Prompt], prefix_layers: Callable[[Tokens], Layers]
) -> Decoding:
    """Read prompts with transformers' own forward pass of a decoder-only model."""
    if is_recurrent(model.config):
        return Recurrent(model, prompts)
    return (DecoderOnly if rope_switch(model.config) == math.inf else SwitchingRope)(model, prompts, prefix_layers)


def encode_all(
    encode: Callable[..., Tensor], model: transformers.PreTrainedModel, prompts: Sequence[Prompt]
) -> Encoded:
    """Each prompt's encoding. The encoder reads every token of a row at once, so it takes fewer rows than a decoder."""
    lengths, found = [len(prompt.tokens) for prompt in prompts], dict[int, Tensor]()
    for batch in batches(lengths, batch_tokens(model.device.type)):
        outputs = encode(model, *padded([prompts[row].tokens for row in batch], model.device))
        found |= {row: output[: lengths[row]] for row, output in zip(batch, outputs, strict=True)}
    return [found[row] for row in range(len(prompts))]


class EncoderDecoder:
    """The encoder reads in both directions, so no prefix can be shared. It runs once, whatever the answers."""

    def __init__(self, model: transformers.PreTrainedModel, prompts: Sequence[Prompt], encoded: Encoded = ()) -> None:
        self.model = model
        self.cache = transformers.EncoderDecoderCache(transformers.DynamicCache(), transformers.DynamicCache())
        tokens, self.mask = padded([prompt.tokens for prompt in prompts], model.device)
        self.encoded = pad_sequence(list(encoded or encode_all(self.encode, model, prompts)), batch_first=True)
        self.first = self.feed(torch.full_like(tokens[:, :1], model.config.decoder_start_token_id))[:, 0]

    @staticmethod
    def encode(model: transformers.PreTrainedModel, tokens: Tensor, mask: Tensor) -> Tensor:
        return model.get_encoder()(input_ids=tokens, attention_mask=mask).last_hidden_state

    def feed(self, tokens: Tensor) -> Tensor:
        inputs = {"encoder_outputs": (self.encoded,), "attention_mask": self.mask, "decoder_input_ids": tokens}
        return self.model(**inputs, past_key_values=self.cache, use_cache=True).logits

    def rewind(self, tokens: int) -> None:
        self.cache.self_attention_cache.crop(-tokens)

    def keep(self, rows: Sequence[int]) -> None:
        self.cache.batch_select_indices(kept := indices(rows, self.mask.device))
        self.mask, self.encoded = self.mask[kept], self.encoded[kept]
