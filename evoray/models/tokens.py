"""From text to the tokens that an embedded model reads, and from there to batches."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile

import transformers

from evoray.backends.chat import Request
from evoray.runtime.location import located

Tokens = tuple[int, ...]


@dataclass(frozen=True)
class Prompt:
    """Tokens in two parts. A decoder-only model computes each distinct `prefix` once."""

    prefix: Tokens
    rest: Tokens

    @property
    def tokens(self) -> Tokens:
        return self.prefix + self.rest


@dataclass(frozen=True)
class Pass(Prompt):
    """A prompt as one of a step's forward passes, each of which is perturbed in its own way."""

    number: int


def share_prefix(sequences: Sequence[Tokens]) -> list[Prompt]:
    """Split whole sequences where they begin to differ: tokenising the parts apart could give other tokens."""
    columns = zip(*(tokens[:-1] for tokens in sequences), strict=False)
    prefix = tuple(column[0] for column in takewhile(lambda column: len(set(column)) == 1, columns))
    return [Prompt(prefix, tokens[len(prefix) :]) for tokens in sequences]


def batches(lengths: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Positions in groups of similar length, each within `budget` tokens once padded. A longer one goes alone."""
    order = sorted(range(len(lengths)), key=lambda position: -lengths[position])
    start = 0
    while start < len(order):
        size = max(1, budget // lengths[order[start]])
        yield order[start : start + size]
        start += size


def as_plain_text(text: str, tokenizer: transformers.PreTrainedTokenizerBase) -> str:
    """Put a zero-width space into `</s>` and similar strings, which the tokenizer would read as control tokens."""
    return re.sub(_specials(tokenizer), lambda match: f"{match[0][0]}\u200b{match[0][1:]}", text)


@cache
def _specials(tokenizer: transformers.PreTrainedTokenizerBase) -> str:
    return "|".join(re.escape(token.content) for token in tokenizer.added_tokens_decoder.values() if token.special)


class Codec:
    """One model's way of writing prompts and answers as tokens."""

    def __init__(self, name: str) -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name := located(name))
        config = transformers.AutoConfig.from_pretrained(name)
        self.seq2seq = bool(config.is_encoder_decoder)
        self.chat = bool(self.tokenizer.chat_template) and not self.seq2seq
        stated = (getattr(config.get_text_config(), key, None) for key in ("max_position_embeddings", "max_seq_len"))
        self.context = next(filter(None, stated), self.tokenizer.model_max_length)
        self.end = self._end_of_answer()

    def prompt(self, request: Request) -> Tokens:
        plain = replace(request, turns=tuple(as_plain_text(turn, self.tokenizer) for turn in request.turns))
        if not self.chat:
            return tuple(self.tokenizer.encode("\n\n".join(plain.turns), verbose=False))
        text = self._template(plain, add_generation_prompt=True)
        # Some templates always open a reasoning block. Closing it at once makes the answer come first.
        return self._encode(f"{text}</think>\n\n" if text.rstrip().endswith("<think>") else text)

    def answer(self, text: str) -> Tokens:
        """An answer with its end token, so that "no" is not likelier than "no way" just because it is a prefix."""
        lead = "" if self.seq2seq or self.chat else " "
        return (*self._encode(lead + as_plain_text(text, self.tokenizer)), self.end)

    def text(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(tokens, skip_special_tokens=True).strip()

    def room(self, answer_tokens: int) -> int:
        """How many tokens a prompt may have."""
        return self.context if self.seq2seq else self.context - answer_tokens

    def _end_of_answer(self) -> int:
        if self.seq2seq:
            return self.tokenizer.eos_token_id
        if not self.chat:
            return self._encode("\n")[-1]
        closing = self._encode(self._template(Request(("?", "ANSWER"), 0)).rpartition("ANSWER")[2])
        added = self.tokenizer.added_tokens_decoder
        return next((token for token in closing if token in added), self.tokenizer.eos_token_id)

    def _template(self, request: Request, add_generation_prompt: bool = False) -> str:
        return self.tokenizer.apply_chat_template(
            request.messages, tokenize=False, add_generation_prompt=add_generation_prompt, enable_thinking=False
        )

    def _encode(self, text: str) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))
