"""Language models in the engines that someone who wants speed would use, each set up as its own docs advise."""

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from itertools import chain
from pathlib import Path
from urllib.request import Request, urlopen

import joblib
import numpy as np
import torch
import transformers
from workload import BATCH, Setting, in_batches

from evoray.backends.chat import MIN_P
from evoray.backends.server import HOST, Server
from evoray.models import hub
from evoray.models.tokens import share_prefix
from evoray.spec.language_model import Model

Prompts = Sequence[list[int]]


class Engine:
    def __init__(self, name: str) -> None:
        self.config = transformers.AutoConfig.from_pretrained(name)
        self.seq2seq = self.config.is_encoder_decoder
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def choose(self, prompts: Prompts, tokens: list[int]) -> list[int]:
        """For each prompt, the position of the likeliest of the `tokens` as the first of its answer."""
        raise NotImplementedError

    def write(self, prompts: Prompts, limit: int, temperature: float) -> list[list[int]]:
        """A sampled answer to each prompt, from a decoder-only model."""
        raise NotImplementedError

    def stop(self) -> None:
        """End whatever runs outside this process."""


class Torch(Engine):
    """A careful script: batches are sorted by length, and a decoder reads the prompts' common prefix once."""

    def __init__(self, name: str, precision: str, setting: Setting) -> None:
        super().__init__(name)
        loader = hub.generator_class(self.config)
        self.model = loader.from_pretrained(name, dtype=hub.dtype(precision)).to(hub.device())

    @torch.inference_mode()
    def choose(self, prompts: Prompts, tokens: list[int]) -> list[int]:
        shared = 0 if self.seq2seq else common_length(prompts)
        prefix = shared and self.model.base_model(**self._padded([prompts[0][:shared]], "right")).past_key_values

        def of_an_encoder(batch: Prompts) -> torch.Tensor:
            inputs = self._padded(batch, "right")
            start = torch.full_like(inputs.input_ids[:, :1], self.config.decoder_start_token_id)
            return self.model(**inputs, decoder_input_ids=start, use_cache=False).logits[:, 0]

        def of_a_decoder(batch: Prompts) -> torch.Tensor:
            inputs, cache = self._padded([each[shared:] for each in batch], "right"), deepcopy(prefix) or None
            if cache:
                cache.batch_repeat_interleave(len(batch))
            hidden = self.model.base_model(inputs.input_ids, past_key_values=cache).last_hidden_state
            return self.model.lm_head(hidden[range(len(batch)), inputs.attention_mask.sum(dim=1) - 1])

        logits = of_an_encoder if self.seq2seq else of_a_decoder
        return by_length(prompts, lambda batch: logits(batch)[:, tokens].argmax(dim=1).tolist())

    def write(self, prompts: Prompts, limit: int, temperature: float) -> list[list[int]]:
        def written(batch: Prompts) -> Iterator[list[int]]:
            inputs, sampling = self._padded(batch, "left"), {"temperature": temperature, "min_p": MIN_P}
            rows = self.model.generate(**inputs, max_new_tokens=limit, do_sample=True, **sampling)
            for row in rows[:, inputs.input_ids.shape[1] :].tolist():
                yield [token for token in row if token != self.tokenizer.pad_token_id]

        return by_length(prompts, written)

    def _padded(self, prompts: Prompts, side: str) -> transformers.BatchEncoding:
        return self.tokenizer.pad({"input_ids": prompts}, padding_side=side, return_tensors="pt").to(self.model.device)


class CTranslate2(Engine):
    """A worker for each core, batches that it sorts itself, and a decoder's common prefix as a static prompt."""

    def __init__(self, name: str, precision: str, setting: Setting) -> None:
        import ctranslate2

        super().__init__(name)
        if not (folder := setting.scratch / "ctranslate2" / Path(name).name).exists():
            ctranslate2.converters.TransformersConverter(name).convert(str(folder))
        kind = ctranslate2.Translator if self.seq2seq else ctranslate2.Generator
        compute_type = precision.replace("fp", "float")
        self.model = kind(str(folder), compute_type=compute_type, inter_threads=joblib.cpu_count(), intra_threads=1)

    def choose(self, prompts: Prompts, tokens: list[int]) -> list[int]:
        words = list(map(self.tokenizer.convert_ids_to_tokens, prompts))
        options = {"beam_size": 1, "max_batch_size": BATCH, "return_logits_vocab": True}
        if self.seq2seq:
            results = self.model.translate_batch(words, max_decoding_length=1, min_decoding_length=0, **options)
        else:
            prefix = words[0][: common_length(prompts)]
            options |= {"static_prompt": prefix, "include_prompt_in_result": False, "max_length": 1}
            # In a batch, all that is longer than the shortest prompt would be read a token at a time.
            groups = [[place for place, each in enumerate(words) if len(each) == n] for n in set(map(len, words))]
            rests = ([words[place][len(prefix) :] for place in group] for group in groups)
            pending = [self.model.generate_batch(each, asynchronous=True, **options) for each in rests]
            by_place = dict(zip(chain(*groups), chain(*pending), strict=True))
            results = [by_place[place].result() for place in range(len(words))]
        return [int(np.array(each.logits[0][0]).ravel()[tokens].argmax()) for each in results]

    def write(self, prompts: Prompts, limit: int, temperature: float) -> list[list[int]]:
        """It has no min-p, and takes the top 50 tokens in its place."""
        words = list(map(self.tokenizer.convert_ids_to_tokens, prompts))
        options = {"sampling_temperature": temperature, "sampling_topk": 50, "include_prompt_in_result": False}
        results = self.model.generate_batch(words, max_length=limit, max_batch_size=BATCH, **options)
        return [each.sequences_ids[0] for each in results]


class LlamaCpp(Engine):
    """Its server, with parallel slots, continuous batching and the prompt cache."""

    SLOTS = 16

    def __init__(self, name: str, precision: str, setting: Setting) -> None:
        super().__init__(name)
        file = setting.llama / f"{Path(name).name}-{precision}.gguf"
        model = Model(name=str(file), serve="llama.cpp", concurrency=self.SLOTS, server={"context": 1024})
        server = Server(model, str(setting.llama / "bin" / "llama-server"), setting.scratch / "llama.log")
        self.served, self.stop = server.healthy(), server.stop

    def choose(self, prompts: Prompts, tokens: list[int]) -> list[int]:
        """Few slots are quicker here, since each has to read the prefix."""
        answers = self._answers(prompts, 4, n_predict=1, temperature=0, logit_bias=[[each, 100] for each in tokens])
        return [tokens.index(first) for [first] in answers]

    def write(self, prompts: Prompts, limit: int, temperature: float) -> list[list[int]]:
        return self._answers(prompts, self.SLOTS, n_predict=limit, temperature=temperature, min_p=MIN_P)

    def _answers(self, prompts: Prompts, slots: int, **options: object) -> list[list[int]]:
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {self.served.key}"}

        def answer(prompt: list[int]) -> list[int]:
            body = json.dumps({"prompt": prompt, "cache_prompt": True, "return_tokens": True, **options}).encode()
            with urlopen(Request(f"http://{HOST}:{self.served.port}/completion", body, headers)) as response:
                return json.load(response)["tokens"]

        with ThreadPoolExecutor(slots) as threads:
            return list(threads.map(answer, prompts))


ENGINES = {"torch": Torch, "ctranslate2": CTranslate2, "llama.cpp": LlamaCpp}


def common_length(prompts: Prompts) -> int:
    return len(share_prefix(list(map(tuple, prompts)))[0].prefix)


def by_length(prompts: Prompts, answer: Callable) -> list:
    """The answers to the prompts in their order, from batches of similar length."""
    order, answers = sorted(range(len(prompts)), key=lambda place: len(prompts[place])), {}
    for batch in in_batches(order):
        answers |= zip(batch, answer([prompts[place] for place in batch]), strict=True)
    return [answers[place] for place in range(len(prompts))]
