"""From the spec's checkpoints to founders that fit together, or an error that names the difference."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from evoray.errors import InputError
from evoray.formatting import listed
from evoray.models import hub
from evoray.spec.weights import DRIFT, Encoder, TrainSpec, WeightSearchSpec
from evoray.weights import models
from evoray.weights.agreement import config_difference, misfit, tokenizer_difference
from evoray.weights.es.trainer import sites_of
from evoray.weights.genome import Genes, choose, is_head, output_layer
from evoray.weights.problem import ORIGIN, CheckpointSet, checkpoints_of

Keep = Callable[[str, Genes], None]


@dataclass(frozen=True)
class Base:
    """A classifier for the data's labels, with its tokenizer."""

    model: PreTrainedModel
    tokenizer: PreTrainedTokenizerBase
    labels: Sequence[str]
    evolving: Sequence[str]


def gather(spec: WeightSearchSpec, labels: Sequence[str], keep: Keep) -> tuple[Base, CheckpointSet]:
    """Check the checkpoints, and give `keep` the evolving tensors of each. The first supplies the frozen ones."""
    names = [checkpoint.name for checkpoint in checkpoints_of(spec)]
    checkpoints, base = checkpoints_of(spec), load_base(names, spec, labels)
    if spec.strategy == "es":
        base = _with_sites_only(base, len(checkpoints))
    headless, mean = [], dict[str, torch.Tensor]()
    needs_origin = spec.strategy == "merge" or (DRIFT in spec.objectives and len(checkpoints) > 1)
    for number, checkpoint in enumerate(checkpoints):
        model = _load(checkpoint.name, base.labels, spec.model, 0) if number else base.model
        _check_fit(model, checkpoint.name, base, names[0])
        keep(checkpoint.key, Genes(model, base.evolving))
        for name in base.evolving if needs_origin else ():
            mean[name] = mean.get(name, 0) + model.get_parameter(name).detach() / len(checkpoints)
        if models.own_labels(_config(checkpoint.name, spec.model)) is None:
            headless.append(checkpoint.key)
    if spec.strategy == "merge":
        keep(ORIGIN, _origin(base, spec.model.name, mean))
    elif needs_origin:
        # An actor measures the drift from the model that it loads.
        base = replace(base, model=_origin(base, spec.model.name, mean).model)
    genes = Genes(base.model, base.evolving)
    size = sum(tensor.numel() for tensor in genes.tensors.values())
    return base, CheckpointSet(
        checkpoints, headless, base.labels, base.evolving, len(genes.layers), size, base.model.num_parameters()
    )


def _with_sites_only(base: Base, founders: int) -> Base:
    """Evolution strategies move only some kinds of layer. A head's other tensors are a founder's own.

    Several founders may differ in any tensor, so each individual then keeps them all.
    """
    if not (sites := {site.weight for site in sites_of(base.model, base.evolving)}):
        raise InputError("evolve: strategy=es moves token embeddings, whole blocks and the head. Name one of those.")
    moving = [name for name in base.evolving if name in sites or is_head(name, base.model)]
    return base if founders > 1 else replace(base, evolving=moving)


def _origin(base: Base, name: str | None, mean: Mapping[str, torch.Tensor]) -> Genes:
    """What the founders were fine-tuned from. For the head and pooler, or with no `name`, their `mean` stands in."""
    (genes := Genes(copy.deepcopy(base.model), base.evolving)).write([mean])
    if name:
        with hub.explained(name, "model.name"):
            theirs = dict(models.load(name).named_parameters())
        body = [key for key in mean if not is_head(key, base.model) and ".pooler." not in key]
        if odd := [key for key in body if key not in theirs or theirs[key].shape != mean[key].shape]:
            shape = tuple(mean[odd[0]].shape)
            raise InputError(f"model.name: {name} is not the founders' base. It has no {odd[0]} of the shape {shape}.")
        genes.write([{key: theirs[key] for key in body}])
    return genes


def _config(name: str, encoder: Encoder) -> PretrainedConfig:
    """A classifier that is to get a new head is read as a bare encoder."""
    config = models.read_config(name, _setting(name, encoder))
    config.architectures = None if encoder.new_head else config.architectures
    return config


def load_base(names: Sequence[str], spec: WeightSearchSpec | TrainSpec, labels: Sequence[str], seed: int = 0) -> Base:
    """The first of `names`, or with none the paper's encoder. What needs no weights is checked for them all."""
    encoder, configs = spec.model, {name: _config(name, spec.model) for name in names}
    labels, tokenizer = _labels(configs, labels), _tokenizer(names, encoder)
    model = _load(names[0] if names else None, labels, encoder, seed)
    # RoBERTa and its kin keep their first positions for padding.
    unused = getattr(getattr(model.base_model, "embeddings", None), "padding_idx", -1) + 1
    positions = getattr(model.config, "max_position_embeddings", tokenizer.model_max_length) - unused
    tokenizer.model_max_length = min(encoder.max_length, positions)
    evolving = choose(model, spec.evolve)
    new_head = not names or None in map(models.own_labels, configs.values())
    if new_head and not set(output_layer(model).parameters()) <= set(map(model.get_parameter, evolving)):
        raise InputError("evolve: the model's head is new, and would stay random. Add head to the list.")
    return Base(model, tokenizer, labels, evolving)


def _load(name: str | None, labels: Sequence[str], encoder: Encoder, seed: int) -> PreTrainedModel:
    with hub.explained(str(name), _setting(name, encoder)):
        load = models.with_new_head if name and encoder.new_head else models.load
        return load(name, labels, encoder.pooling == "mean", seed)


def _setting(name: str | None, encoder: Encoder) -> str:
    return "model.name" if name == encoder.name else "founders"


def _labels(configs: Mapping[str, PretrainedConfig], data_labels: Sequence[str]) -> list[str]:
    """The data's labels, in the order of the outputs of those checkpoints that have a head."""
    words = {label.casefold(): label for label in data_labels}
    words |= {f"label_{label}": label for label in data_labels if re.fullmatch(r"\d+", label)}
    orders = {}
    for name, config in configs.items():
        if own := models.own_labels(config):
            order = tuple(words.get(label.casefold(), "") for label in own)
            if sorted(order) != sorted(data_labels):
                raise InputError(
                    f"{name} has the labels {listed(own)}, and the data has {listed(data_labels)}. "
                    f"Map the data's to the model's, as in data.labels='{{{data_labels[0]}: {own[0]}, ...}}', "
                    "or give it a new head with model.new_head=true."
                )
            orders[order] = name
    if len(orders) > 1:
        (one, first), (two, other), *_ = orders.items()
        raise misfit(first, other, f"the label order is {listed(one)} in the first and {listed(two)} in the second")
    return list(next(iter(orders), data_labels))


def _tokenizer(names: Sequence[str], encoder: Encoder) -> PreTrainedTokenizerBase:
    """The founders' own. Only those that were saved without one have their base's."""
    sources: list[str | None] = [name if models.has_tokenizer(name) else encoder.name or name for name in names]
    having = filter(models.has_tokenizer, dict.fromkeys(sources or [None]))
    if not (tokenizers := {str(name): models.read_tokenizer(name, _setting(name, encoder)) for name in having}):
        remedy = "Save one there, or give it as a founder with its base as model.name."
        raise InputError(f"{names[0]} has no tokenizer. {remedy}")
    (first, tokenizer), *others = tokenizers.items()
    if tokenizer.pad_token is None:
        raise InputError(f"Expected a text encoder such as BERT, but the tokenizer of {first} has no padding token.")
    for other, theirs in others:
        if difference := tokenizer_difference(tokenizer, theirs):
            raise misfit(first, other, difference)
    return tokenizer


def _check_fit(model: PreTrainedModel, name: str, base: Base, first: str) -> None:
    if difference := config_difference(base.model.config, model.config):
        raise misfit(first, name, difference)
    ours, theirs = dict(base.model.named_parameters()), dict(model.named_parameters())
    for key in ours | theirs:
        shapes = [tuple(side[key].shape) if key in side else "absent" for side in (ours, theirs)]
        if shapes[0] != shapes[1]:
            raise misfit(first, name, f"{key} is {shapes[0]} in the first and {shapes[1]} in the second")
    for key in ours:
        if key not in base.evolving and not torch.equal(ours[key], theirs[key]):
            raise misfit(first, name, f"they differ in {key}, which does not evolve. Set evolve=all")
