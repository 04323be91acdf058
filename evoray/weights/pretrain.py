"""Masked-language-model pretraining of the EGA paper's encoder (its appendix A.5)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import transformers
from numpy.random import Generator, default_rng
from numpy.typing import NDArray
from torch import Tensor, nn

from evoray.models import hub
from evoray.models.decoding import padded
from evoray.models.tokens import Tokens, as_plain_text, batches
from evoray.models.training import Losses, descend, warm_then_decay
from evoray.runtime.batch_size import batch_tokens
from evoray.spec.weights import PretrainSpec
from evoray.weights import models

LINES_AT_ONCE = 10_000


@dataclass(frozen=True)
class Corpus:
    """All sequences in one flat array, so that the actors of a machine share one copy."""

    tokens: NDArray[np.int32]
    starts: NDArray[np.int64]
    """Where each sequence starts, and then where the last one ends."""

    def __len__(self) -> int:
        return len(self.starts) - 1

    def sequence(self, number: int) -> Tokens:
        return tuple(self.tokens[self.starts[number] : self.starts[number + 1]].tolist())


def tokenize(lines: Sequence[str], tokenizer: transformers.PreTrainedTokenizerBase) -> Corpus:
    """A line is a sequence, and a line beyond the encoder's length is several."""
    tokens, lengths = [], [0]
    for start in range(0, len(lines), LINES_AT_ONCE):
        texts = [as_plain_text(line, tokenizer) for line in lines[start : start + LINES_AT_ONCE]]
        pieces = tokenizer(texts, truncation=True, return_overflowing_tokens=True)["input_ids"]
        pieces = [piece for piece in pieces if len(piece) > 2]
        tokens.append(np.array([token for piece in pieces for token in piece], np.int32))
        lengths += map(len, pieces)
    return Corpus(np.concatenate(tokens), np.cumsum(lengths))


def masked(ids: Tensor, mask: Tensor, rate: float, mask_token: int, vocabulary: int) -> tuple[Tensor, Tensor]:
    """BERT's corruption, and where it struck: 80% become the mask token, 10% a random token, and 10% stay."""
    places = torch.arange(ids.shape[1], device=ids.device)
    inner = (places > 0) & (places < mask.sum(dim=1, keepdim=True) - 1)
    draw = torch.rand(ids.shape, device=ids.device) / rate
    replacement = torch.where(draw < 0.8, mask_token, torch.randint_like(ids, vocabulary))
    return torch.where(inner & (draw < 0.9), replacement, ids), inner & (draw < 1)


@dataclass(frozen=True)
class Pretrainer:
    """Each actor hosts one, and pretrains one encoder with it for each seed."""

    spec: PretrainSpec
    corpus: Corpus
    tokenizer: transformers.PreTrainedTokenizerBase

    @property
    def steps(self) -> int:
        return self.spec.training.epochs * math.ceil(len(self.corpus) / self.spec.training.batch_size)

    def pretrain(self, seed: int) -> tuple[models.Files, float]:
        """The model's files, and its mean loss over the last tenth of the steps."""
        hub.silence()
        torch.manual_seed(seed)
        model, training = transformers.BertForMaskedLM(models.paper_config()).to(hub.device()), self.spec.training
        losses: list[float] = []
        steps = (self._losses(model, batch, losses) for batch in self._batches(default_rng(seed)))
        rate = warm_then_decay(training.learning_rate, self.steps)
        list(descend(model, steps, rate, training.weight_decay, seed))
        return models.pack(model.cpu(), self.tokenizer), float(np.mean(losses[-math.ceil(self.steps / 10) :]))

    def _batches(self, rng: Generator) -> Iterator[list[Tokens]]:
        size = self.spec.training.batch_size
        for _ in range(self.spec.training.epochs):
            for numbers in np.split(rng.permutation(len(self.corpus)), range(size, len(self.corpus), size)):
                yield [self.corpus.sequence(number) for number in numbers]

    def _losses(self, model: transformers.BertForMaskedLM, batch: Sequence[Tokens], log: list[float]) -> Losses:
        """A step's loss in parts of like length. The vocabulary head runs at the masked places only."""
        rate, bf16 = self.spec.training.mask_rate, hub.dtype(self.spec.precision) == torch.bfloat16
        expected = rate * sum(len(sequence) - 2 for sequence in batch)
        log.append(0.0)
        for part in batches([len(sequence) for sequence in batch], batch_tokens(model.device.type)):
            ids, mask = padded([batch[number] for number in part], model.device)
            corrupted, struck = masked(ids, mask, rate, self.tokenizer.mask_token_id, model.config.vocab_size)
            with torch.autocast(model.device.type, torch.bfloat16, enabled=bf16):
                logits = model.cls(model.bert(input_ids=corrupted, attention_mask=mask).last_hidden_state[struck])
            loss = nn.functional.cross_entropy(logits.float(), ids[struck], reduction="sum") / expected
            log[-1] += loss.item()
            yield loss
