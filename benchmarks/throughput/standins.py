"""Random weights and words in the shapes of the real models and data, for a machine that can download nothing."""

import json
import string
from itertools import islice, product
from pathlib import Path

import tokenizers
import torch
import transformers
from numpy.random import default_rng

SPECIAL = {"pad_token": "<pad>", "eos_token": "</s>", "unk_token": "<unk>", "mask_token": "<mask>"}
LABELS, EMOTIONS = ["negative", "positive"], ["anger", "disgust", "fear", "joy", "sadness"]
WORDS = ["".join(letters) for letters in islice(product(string.ascii_lowercase, repeat=4), 30_000)]
CHAT = (
    "{{ 'system ' * 20 }}{% for each in messages %}<pad> {{ each.role }} {{ each.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<pad> assistant {% endif %}"
)
"""About as long as SmolLM2's, which has a system message."""


def _llama(width: int, inner: int, layers: int) -> transformers.LlamaConfig:
    sizes = {"hidden_size": width, "intermediate_size": inner, "num_hidden_layers": layers, "vocab_size": 49152}
    heads = {"num_attention_heads": width // 64, "num_key_value_heads": width // 192}
    return transformers.LlamaConfig(**sizes, **heads, tie_word_embeddings=True, eos_token_id=1, pad_token_id=0)


def models(tiny: bool) -> dict[str, tuple[type, transformers.PretrainedConfig]]:
    """`tiny` ones have one layer."""

    def depth(layers: int) -> int:
        return 1 if tiny else layers

    t5 = {"d_ff": 1024, "num_heads": 6, "feed_forward_proj": "gated-gelu", "decoder_start_token_id": 0}
    mini = {"hidden_size": 384, "intermediate_size": 1536, "id2label": dict(enumerate(EMOTIONS))}
    mini["label2id"] = {label: number for number, label in enumerate(EMOTIONS)}
    return {
        "google/flan-t5-small": (
            transformers.T5ForConditionalGeneration,
            transformers.T5Config(num_layers=depth(8), **t5),
        ),
        "HuggingFaceTB/SmolLM2-135M-Instruct": (transformers.LlamaForCausalLM, _llama(576, 1536, depth(30))),
        "HuggingFaceTB/SmolLM2-360M-Instruct": (
            transformers.LlamaForCausalLM,
            _llama(192, 512, 1) if tiny else _llama(960, 2560, 32),
        ),
        "FacebookAI/roberta-base": (
            transformers.RobertaForMaskedLM,
            transformers.RobertaConfig(num_hidden_layers=depth(12), pad_token_id=0),
        ),
        "classifier": (
            transformers.BertForSequenceClassification,
            transformers.BertConfig(num_hidden_layers=depth(6), **mini),
        ),
    }


def tokenizer(length: int, chat: str | None = None) -> transformers.PreTrainedTokenizerFast:
    """A word is a token. Words that it lacks share a few, by their first letter."""
    letters = list(string.ascii_lowercase + string.digits + string.punctuation)
    tokens = [*SPECIAL.values(), *LABELS, *EMOTIONS, *letters, *WORDS]
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({token: n for n, token in enumerate(tokens)}, "<unk>"))
    other = rf"\b(?!(?:{'|'.join(LABELS + EMOTIONS)}|[ab][a-z]{{3}})\b)\w\K\w+"
    shorten = tokenizers.normalizers.Replace(tokenizers.Regex(other), "")
    words.normalizer = tokenizers.normalizers.Sequence([tokenizers.normalizers.Lowercase(), shorten])
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    made = transformers.PreTrainedTokenizerFast(tokenizer_object=words, model_max_length=length, **SPECIAL)
    made.chat_template = chat
    return made


def write(folder: Path, tiny: bool) -> None:
    """The models under their names, and sst2 with its rows' lengths: 25 tokens on average."""
    torch.manual_seed(0)
    for name, (kind, config) in models(tiny).items():
        kind(config).save_pretrained(folder / name)
        tokenizer(510, CHAT if config.model_type == "llama" else None).save_pretrained(folder / name)
    tokenizer(128).save_pretrained(folder / "google-bert/bert-base-uncased")
    (folder / "sst2").mkdir(exist_ok=True)
    rng = default_rng(0)
    for split, count in {"train": 3072, "validation": 872, "test": 1000}.items():
        lengths = rng.gamma(5, 5, count).clip(3, 80).round().astype(int)
        texts = (" ".join(WORDS[word] for word in rng.integers(len(WORDS), size=length)) for length in lengths)
        rows = (json.dumps({"text": text, "label": LABELS[n % 2]}) for n, text in enumerate(texts))
        (folder / "sst2" / f"{split}.jsonl").write_text("\n".join(rows))
