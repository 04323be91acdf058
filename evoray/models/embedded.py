"""A transformers model in this process: it generates text, or picks the likeliest of given answers."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial

import torch
import transformers

from evoray.backends.chat import TOO_LONG, Reply, Request
from evoray.errors import InputError
from evoray.models import hub
from evoray.models.cache import closing_gaps, indices, release_freed_memory
from evoray.models.decoding import Decoding, EncoderDecoder, is_recurrent, padded, read_prefix, stock_decoding
from evoray.models.fast.kernels import HAS_AVX512, PackedLinear, speed_up
from evoray.models.fast.llama import LlamaDecoding
from evoray.models.fast.t5 import T5Decoding
from evoray.models.fast.trust import trusts_generator
from evoray.models.likelihoods import later_tokens
from evoray.models.sampling import Sampler
from evoray.models.shortcuts import Shortcuts
from evoray.models.tokens import Codec, Prompt, Tokens, batches, share_prefix
from evoray.runtime.batch_size import BATCH_TOKENS, allowed
from evoray.runtime.location import located

Scores = list[list[float]]
CACHE_TOKENS = 8192
"""Tokens in the key-value cache of one batch, shared prefixes included."""
WRITING_TOKENS = 16_384
"""The same for a batch that generates, including its answers. Each step reads all weights, so more rows are cheaper."""
SEQ2SEQ_ROW = 12
"""When an encoder-decoder scores labels, a row counts as at least this many tokens, which bounds a batch's logits."""
CACHE_BYTES = 1.5 * 2**30
"""The maximum size of such a cache, which allows a large model fewer tokens."""


def load(name: str, dtype: torch.dtype) -> transformers.PreTrainedModel:
    hub.silence()
    loader = hub.generator_class(transformers.AutoConfig.from_pretrained(name := located(name)))
    return hub.pretrained(loader, name, dtype=dtype).to(hub.device()).eval()


def _release_checkpoint(model: transformers.PreTrainedModel) -> None:
    """Copy the few weights that are not packed, since one of them would keep the whole mapped file in memory."""
    for parameter in model.parameters():
        parameter.data = parameter.data.clone()
    release_freed_memory()


def cache_room(config: transformers.PretrainedConfig, dtype: torch.dtype) -> int:
    """How many tokens' keys and values fit into `CACHE_BYTES`."""
    return int(CACHE_BYTES / (_values_per_token(config) * dtype.itemsize))


def writing_cache(config: transformers.PretrainedConfig, itemsize: int) -> float:
    """The size in bytes of the largest cache of a batch that generates."""
    return min(CACHE_BYTES, WRITING_TOKENS * _values_per_token(config) * itemsize)


def _values_per_token(config: transformers.PretrainedConfig) -> float:
    if not hasattr((layers := hub.layer_configs(config))[0], "num_attention_heads"):
        raise InputError(f"A {config.model_type} model has no attention, and cannot be embedded. Serve it instead.")
    return sum(map(_values_per_layer, layers))


def _values_per_layer(sizes: transformers.PretrainedConfig) -> float:
    heads = getattr(sizes, "num_key_value_heads", None) or sizes.num_attention_heads
    width = getattr(sizes, "head_dim", None) or sizes.hidden_size / sizes.num_attention_heads
    # DeepSeek's keys and values differ in width, and its `head_dim` is neither.
    keys, values = (getattr(sizes, name, None) or width for name in ("qk_head_dim", "v_head_dim"))
    return heads * (keys + values)


class EmbeddedModel:
    def __init__(
        self, name: str, precision: str, few_rows: bool = False, fast: bool = True, codec: Codec | None = None
    ) -> None:
        """`few_rows` means that it mostly generates, token by token. Without `fast`, transformers does it all."""
        self.model = load(name, hub.dtype(precision))
        self.codec, self.cache_room = codec or Codec(name), cache_room(self.model.config, self.model.dtype)
        self.choose_paths(fast)
        if fast:
            speed_up(self.model, few_rows or (self.has_own_pass and HAS_AVX512))
        if any(isinstance(each, PackedLinear) for each in self.model.modules()):
            _release_checkpoint(self.model)
        self._prefix_layers = lru_cache(maxsize=8)(partial(read_prefix, self.model))
        ends = self.model.generation_config.eos_token_id
        self._ends = {self.codec.end, *(ends if isinstance(ends, list) else [ends])}

    def choose_paths(self, fast: bool) -> None:
        """Decide which shortcuts to try. The model's layers still have to be those of transformers."""
        self.has_own_pass = fast and trusts_generator(self.model)
        start = partial(stock_decoding, self.model, prefix_layers=partial(read_prefix, self.model))
        self._shortcuts = Shortcuts(self.model, start, self.codec.context, fast and not is_recurrent(self.model.config))

    def complete(self, requests: Sequence[Request]) -> list[Reply]:
        """Answer chat requests together. The turns before the last are computed once, and kept for later calls."""
        replies = [Reply(failure=TOO_LONG)] * len(requests)
        prompts: dict[int, Prompt] = {}
        for place, request in enumerate(requests):
            tokens = self.codec.prompt(request)
            if len(tokens) <= self.codec.room(request.max_tokens):
                opening = self.codec.prompt(replace(request, turns=(*request.turns[:-1], "?")))
                prompts[place] = share_prefix([tokens, opening])[0]
        written = self.generate(list(prompts.values()), [requests[place] for place in prompts])
        for place, reply in zip(prompts, written, strict=True):
            replies[place] = reply
        return replies

    @torch.inference_mode()
    def generate(self, prompts: Sequence[Prompt], requests: Sequence[Request]) -> list[Reply]:
        """Continue each prompt with its request's limit, temperature and seed."""
        replies = [Reply()] * len(prompts)
        lengths = [len(prompt.tokens) + request.max_tokens for prompt, request in zip(prompts, requests, strict=True)]
        planned = batches(lengths, allowed(min(WRITING_TOKENS, self.cache_room)))
        for batch in self._arranged(prompts, planned, [request.max_tokens for request in requests]):
            answers = self._write(list(batch.values()), [requests[row] for row in batch])
            for row, answer in zip(batch, answers, strict=True):
                ended = answer[-1] in self._ends
                text = self.codec.text(answer[:-1] if ended else answer)
                replies[row] = Reply(text, not ended, None, len(prompts[row].tokens), len(answer))
        return replies

    @torch.inference_mode()
    def upper_bounds(self, prompts: Sequence[Prompt], answers: Sequence[Tokens]) -> Scores:
        """For each prompt, the log-probability of its likeliest answer, and an upper bound for each other answer."""
        table = torch.empty(len(prompts), len(answers))
        for batch in self._batches(prompts, answers):
            table[list(batch)] = self._bounds(self._start(list(batch.values())), answers).cpu()
        return table.tolist()

    @torch.inference_mode()
    def likelihoods(self, prompts: Sequence[Prompt], answers: Sequence[Tokens]) -> Scores:
        """For each prompt, the log-probability of every answer. The prompt is read once."""
        table = torch.empty(len(prompts), len(answers))
        for batch in self._batches(prompts, answers):
            decoding = self._start(list(batch.values()))
            sums = decoding.first.float().log_softmax(dim=-1)[:, [answer[0] for answer in answers]]
            sums += later_tokens(decoding, answers)
            table[list(batch)] = sums.cpu()
        return table.tolist()

    def _batches(self, prompts: Sequence[Prompt], answers: Sequence[Tokens]) -> Iterator[dict[int, Prompt]]:
        """The prompts that can be read together, by index, given that their answers are short."""
        budget = BATCH_TOKENS[self.model.device.type]
        room = min(CACHE_TOKENS, self.cache_room)
        lengths = [
            max(SEQ2SEQ_ROW if self.codec.seq2seq else len(each.rest), len(each.tokens) * budget // room)
            for each in prompts
        ]
        return self._arranged(prompts, batches(lengths, allowed(budget)), [max(map(len, answers))] * len(prompts))

    def _arranged(
        self, prompts: Sequence[Prompt], planned: Iterable[list[int]], answer_lengths: Sequence[int]
    ) -> Iterator[dict[int, Prompt]]:
        """The planned batches, without the shortcuts that this model gets wrong at their length."""
        for batch in planned:
            if self.has_own_pass or self.codec.seq2seq:
                yield {row: prompts[row] for row in batch}
                continue
            longest = max(answer_lengths[row] for row in batch)
            for group in self._shortcuts.arrange([prompts[row] for row in batch], longest):
                yield {batch[place]: prompt for place, prompt in group.items()}

    def _start(self, prompts: Sequence[Prompt]) -> Decoding:
        if self.cache_room < CACHE_TOKENS:
            release_freed_memory()
        if self.codec.seq2seq:
            return (T5Decoding if self.has_own_pass else EncoderDecoder)(self.model, prompts)
        return (LlamaDecoding if self.has_own_pass else stock_decoding)(self.model, prompts, self._prefix_layers)

    def _bounds(self, decoding: Decoding, answers: Sequence[Tokens]) -> torch.Tensor:
        """Branch and bound, which is exact because each further token can only lower an answer's probability.

        Each row fully scores the answer that leads so far, until the leader is one that is fully scored.
        """
        tokens, mask = padded(answers, self.model.device)
        bound = decoding.first.float().log_softmax(dim=-1)[:, tokens[:, 0]]
        complete = torch.zeros_like(bound, dtype=torch.bool)
        rows = torch.arange(len(bound), device=bound.device)
        while len(rows):
            leader = bound[rows].argmax(dim=1)
            width = int(mask[leader].sum(dim=1).max())
            following = decoding.feed(tokens[leader, : width - 1]).float().log_softmax(dim=-1)
            following = following.gather(2, tokens[leader, 1:width, None])[..., 0]
            bound[rows, leader] += (following * mask[leader, 1:width]).sum(dim=1)
            complete[rows, leader] = True
            undecided = (~complete[rows, bound[rows].argmax(dim=1)]).nonzero()[:, 0]
            decoding.rewind(width - 1)
            decoding.keep(undecided.tolist())
            rows = rows[undecided]
        return bound

    def _write(self, prompts: Sequence[Prompt], requests: Sequence[Request]) -> list[list[int]]:
        """A finished row leaves the batch. The host waits for the device once a step, to read the new tokens."""
        sample, answers = Sampler(requests, device := self.model.device), [list[int]() for _ in requests]
        # Several samples of one prompt share a single read of it.
        distinct = list(dict.fromkeys(prompts))
        decoding = self._start(distinct)
        decoding.keep(sources := list(map(distinct.index, prompts)))
        rows, logits = list(range(len(requests))), decoding.first[indices(sources, device)]
        while True:
            tokens = sample(logits, indices(rows, device), step=len(answers[rows[0]]))
            for row, [token] in zip(rows, tokens.tolist(), strict=True):
                answers[row].append(token)
            ended = (answers[row][-1] in self._ends or len(answers[row]) >= requests[row].max_tokens for row in rows)
            active = [place for place, has_ended in enumerate(ended) if not has_ended]
            if not active:
                return answers
            if len(active) < len(rows):
                decoding.keep(active := closing_gaps(active))
                rows, tokens = [rows[place] for place in active], tokens[indices(active, device)]
            logits = decoding.feed(tokens)[:, 0]
