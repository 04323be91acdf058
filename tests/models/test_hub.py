"""What loading a model, and choosing a GPU, must switch off."""

import ast
import inspect
from pathlib import Path

import pytest
import torch
import transformers

import evoray
from evoray.models import embedded, hub
from evoray.models.training import descend
from evoray.systems.encoding import load_encoder

SIZES = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}


def test_fine_tuning_asks_the_hub_for_no_kernels(tmp_path, monkeypatch):
    """transformers calls `kernelize` on loading and on each change of mode. On a GPU that downloads code."""
    transformers.LlamaForCausalLM(transformers.LlamaConfig(**SIZES)).save_pretrained(tmp_path)
    asked = []
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr("transformers.modeling_utils.kernelize", lambda *_, **options: asked.append(options))
    model, ids = embedded.load(str(tmp_path), torch.float32), torch.tensor([[5, 6, 7]])
    steps = ((model(ids, labels=ids).loss for _ in range(1)) for _ in range(2))
    assert list(descend(model, steps, lambda _: 1e-3, 0, seed=0)) == [1, 2]
    assert asked == []


def test_weights_are_only_loaded_through_the_function_that_turns_kernels_off():
    direct = [
        path.name
        for path in Path(evoray.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Attribute)
        and node.attr == "from_pretrained"
        and not ast.unparse(node.value).endswith(("Config", "Tokenizer", "PeftModel"))
    ]
    # An export has a copy of encoding.py, and no hub.py.
    assert sorted(direct) == ["encoding.py", "hub.py"], "Load a model with hub.pretrained."
    assert "use_kernels=False" in inspect.getsource(load_encoder)


def test_a_gpu_is_used_without_cudnns_attention(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    torch.backends.cuda.enable_cudnn_sdp(True)
    assert hub.device().type == "cuda"
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    assert torch.backends.cuda.flash_sdp_enabled() and torch.backends.cuda.mem_efficient_sdp_enabled()


LATENT = {"kv_lora_rank": 8, "q_lora_rank": 8, "qk_rope_head_dim": 4, "qk_nope_head_dim": 12, "v_head_dim": 6}
CACHES = {
    "Llama": lambda: transformers.LlamaConfig(**SIZES, num_key_value_heads=2),
    "Qwen3": lambda: transformers.Qwen3Config(**SIZES, num_key_value_heads=2, head_dim=24),
    "Gemma 3": lambda: transformers.Gemma3TextConfig(**SIZES, num_key_value_heads=1, head_dim=16),
    "Gemma 4": lambda: transformers.Gemma4TextConfig(
        **SIZES, num_key_value_heads=1, head_dim=16, global_head_dim=32, vocab_size_per_layer_input=50
    ),
    "DeepSeek": lambda: transformers.DeepseekV3Config(**SIZES, **LATENT, num_key_value_heads=4),
    "GPT-2": lambda: transformers.GPT2Config(vocab_size=50, n_embd=32, n_layer=2, n_head=4),
}


@pytest.mark.parametrize("family", CACHES)
def test_the_planned_cache_is_the_one_that_the_model_fills(family):
    model, cache = transformers.AutoModelForCausalLM.from_config(CACHES[family]()), transformers.DynamicCache()
    model(torch.tensor([[5]]), past_key_values=cache)
    a_token = sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)
    planned = embedded.writing_cache(model.config, 4) / embedded.WRITING_TOKENS
    # Some releases of transformers keep DeepSeek's keys and values compressed, and others keep them whole.
    assert planned == (2 * 4 * (16 + 6) * 4 if family == "DeepSeek" else a_token) >= a_token
