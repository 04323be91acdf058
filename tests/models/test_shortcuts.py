"""Tiny random models that a shared prefix or a padded batch gets wrong, each against its plain computation."""

import pytest
import torch
import transformers

from evoray.backends.chat import Request
from evoray.models import shortcuts
from evoray.models.embedded import EmbeddedModel
from evoray.models.fast import bert, llama, t5
from evoray.models.fast.trust import trusts_classifier, trusts_generator
from evoray.models.tokens import Prompt
from evoray.weights.pooling import MeanPooled
from tests.support import CHAT

REACH = 96
"""The window, the chunk or the original context of each model."""
TOKENS = {"vocab_size": 200, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2, "initializer_range": 0.2}
SIZES = TOKENS | {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "max_position_embeddings": 512}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2}
LONG_ROPE = {"rope_type": "longrope", "rope_theta": 100.0, "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
LONG_ROPE |= {"original_max_position_embeddings": REACH, "factor": 4.0}
CONFIGS = {
    "Phi-3": lambda: transformers.Phi3Config(
        **SIZES, original_max_position_embeddings=REACH, rope_parameters=dict(LONG_ROPE)
    ),
    "Llama with LongRoPE": lambda: transformers.LlamaConfig(**SIZES, rope_parameters=dict(LONG_ROPE)),
    "Mistral": lambda: transformers.MistralConfig(**SIZES, sliding_window=REACH),
    "Llama 4": lambda: transformers.Llama4TextConfig(
        **SIZES, head_dim=16, intermediate_size_mlp=32, moe_layers=[], attention_chunk_size=REACH
    ),
    "GPT-Neo": lambda: transformers.GPTNeoConfig(
        **TOKENS,
        hidden_size=32,
        num_layers=2,
        num_heads=2,
        attention_types=[[["global", "local"], 1]],
        window_size=REACH,
    ),
    "MPT": lambda: transformers.MptConfig(**TOKENS, d_model=32, n_heads=2, n_layers=2, max_seq_len=512),
    "BART's decoder": lambda: transformers.BartConfig(
        vocab_size=200, d_model=32, decoder_layers=2, decoder_attention_heads=2, decoder_ffn_dim=32, init_std=0.2
    ),
    "Gemma 4": lambda: transformers.Gemma4TextConfig(
        **SIZES, head_dim=16, global_head_dim=32, vocab_size_per_layer_input=200, sliding_window=REACH
    ),
    "Qwen3": lambda: transformers.Qwen3Config(**SIZES, head_dim=24),
    "Llama": lambda: transformers.LlamaConfig(**SIZES),
}
WRONG_AT_SOME_LENGTH = list(CONFIGS)[:-2]
ANSWERS = [(11, 12, 13), (14, 15), (11, 16, 17, 18)]


@pytest.fixture(scope="module")
def embed(tmp_path_factory):
    tokenizer, folders = transformers.AutoTokenizer.from_pretrained(CHAT), {}

    def embedded(family, precision="fp32", fast=True):
        if family not in folders:
            torch.manual_seed(0)
            folders[family] = tmp_path_factory.mktemp("model")
            transformers.AutoModelForCausalLM.from_config(CONFIGS[family]()).save_pretrained(folders[family])
            tokenizer.save_pretrained(folders[family])
        model = EmbeddedModel(str(folders[family]), precision, fast=fast)
        model._ends = set()
        return model

    return embedded


def prompts_of(*lengths):
    """Rows of these lengths in all, whose first 20 tokens are a shared prefix."""
    generator = torch.Generator().manual_seed(0)
    prefix, *rests = (torch.randint(3, 200, (size - 20,), generator=generator).tolist() for size in (40, *lengths))
    return [Prompt(tuple(prefix), tuple(rest)) for rest in rests]


@torch.inference_mode()
def plain_logits(model, tokens):
    return model.model(input_ids=torch.tensor([tokens]), use_cache=False).logits[0].float()


def plain_likelihood(model, prompt, answer):
    logits = plain_logits(model, prompt.tokens + answer[:-1])[-len(answer) :]
    return logits.log_softmax(dim=1)[range(len(answer)), answer].sum().item()


def tokens_read(model, prompts):
    """The number of tokens in each forward pass that scores the prompts, once all checks are done."""
    counts = []
    model.likelihoods(prompts, [(11,)])
    with model.model.get_input_embeddings().register_forward_hook(lambda _, ids, out: counts.append(ids[0].numel())):
        model.likelihoods(prompts, [(11,)])
    return counts


@pytest.mark.parametrize("family", WRONG_AT_SOME_LENGTH)
@pytest.mark.parametrize(("precision", "rounding"), [("fp32", 1e-3), ("bf16", 0.15)])
def test_labels_get_their_plain_likelihoods_at_every_length(embed, family, precision, rounding):
    model = embed(family, precision)
    for prompts in (prompts_of(23, 40, 31), prompts_of(23, 2 * REACH, REACH + 9), prompts_of(REACH + 9)):
        plain = [[plain_likelihood(model, prompt, answer) for answer in ANSWERS] for prompt in prompts]
        found = model.likelihoods(prompts, ANSWERS)
        torch.testing.assert_close(torch.tensor(found), torch.tensor(plain), atol=rounding, rtol=0)


@pytest.mark.parametrize("family", WRONG_AT_SOME_LENGTH)
def test_a_reply_that_grows_beyond_the_reach_is_the_plain_one(embed, family):
    model, prompts, limit = embed(family), prompts_of(22, 45), 70
    for prompt, reply in zip(prompts, model.generate(prompts, [Request((), limit)] * 2), strict=True):
        tokens = prompt.tokens
        for _ in range(limit):
            tokens += (int(plain_logits(model, tokens)[-1].argmax()),)
        assert reply.text == model.codec.text(tokens[-limit:])


@pytest.mark.parametrize(
    ("family", "longest", "counts"),
    [
        ("Qwen3", 200, [2 * 180]),
        ("Llama", 200, [180 + 3]),
        ("GPT-Neo", 50, [2 * 30]),
        ("GPT-Neo", 200, [2 * 200]),
        ("MPT", 50, [2 * 50]),
        ("Phi-3", 50, [2 * 30]),
        ("Phi-3", 200, [200, 23]),
    ],
)
def test_a_model_keeps_each_shortcut_as_far_as_it_is_right(embed, family, longest, counts):
    assert tokens_read(embed(family), prompts_of(longest, 23)) == counts


@pytest.mark.parametrize("family", ["Llama", "Qwen3"])
def test_without_fast_paths_no_prefix_is_shared(embed, family):
    assert tokens_read(embed(family, fast=False), prompts_of(50, 23)) == [2 * 50]


@pytest.mark.parametrize(("family", "expected"), [("Llama", []), ("Qwen3", [224, 320])])
def test_a_check_runs_only_for_a_wider_batch_and_never_for_a_known_design(embed, monkeypatch, family, expected):
    model, widths = embed(family), []
    monkeypatch.setattr(shortcuts, "agrees", lambda model, start, width: widths.append(width) or True)
    for longest in (200, 100, 203, 300):
        model.likelihoods(prompts_of(longest, 23), ANSWERS)
    assert widths == expected


def test_an_own_pass_that_disagrees_with_transformers_is_not_used(embed, monkeypatch):
    assert embed("Llama").has_own_pass
    monkeypatch.setattr(llama, "_rotated", lambda tokens, cos, sin: tokens)
    model, [prompt] = embed("Llama"), prompts_of(30)
    assert not model.has_own_pass
    assert model.likelihoods([prompt], ANSWERS)[0] == pytest.approx(
        [plain_likelihood(model, prompt, answer) for answer in ANSWERS], abs=1e-3
    )


def test_the_passes_for_t5_and_bert_are_checked_too(monkeypatch):
    torch.manual_seed(0)
    sizes = transformers.T5Config(vocab_size=200, d_model=32, d_kv=8, d_ff=32, num_layers=1, decoder_start_token_id=0)
    writer = transformers.T5ForConditionalGeneration(sizes).eval()
    classifier = MeanPooled(transformers.BertConfig(**SIZES)).eval()
    assert trusts_generator(writer) and trusts_classifier(classifier)
    for module in (t5, bert):
        monkeypatch.setattr(module, "activated", lambda layer, inputs, activation: layer(inputs))
    assert not trusts_generator(writer) and not trusts_classifier(classifier)
