"""How two checkpoints differ in what their weights do not hold: their configuration and their tokenizer."""

from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from typing import Any

from jinja2 import TemplateError
from transformers import PretrainedConfig, PreTrainedTokenizerBase

from evoray.errors import InputError

HARMLESS = (
    *("_*", "transformers_version", "architectures", "dtype", "use_cache", "return_dict", "output_attentions"),
    *("output_hidden_states", "output_router_logits", "chunk_size_feed_forward", "pretraining_tp", "max_window_layers"),
    *("*dropout*", "*pdrop", "*layerdrop", "initializer_*", "*loss_coef", "id2label", "label2id", "problem_type"),
    *("bos_token_id", "eos_token_id", "pad_token_id", "tie_word_embeddings"),
)
"""The settings that do not change a loaded model's logits. Any other that its class knows is taken to change them."""
TEXT = "Is Café No. 42 OPEN?\n  It's 3.50 € (東京)."
CHATS = (["user"], ["system", "user"], ["user", "assistant", "user"])


def misfit(first: str, other: str, difference: str) -> InputError:
    return InputError(f"founders: {first} and {other} do not fit together: {difference}.")


def config_difference(first: PretrainedConfig, second: PretrainedConfig) -> str | None:
    """The first setting with which equal weights would compute something else."""
    ours, theirs = dict(_computing(first)), dict(_computing(second))
    for key in ours | theirs:
        if ours.get(key) != theirs.get(key):
            return f"{key} is {ours.get(key)} in the first and {theirs.get(key)} in the second"
    return None


def tokenizer_difference(first: PreTrainedTokenizerBase, second: PreTrainedTokenizerBase) -> str | None:
    """Why the two would give a model other tokens. A padding token that only one has added is never read."""
    different = first.get_vocab().items() ^ second.get_vocab().items()
    if different := {entry for entry in different if entry[0] not in (first.pad_token, second.pad_token)}:
        token, number = min(different, key=lambda entry: entry[::-1])
        return f"their vocabularies differ, first at token {number}, {token!r}"
    if first.encode(TEXT) != second.encode(TEXT):
        return "their tokenizers split the same text differently"
    if chats_of(first) != chats_of(second):
        return "their chat templates differ"
    return None


def chats_of(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """Some chats as the template writes them, so that two spellings of one template count as the same."""
    written = []
    for roles in CHATS if tokenizer.chat_template else ():
        chat = [{"role": role, "content": TEXT} for role in roles]
        try:
            written.append(tokenizer.apply_chat_template(chat, tokenize=False, add_generation_prompt=True))
        except TemplateError:
            written.append("")
    return written


def _computing(config: PretrainedConfig, prefix: str = "") -> Iterator[tuple[str, Any]]:
    known = values = config.to_dict()
    # A trainer may have added notes of its own, which the class does not know.
    with suppress(TypeError, ValueError):
        known = type(config)().to_dict()
    # With plain rotary positions the longest context is only a limit. Other kinds compute with it.
    has_plain_rope = (values.get("rope_parameters") or {}).get("rope_type") == "default"
    for key in ["model_type", *known]:
        if any(fnmatchcase(key, each) for each in HARMLESS) or (has_plain_rope and key == "max_position_embeddings"):
            continue
        if isinstance(part := getattr(config, key, None), PretrainedConfig):
            yield from _computing(part, f"{prefix}{key}.")
        elif isinstance(value := values.get(key), dict):
            yield from ((f"{prefix}{key}.{name}", each) for name, each in value.items())
        else:
            yield f"{prefix}{key}", value
