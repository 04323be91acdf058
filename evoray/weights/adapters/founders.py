"""From a base and its fine-tuned adapters or models to founders, or an error that names the misfit."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

import torch
from accelerate import init_empty_weights
from torch import Tensor
from transformers import PretrainedConfig, PreTrainedModel

from evoray.errors import InputError
from evoray.models import hub
from evoray.models.adapters import DOWN, UP
from evoray.storage import weights as disk
from evoray.weights.adapters import whole_models
from evoray.weights.adapters.whole_models import Shapes
from evoray.weights.agreement import chats_of, misfit, tokenizer_difference
from evoray.weights.es.sites import block_outputs
from evoray.weights.genome import layer_of
from evoray.weights.problem import Checkpoint, CheckpointSet

Tensors = Mapping[str, Tensor]


def base_of(names: Sequence[str]) -> str | None:
    """The base that the adapters among these founders name."""
    from evoray.weights.adapters.peft_files import config_of

    named = {name: config_of(name).base_model_name_or_path for name in names if hub.is_adapter(name)}
    bases = {Path(base).resolve(): (name, base) for name, base in reversed(named.items()) if base}
    if len(bases) > 1:
        (other, theirs), *_, (first, ours) = bases.values()
        remedy = "If those are the same model, give it as model.name"
        raise misfit(first, other, f"the first is an adapter of {ours}, and the second of {theirs}. {remedy}")
    return next((base for _, base in bases.values()), None)


def layout_of(base: str, checkpoints: Sequence[Checkpoint], new_rank: int, run: Path | None = None) -> CheckpointSet:
    """What evolves. The founders are saved in the folder of a `run`. Without one, only adapters' weights are read."""
    names, empty = [each.name for each in checkpoints], _empty(hub.read_config(base, "model.name", hint=""))
    founders: Iterable[tuple[str, Tensors]]
    shapes: Shapes
    if adapters := _adapters(names, empty, base, bool(run)) if names else [_blank(empty, new_rank, base)]:
        checkpoints, (shapes, rank) = checkpoints or [Checkpoint(base, "base")], _shapes_of_a_sum(adapters, empty)
        founders = zip((each.key for each in checkpoints), adapters, strict=True)
        parameters = empty.num_parameters()
    else:
        config, rank = whole_models.shared_config(names, base), 0
        whole_models.check_tokenizers(names, base)
        # Only a loaded model tells which tensors are tied.
        if run:
            shapes = whole_models.save_model(names, base, run / whole_models.MODEL)
        else:
            shapes = {key: tuple(each.shape) for key, each in _empty(config).named_parameters()}
        founders, parameters = whole_models.tensors_of(checkpoints, base, shapes), sum(map(math.prod, shapes.values()))
    layers = [list(keys) for _, keys in groupby(shapes, layer_of)]
    if run:
        for key, own in founders:
            arrays = ({n: own[n].float().contiguous().numpy() for n in keys if n in own} for keys in layers)
            disk.write_layers(run / disk.path_of(key), arrays, len(layers))
    sizes = [sum(math.prod(shapes[key]) for key in keys) for keys in layers]
    return CheckpointSet(checkpoints, [], [], list(shapes), len(layers), sum(sizes), parameters, rank, max(sizes))


def _empty(config: PretrainedConfig) -> PreTrainedModel:
    with init_empty_weights():
        empty = hub.generator_class(config).from_config(config)
    empty.tie_weights()
    return empty


def _adapters(names: Sequence[str], empty: PreTrainedModel, base: str, loads: bool) -> list[dict[str, Tensor]]:
    """Each founder's factors, or none at all where one of them can only be merged as a whole model."""
    from evoray.weights.adapters.peft_files import factors_of, from_the_base

    adapters = {name: factors_of(name, empty, base) for name in names if hub.is_adapter(name)}
    plain = {name: factors for name, factors in adapters.items() if factors and _reads_as_its_base(name, base)}
    if len(plain) < len(names):
        return []
    load_base = partial(whole_models.load, base, base, torch.float32) if loads else None
    return [from_the_base(name, factors, load_base) for name, factors in plain.items()]


def _reads_as_its_base(name: str, base: str) -> bool:
    """Whether the base's tokenizer, which an exported adapter is used with, writes and ends replies as its own does."""
    own, theirs = whole_models.tokenizer_of(name, base), whole_models.tokenizer_of(base, base)
    ends_alike = own.eos_token == theirs.eos_token or str(own.eos_token) in "".join(chats_of(theirs))
    return ends_alike and not tokenizer_difference(own, theirs)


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
