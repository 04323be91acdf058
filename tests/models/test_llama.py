from functools import partial

import pytest
import torch
import transformers

from evoray.models.decoding import DecoderOnly, read_prefix
from evoray.models.fast import is_known
from evoray.models.fast.kernels import speed_up
from evoray.models.fast.llama import LlamaDecoding
from evoray.models.tokens import Prompt

SIZES = {"vocab_size": 50, "hidden_size": 48, "intermediate_size": 40, "num_hidden_layers": 2, "initializer_range": 0.2}
STRETCHED = {"rope_type": "yarn", "rope_theta": 100.0, "factor": 4.0}
CONFIGS = {
    "own keys": transformers.LlamaConfig(**SIZES, num_attention_heads=3, head_dim=8, mlp_bias=True),
    "shared keys": transformers.LlamaConfig(**SIZES, num_attention_heads=6, num_key_value_heads=2),
    "stretched": transformers.LlamaConfig(**SIZES, num_attention_heads=2, rope_parameters=STRETCHED),
    "qwen2": transformers.Qwen2Config(**SIZES, num_attention_heads=4, num_key_value_heads=1),
}


@pytest.mark.parametrize("packed", [False, True], ids=["as on a GPU", "packed"])
@pytest.mark.parametrize("kind", CONFIGS)
@pytest.mark.parametrize("lengths", [((0, 3), (0, 40), (0, 1)), ((9, 1), (2, 7), (30, 4)), ((5, 5),) * 3])
@torch.inference_mode()
def test_each_step_gives_the_logits_of_transformers(kind, lengths, packed):
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(CONFIGS[kind]).eval()
    prompts = [Prompt(*(tuple(torch.randint(50, (length,)).tolist()) for length in parts)) for parts in lengths]
    answers = torch.randint(50, (3, 3))

    def steps(way):
        decoding = way(model, prompts, partial(read_prefix, model))
        logits = [decoding.first, decoding.feed(answers)]
        decoding.rewind(2)
        decoding.keep([2, 0, 0])
        return [*logits, decoding.feed(answers[:, :2]), decoding.feed(answers[:, 2:])]

    plain = steps(DecoderOnly)
    assert is_known(model)
    speed_up(model, packed)
    torch.testing.assert_close(steps(LlamaDecoding), plain, atol=1e-4, rtol=1e-4)


class Tuned(transformers.LlamaForCausalLM):
    """A subclass, which may compute anything."""


def test_other_designs_subclasses_and_adapters_are_left_to_transformers():
    small = SIZES | {"num_attention_heads": 2, "num_key_value_heads": 2}
    configs = [transformers.Qwen2Config(use_sliding_window=True, **small), transformers.Qwen3Config(**small)]
    plain, adapted = (transformers.LlamaForCausalLM(transformers.LlamaConfig(**small)) for _ in range(2))
    adapted.lm_head = torch.nn.modules.linear.NonDynamicallyQuantizableLinear(48, 50)
    others = [*map(transformers.AutoModelForCausalLM.from_config, configs), Tuned(plain.config), adapted]
    assert is_known(plain) and not any(map(is_known, others))
