"""Compares the fast paths with transformers' own forward pass on this machine's device, using small random models."""

from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
import transformers
from torch import Tensor

from evoray.models import hub
from evoray.models.decoding import DecoderOnly, Decoding, EncoderDecoder, padded, read_prefix
from evoray.models.fast.bert import Snapshot
from evoray.models.fast.kernels import speed_up
from evoray.models.fast.llama import LlamaDecoding
from evoray.models.fast.t5 import T5Decoding
from evoray.models.tokens import Prompt
from evoray.weights.pooling import MeanPooled

SIZES = {"vocab_size": 200, "hidden_size": 128, "intermediate_size": 192, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4}
PROMPTS = [Prompt(tuple(range(5, 14)), tuple(range(20, 20 + length))) for length in (1, 40, 7, 18)]
ROUNDING = 1e-3
"""A fast path's allowed error as a fraction of the logits' spread, on top of a few times the plain rounding error."""


def wrong_fast_paths() -> list[str]:
    """The model families and precisions for which a fast path's logits differ from the plain computation."""
    hub.silence()
    t5 = transformers.T5Config(vocab_size=200, d_model=128, d_kv=32, d_ff=192, num_layers=2, decoder_start_token_id=0)
    llama, qwen = (
        kind(**SIZES, num_key_value_heads=2) for kind in (transformers.LlamaConfig, transformers.Qwen2Config)
    )
    families: dict[str, tuple[Callable[[], Any], Callable[[Any, bool], Tensor]]] = {
        "T5": (partial(transformers.T5ForConditionalGeneration, t5), _t5),
        "Llama": (partial(transformers.LlamaForCausalLM, llama), _llama),
        "Qwen2": (partial(transformers.Qwen2ForCausalLM, qwen), _llama),
        "BERT": (partial(MeanPooled, transformers.BertConfig(**SIZES, num_labels=8)), _bert),
    }
    wrong = []
    for name, (build, logits) in families.items():
        with torch.random.fork_rng([]), torch.no_grad():
            torch.default_generator.manual_seed(0)
            exact = logits(model := build().to(hub.device()).eval(), False)
            for dtype in dict.fromkeys((torch.float32, hub.dtype("auto"))):
                plain, fast = ((logits(deepcopy(model).to(dtype), own) - exact).abs().max() for own in (False, True))
                if not fast <= 4 * plain + ROUNDING * exact.std():
                    wrong.append(f"{name} in {str(dtype).removeprefix('torch.')}")
    return wrong


def _t5(model: Any, is_fast: bool) -> Tensor:
    if is_fast:
        speed_up(model, True)
    return _steps((T5Decoding if is_fast else EncoderDecoder)(model, PROMPTS))


def _llama(model: Any, is_fast: bool) -> Tensor:
    if is_fast:
        speed_up(model, True)
    return _steps((LlamaDecoding if is_fast else DecoderOnly)(model, PROMPTS, partial(read_prefix, model)))


def _bert(model: Any, is_fast: bool) -> Tensor:
    ids, mask = padded([each.tokens for each in PROMPTS], model.device)
    inputs, dtype = {"input_ids": ids, "attention_mask": mask}, model.dtype
    return Snapshot(model.float(), dtype).logits(inputs) if is_fast else model(**inputs).logits.float()


def _steps(decoding: Decoding) -> Tensor:
    """The logits from reading prompts, feeding answers, rewinding part of them, and continuing with fewer rows."""
    answers = torch.arange(12, device=decoding.first.device).view(4, 3)
    logits = [decoding.first, decoding.feed(answers)]
    decoding.rewind(2)
    decoding.keep([3, 1, 0])
    return torch.cat([each.float().flatten() for each in (*logits, decoding.feed(answers[:3, :1]))])
