"""From a base and its fine-tuned adapters or models to founders, or an error that names the misfit."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import Any

import torch
from accelerate import init_empty_weights
from torch import Tensor, nn
from transformers import PreTrainedModel

from evoray.errors import InputError
from evoray.methods.adapter.spec import AdapterSpec
from evoray.models import hub
from evoray.models.adapters import DOWN, UP
from evoray.weights.es.sites import block_outputs
from evoray.weights.genome import Layer, layer_of
from evoray.weights.problem import ORIGIN, Checkpoint, CheckpointSet, checkpoints_in

Tensors = Mapping[str, Tensor]
Keep = Callable[[str, Iterable[Layer], int], None]
"""It saves so many layers under a key."""
PREFIX = "base_model.model."
"""What peft puts before the name of a tensor."""


def base_of(adapter: str) -> str | None:
    return _config(adapter).base_model_name_or_path


def layout_of(spec: AdapterSpec, keep: Keep | None = None) -> CheckpointSet:
    """What evolves. With `keep`, the founders are saved too. Without it, no weights are read but those of adapters."""
    base, checkpoints = str(spec.model.name), checkpoints_in(spec.founders)
    config = hub.read_config(base, "model.name", hint="")
    with init_empty_weights():
        empty = hub.generator_class(config).from_config(config)
    empty.tie_weights()
    if len(kinds := {hub.is_adapter(each.name) for each in checkpoints}) > 1:
        raise InputError("founders has both adapters and whole models. Merge each adapter into its base first.")
    founders: Iterable[tuple[str, Tensors]]
    if kinds == {False}:
        # Only the loaded base tells which tensors are tied.
        shapes, rank = {key: each.shape for key, each in (_load(base) if keep else empty).named_parameters()}, 0
        sources = {ORIGIN: base} | {each.key: each.name for each in checkpoints}
        founders = ((key, _whole(name, shapes, base)) for key, name in sources.items())
    else:
        adapters = [_adapter(each.name, empty, base) for each in checkpoints] or [_blank(empty, spec.rank, base)]
        checkpoints, (shapes, rank) = checkpoints or [Checkpoint(base, "base")], _shapes_of_a_sum(adapters, empty)
        founders = zip((each.key for each in checkpoints), adapters, strict=True)
    layers = [list(names) for _, names in groupby(shapes, layer_of)]
    if keep:
        for key, own in founders:
            keep(
                key,
                ({n: own[n].float().contiguous().numpy() for n in names if n in own} for names in layers),
                len(layers),
            )
    size = sum(map(math.prod, shapes.values()))
    return CheckpointSet(checkpoints, [], [], list(shapes), len(layers), size, empty.num_parameters(), rank)


def _shapes_of_a_sum(adapters: Sequence[Tensors], model: PreTrainedModel) -> tuple[dict[str, tuple[int, int]], int]:
    """The factors of an adapter that has room for the sum of these, and its rank."""
    rank = sum(max(len(each[key]) for key in each if key.endswith(DOWN)) for each in adapters)
    shapes: dict[str, tuple[int, int]] = {}
    for path, layer in model.named_modules():
        if any(f"{path}.{UP}" in each for each in adapters):
            shapes |= {f"{path}.{DOWN}": (rank, layer.in_features), f"{path}.{UP}": (layer.out_features, rank)}
    return shapes, rank


def _blank(model: PreTrainedModel, rank: int, name: str) -> dict[str, Tensor]:
    """An adapter that changes nothing, on the feed-forward output of each block that writes the reply."""
    sites = set(block_outputs(model.get_decoder()))
    if not sites:
        raise InputError(f"model.name: {name} has no linear layers in its blocks, as T5 and the Llama family have.")
    factors = {}
    for path, layer in ((path, layer) for path, layer in model.named_modules() if layer in sites):
        factors[f"{path}.{DOWN}"] = torch.zeros(rank, layer.in_features)
        factors[f"{path}.{UP}"] = torch.zeros(layer.out_features, rank)
    return factors


def _config(adapter: str) -> Any:
    import peft

    with hub.explained(adapter, "founders"):
        return peft.PeftConfig.from_pretrained(adapter)


def _adapter(name: str, model: PreTrainedModel, base: str) -> dict[str, Tensor]:
    """A LoRA adapter's factors, with its scaling multiplied in."""
    import peft

    if (config := _config(name)).peft_type != "LORA" or config.alpha_pattern:
        raise InputError(
            f"founders: {name} is no plain LoRA adapter with one lora_alpha. Merge it into its base first."
        )
    with hub.explained(name, "founders"):
        saved = peft.load_peft_weights(name, device="cpu")
    modules, factors = dict(model.named_modules()), {}
    for key, tensor in saved.items():
        if not (match := re.fullmatch(rf"{PREFIX}(.+)\.({DOWN}|{UP})\.weight", key)):
            raise InputError(f"founders: {name} has {key}, which is no factor of LoRA. Merge it into its base first.")
        layer, side = modules.get(match[1]), int(match[2] == DOWN)
        if not isinstance(layer, nn.Linear) or layer.weight.shape[side] != tensor.shape[side]:
            raise InputError(
                f"founders: {name} does not fit {base}, which has no linear layer {match[1]} of that size."
            )
        rank = tensor.shape[1 - side]
        scale = 1 if side else config.lora_alpha / (math.sqrt(rank) if config.use_rslora else rank)
        factors[f"{match[1]}.{match[2]}"] = tensor.float() * scale
    return factors


def _load(name: str) -> PreTrainedModel:
    loader = hub.generator_class(hub.read_config(name, "founders", hint=""))
    with hub.explained(name, "founders"):
        return hub.pretrained(loader, name)


def _whole(name: str, shapes: Mapping[str, Sequence[int]], base: str) -> dict[str, Tensor]:
    tensors = {key: each.detach() for key, each in _load(name).named_parameters(remove_duplicate=False)}
    if odd := [key for key, shape in shapes.items() if key not in tensors or tensors[key].shape != shape]:
        raise InputError(
            f"founders: {name} does not fit {base}: it has no {odd[0]} of the shape {tuple(shapes[odd[0]])}."
        )
    return tensors
