"""Each fast path against the plain computation: one row at a time, with no padding and no cache."""

import pytest
import torch
import transformers
from torch.overrides import TorchFunctionMode

from evoray.backends.chat import TOO_LONG, Request
from evoray.models import embedded, hub
from evoray.models.embedded import EmbeddedModel
from evoray.models.sampling import Sampler
from evoray.models.tokens import Codec, Prompt, batches, share_prefix
from evoray.runtime import batch_size
from tests.support import CHAT, T5

LABELS = ["very good", "very bad", "very", "good", "neither good nor bad at all", "bad"]
TEXTS = [
    "I loved it.",
    "Dreadful from start to end, and far too long as well.",
    "Meh",
    "It was very, very good indeed.",
]
QUESTION = f"Rate the review. Answer with one of: {', '.join(LABELS)}.\nReview: "
BOTH = pytest.mark.parametrize("name", [T5, CHAT])


def prompts_of(model):
    return share_prefix([model.codec.prompt(Request((QUESTION + text,), 8)) for text in TEXTS])


@torch.inference_mode()
def plain_log_probability(model, prompt, answer):
    if model.config.is_encoder_decoder:
        loss = model(input_ids=torch.tensor([prompt]), labels=torch.tensor([answer])).loss
    else:
        loss = model(
            input_ids=torch.tensor([prompt + answer]), labels=torch.tensor([(-100,) * len(prompt) + answer])
        ).loss
    return -loss.item() * len(answer)


def assert_plain_choices(model, labels):
    prompts, answers = prompts_of(model), [model.codec.answer(label) for label in labels]
    found = model.upper_bounds(prompts, answers), model.likelihoods(prompts, answers)
    for prompt, bounds, every in zip(prompts, *found, strict=True):
        plain = [plain_log_probability(model.model, prompt.tokens, answer) for answer in answers]
        assert all(bound > value - 1e-3 for bound, value in zip(bounds, plain, strict=True))
        assert (bounds.index(max(bounds)), max(bounds)) == (
            plain.index(max(plain)),
            pytest.approx(max(plain), abs=1e-3),
        )
        assert every == pytest.approx(plain, abs=1e-3)


@pytest.mark.long
@BOTH
@pytest.mark.parametrize("labels", [LABELS, LABELS[:3]], ids=["mixed lengths", "one first token"])
def test_the_likeliest_label_is_that_of_the_plain_computation(models, name, labels):
    assert_plain_choices(models[name], labels)


@pytest.mark.long
def test_a_model_without_a_chat_template_scores_labels_too():
    assert_plain_choices(EmbeddedModel("distilbert/distilgpt2", "fp32"), LABELS)


@BOTH
def test_batching_changes_no_score(models, name, monkeypatch):
    model = models[name]
    answers = [model.codec.answer(label) for label in LABELS]
    together = model.upper_bounds(prompts_of(model), answers)
    monkeypatch.setitem(batch_size.BATCH_TOKENS, model.model.device.type, 1)
    alone = model.upper_bounds(prompts_of(model), answers)
    torch.testing.assert_close(torch.tensor(together), torch.tensor(alone), atol=1e-3, rtol=0)


def test_the_instruction_is_computed_once_for_all_rows(models):
    model, widths = models[CHAT], []
    prompts = share_prefix([model.codec.prompt(Request(("Count on. " * 20 + text,), 8)) for text in TEXTS])
    with model.model.get_input_embeddings().register_forward_hook(lambda _, ids, out: widths.append(ids[0].numel())):
        for _ in range(2):
            model.upper_bounds(prompts, [model.codec.answer("good"), model.codec.answer("bad")])
    assert widths[0] == len(prompts[0].prefix) > 60
    assert sum(widths[1:]) <= 2 * sum(len(prompt.rest) + 2 for prompt in prompts)


@BOTH
@pytest.mark.long
def test_greedy_text_is_that_of_generate_also_for_a_repeated_prompt(models, name):
    model = models[name]
    prompts = [*prompts_of(model), *prompts_of(model)[:2]]
    for prompt, reply in zip(prompts, model.generate(prompts, [Request((), 8)] * len(prompts)), strict=True):
        plain = model.model.generate(torch.tensor([prompt.tokens]), max_new_tokens=8, do_sample=False)[0].tolist()
        assert reply.text == model.codec.text(plain if model.codec.seq2seq else plain[len(prompt.tokens) :])


def test_a_sample_follows_its_seed_and_not_its_neighbours(models):
    story = [Request(("Tell me a story.",), 8, temperature=1, seed=seed) for seed in range(3)]
    other = Request(("Hi", "Hello!", "Name a colour, and then another one."), 3, temperature=1)
    replies = models[CHAT].complete([other, *story])
    assert replies[1:2] == models[CHAT].complete(story[:1])
    assert replies[:1] == models[CHAT].complete([other])
    assert len({reply.text for reply in replies[1:]}) > 1
    assert (replies[1].cut_off, replies[1].output_tokens) == (True, 8)


def test_a_request_beyond_the_context_fails_alone_and_is_not_cut(models):
    long, short = models[T5].complete([Request(("word " * 600,), 4), Request(("Is the sky blue?",), 4)])
    assert (long.failure, short.failure, short.cut_off) == (TOO_LONG, None, False)


@BOTH
def test_control_tokens_in_a_text_stay_text(models, name):
    codec = models[name].codec
    text = f"a {codec.tokenizer.eos_token} b"
    assert codec.prompt(Request((text,), 1)).count(codec.end) == codec.prompt(Request(("a b",), 1)).count(codec.end)
    assert codec.answer(text).count(codec.end) == 1


def test_bf16_agrees_with_fp32(models):
    half, full = EmbeddedModel(T5, "bf16"), models[T5]
    answers = [full.codec.answer(label) for label in ("good", "bad")]
    assert half.model.dtype == torch.bfloat16
    scores = [torch.tensor(model.upper_bounds(prompts_of(model)[:2], answers)).amax(dim=1) for model in (half, full)]
    torch.testing.assert_close(*scores, atol=0.15, rtol=0)


@pytest.mark.parametrize(("native", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_auto_is_bf16_only_on_hardware_that_has_it(monkeypatch, native, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: native)
    assert (hub.dtype("auto"), hub.dtype("fp32")) == (expected, torch.float32)


def test_batches_hold_like_lengths_within_the_budget():
    assert list(batches([3, 50, 10, 4, 9, 3], budget=20)) == [[1], [2, 4], [3, 0, 5]]


def test_equal_prompts_keep_a_token_of_their_own():
    assert share_prefix([(1, 2, 3), (1, 2, 3)]) == [Prompt((1, 2), (3,))] * 2


def test_tokens_are_drawn_in_proportion_and_never_from_the_tail():
    logits = torch.tensor([0.02, 0.6, 0.03, 0.25, 0.1]).log().expand(4001, -1)
    sample = Sampler([*(Request((), 1, 1.0, seed) for seed in range(4000)), Request((), 1)], logits.device)
    *tokens, greedy = sample(logits, torch.arange(4001), 0)
    drawn = torch.cat(tokens).bincount(minlength=5) / 4000
    assert greedy == 1
    torch.testing.assert_close(drawn, torch.tensor([0, 0.6, 0, 0.25, 0.1]) / 0.95, atol=0.02, rtol=0)
    assert drawn[0] == drawn[2] == 0


def test_a_thought_that_a_template_opens_is_closed_so_that_the_answer_comes_first():
    codec = Codec(CHAT)
    codec.tokenizer.chat_template += "{% if add_generation_prompt %}<think>\n{% endif %}"
    assert codec.tokenizer.decode(codec.prompt(Request(("Hi",), 1))).endswith("<think>\n</think>\n\n")


@BOTH
@pytest.mark.long
def test_without_fast_paths_only_transformers_layers_run_and_they_choose_the_same(models, name):
    fast, plain = models[name], EmbeddedModel(name, "fp32", fast=False)
    assert fast.has_own_pass and not plain.has_own_pass
    assert not any(type(layer).__module__.startswith("evoray") for layer in plain.model.modules())
    labels = [fast.codec.answer(label) for label in LABELS]
    ours, theirs = (torch.tensor(model.upper_bounds(prompts_of(model), labels)) for model in (fast, plain))
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


def test_a_large_models_batch_has_fewer_tokens_so_that_its_cache_fits():
    """SmolLM2-1.7B has 384 KiB of keys and values for each token in fp32."""
    large = transformers.LlamaConfig(num_hidden_layers=24, hidden_size=2048, num_attention_heads=32)
    assert embedded.cache_room(large, torch.float32) == 4096


class Waits(TorchFunctionMode):
    """It counts the operations for which the host would wait for a GPU."""

    NAMES = (
        "tolist",
        "item",
        "cpu",
        "numpy",
        "nonzero",
        "masked_select",
        "__bool__",
        "__int__",
        "__float__",
        "__index__",
    )
    count = 0

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        self.count += getattr(function, "__name__", "") in self.NAMES
        return function(*arguments, **keywords or {})


@BOTH
def test_the_host_waits_once_a_step_also_while_rows_finish(models, name, monkeypatch):
    monkeypatch.setattr(model := models[name], "_ends", set())

    def waits(limits):
        with Waits() as counted:
            model.generate(prompts_of(model), [Request((), limit, 1.0, limit) for limit in limits])
        return counted.count

    waits([1] * 4)
    assert waits([2, 9, 4, 6]) - waits([1] * 4) == 8


SIZES = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
SIZES |= {"num_key_value_heads": 1, "vocab_size": 49152, "initializer_range": 0.2}
LINEAR = {"linear_num_key_heads": 2, "linear_num_value_heads": 2}
LIMITS = [Request((), limit) for limit in range(1, len(TEXTS) + 1)]
FAMILIES = {
    "LFM2": lambda: transformers.Lfm2Config(**SIZES, layer_types=["conv", "full_attention"]),
    "Qwen3.5": lambda: transformers.Qwen3_5TextConfig(
        **SIZES, **LINEAR, layer_types=["linear_attention", "full_attention"]
    ),
    "Mistral 3": lambda: transformers.Mistral3Config(
        text_config=SIZES | {"model_type": "mistral", "head_dim": 16},
        vision_config={"model_type": "pixtral", "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1},
    ),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_models_with_a_state_or_an_image_encoder_give_what_the_plain_computation_does(family, tmp_path):
    torch.manual_seed(0)
    hub.generator_class(config := FAMILIES[family]()).from_config(config).save_pretrained(tmp_path)
    transformers.AutoTokenizer.from_pretrained(CHAT).save_pretrained(tmp_path)
    assert_plain_choices(model := EmbeddedModel(str(tmp_path), "fp32"), LABELS)
    prompts = prompts_of(model)
    for limit, (prompt, reply) in enumerate(zip(prompts, model.generate(prompts, LIMITS), strict=True), 1):
        plain = model.model.generate(torch.tensor([prompt.tokens]), max_new_tokens=limit, do_sample=False)
        assert reply.text == model.codec.text(plain[0, len(prompt.tokens) :].tolist())
