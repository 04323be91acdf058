"""An adapter in peft's form, as the change that it makes to its base. Importing this imports peft."""

import math
import re
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import peft
import torch
from peft.utils.other import get_pattern_key
from torch import Tensor, nn
from transformers import PreTrainedModel

from evoray.errors import InputError
from evoray.models import hub
from evoray.models.adapters import DOWN, PREFIX, UP

Factors = dict[str, Tensor]
FACTOR = re.compile(rf"{PREFIX}(.+)\.({DOWN}|{UP})\.weight")
KEEPS_THE_BASE = (True, False, "gaussian", "eva", "orthogonal", "mica", "nora")
SPLITS_THE_BASE = ("pissa", "olora")
"""Ways to initialise LoRA. These two subtract the first factors from the base, and repeat that whenever they load."""
PLAIN = {
    *("task_type", "peft_type", "auto_mapping", "peft_version", "base_model_name_or_path", "revision"),
    *("inference_mode", "r", "rank_pattern", "lora_alpha", "alpha_pattern", "use_rslora", "lora_dropout", "bias"),
    *("target_modules", "exclude_modules", "layers_to_transform", "layers_pattern", "init_lora_weights"),
    *("eva_config", "megatron_core", "qalora_group_size", "ensure_weight_tying"),
}
"""The settings with which a layer still adds no more than a multiple of its factors' product."""


def config_of(name: str) -> Any:
    """An adapter's settings, unless they show that no weights of its base can stand for it."""
    with hub.explained(name, "founders"):
        config = peft.PeftConfig.from_pretrained(name)
    if config.task_type not in (None, "CAUSAL_LM", "SEQ_2_SEQ_LM"):
        raise InputError(f"founders: {name} is an adapter of a model that writes no text. Merge it into that first.")
    if config.is_prompt_learning:
        raise InputError(f"founders: {name} adds virtual tokens to a prompt, and has no weights to merge.")
    if config.peft_type == "LORA" and config.init_lora_weights not in (*KEEPS_THE_BASE, *SPLITS_THE_BASE):
        raise InputError(
            f"founders: {name} was trained on a base that init_lora_weights={config.init_lora_weights} had changed, "
            "and that change cannot be repeated. Give the whole model, or save the adapter with peft's "
            "path_initial_model_for_weight_conversion."
        )
    return config


def factors_of(name: str, empty: PreTrainedModel, base: str) -> Factors | None:
    """A plain LoRA adapter's factors, with its scaling multiplied in. Any other kind of adapter has none."""
    config = config_of(name)
    if config.peft_type != "LORA" or any(value for key, value in config.to_dict().items() if key not in PLAIN):
        return None
    saved, modules = _saved(name), dict(empty.named_modules())
    for key, tensor in saved.items():
        if not (match := FACTOR.fullmatch(key)):
            return None
        layer, side = modules.get(match[1]), int(match[2] == DOWN)
        if layer is not None and not isinstance(layer, nn.Linear):
            return None
        if layer is None or layer.weight.shape[side] != tensor.shape[side]:
            raise InputError(
                f"founders: {name} does not fit {base}, which has no linear layer {match[1]} of that size."
            )
    return _scaled(saved, config)


def from_the_base(name: str, factors: Factors, load_base: Callable[[], PreTrainedModel] | None) -> Factors:
    """The factors of an adapter's whole change. PiSSA and OLoRA take away their first product, which doubles the rank.

    Without `load_base`, only the shapes are right.
    """
    if (config := config_of(name)).init_lora_weights not in SPLITS_THE_BASE:
        return factors
    first = factors
    if load_base:
        untrained = peft.get_peft_model(load_base(), replace(config, task_type=None, base_model_name_or_path=None))
        first = _scaled(peft.get_peft_model_state_dict(untrained, save_embedding_layers=False), config)
    return {
        key: torch.cat([own, first[key]]) if key.endswith(DOWN) else torch.cat([own, -first[key]], dim=1)
        for key, own in factors.items()
    }


@torch.no_grad()
def merged_into(model: PreTrainedModel, name: str) -> PreTrainedModel:
    """A base in fp32 with any kind of adapter added into its weights, if that gives the logits of the adapter."""
    embedding = next(path for path, each in model.named_modules() if each is model.get_input_embeddings())
    tables = (each for key, each in _saved(name).items() if re.fullmatch(rf"{PREFIX}{embedding}(\.\w+)?\.weight", key))
    if (table := next(tables, None)) is not None and len(table) != model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(len(table), mean_resizing=False)
    tokens = torch.arange(8)[None]
    inputs = {"input_ids": tokens} | ({"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {})
    try:
        # peft warns of what may go wrong, and the logits tell whether it has.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            adapted = peft.PeftModel.from_pretrained(model, name, torch_device="cpu").eval()
            wanted, merged = adapted(**inputs).logits, adapted.merge_and_unload()
    except (RuntimeError, ValueError, AttributeError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"founders: {name} cannot be added into its base's weights. peft says: {reason}") from error
    if getattr(config_of(name), "layer_replication", None):
        raise InputError(f"founders: {name} repeats layers of its base, so it has weights that the base lacks.")
    if not (merged(**inputs).logits - wanted).norm() <= 1e-3 * wanted.norm():
        raise InputError(f"founders: {name} cannot be added into its base's weights, since that changes its logits.")
    return merged


def _saved(name: str) -> dict[str, Tensor]:
    with hub.explained(name, "founders"):
        return peft.load_peft_weights(name, device="cpu")


def _scaled(saved: dict[str, Tensor], config: Any) -> Factors:
    factors = {}
    for key, tensor in saved.items():
        path, _, factor = key.removeprefix(PREFIX).removesuffix(".weight").rpartition(".")
        alpha = config.alpha_pattern.get(get_pattern_key(config.alpha_pattern, path), config.lora_alpha)
        rank = tensor.shape[1]
        scale = alpha / (math.sqrt(rank) if config.use_rslora else rank) if factor == UP else 1
        factors[f"{path}.{factor}"] = tensor.detach().float() * scale
    return factors
