"""The loss with which an adapter learns the true answers, in parts that fit the memory plan."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel

from evoray.models.decoding import padded
from evoray.models.tokens import Tokens, batches
from evoray.models.training import Losses
from evoray.runtime.batch_size import allowed, batch_tokens
from evoray.weights.language_model import EvolvingModel

TRAINING_BYTES = 2**30
"""The room for the activations that a backward pass needs."""
KEPT_A_BLOCK = 24
"""About how many vectors of the model's width a block keeps for each token."""
FEWEST_TOKENS = 256
"""Where fewer tokens would fit, a block keeps only its input, and is computed again in the backward pass."""


@dataclass(frozen=True)
class Example:
    prompt: Tokens
    answer: Tokens
    weight: float = 1


def prepare(model: PreTrainedModel) -> int:
    """Turn on gradient checkpointing where it is needed, and give the tokens that then fit into one pass."""
    sizes = model.config.get_text_config()

    def tokens(vectors: int) -> int:
        return TRAINING_BYTES // (4 * (vectors * sizes.hidden_size + 3 * sizes.vocab_size))

    plain = tokens(KEPT_A_BLOCK * sizes.num_hidden_layers)
    if plain >= FEWEST_TOKENS or not model.supports_gradient_checkpointing:
        return plain
    # transformers 5.17 knows only this name, and later releases warn about it.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        model.gradient_checkpointing_enable({"use_reentrant": False})
    model.disable_input_require_grads()
    return tokens(KEPT_A_BLOCK + sizes.num_hidden_layers)


def answer_losses(model: EvolvingModel, examples: Sequence[Example], offsets: dict[int, float], room: int) -> Losses:
    """The weighted mean loss on the answers' tokens. `offsets` are added to the logits of their first, by token."""
    device, total = model.model.device, sum(len(each.answer) for each in examples)
    lengths = [len(each.prompt) + len(each.answer) for each in examples]
    for batch in batches(lengths, min(allowed(room), batch_tokens(device.type))):
        own = [examples[place] for place in batch]
        answers, mask = padded([each.answer for each in own], device)
        logits = (_decoded if model.codec.seq2seq else _continued)(model, own, answers).float()
        if offsets:
            logits[:, 0, list(offsets)] += torch.tensor(list(offsets.values()), device=device)
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), answers.flatten(), reduction="none")
        weights = torch.tensor([each.weight for each in own], device=device)
        yield (losses.view_as(mask) * mask).sum(dim=1) @ weights.float() / total


def _decoded(model: EvolvingModel, examples: Sequence[Example], answers: Tensor) -> Tensor:
    """An encoder-decoder's logits for each token of each answer. The frozen encoder runs without dropout."""
    network = model.model
    network.get_encoder().eval()
    with torch.no_grad():
        encoded = pad_sequence([model.encode(each.prompt) for each in examples], batch_first=True)
    mask = padded([each.prompt for each in examples], answers.device)[1]
    fed = torch.nn.functional.pad(answers[:, :-1], (1, 0), value=network.config.decoder_start_token_id)
    return network(encoder_outputs=(encoded,), attention_mask=mask, decoder_input_ids=fed, use_cache=False).logits


def _continued(model: EvolvingModel, examples: Sequence[Example], answers: Tensor) -> Tensor:
    """The same of a decoder alone. Padding on the right changes no logit in any architecture."""
    tokens, mask = padded([each.prompt + each.answer[:-1] for each in examples], answers.device)
    ends = torch.tensor([len(each.prompt) - 1 for each in examples], device=answers.device)
    kept = tokens.shape[1] - int(ends.min())
    logits = model.model(input_ids=tokens, attention_mask=mask, use_cache=False, logits_to_keep=kept).logits[:, -kept:]
    places = (ends - ends.min())[:, None] + torch.arange(answers.shape[1], device=answers.device)
    return logits[torch.arange(len(ends), device=answers.device)[:, None], places.clamp(max=kept - 1)]
