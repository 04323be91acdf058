"""From the spec's checkpoints to founders that fit together, or an error that names the difference."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from evoray.errors import InputError
from evoray.formatting import listed
from evoray.models import hub
from evoray.spec.weights import Encoder, TrainSpec, WeightSearchSpec
from evoray.weights import models
from evoray.weights.genome import Genes, choose, output_layer
from evoray.weights.problem import CheckpointSet, checkpoints_of

Keep = Callable[[str, Genes], None]
COMPUTES = ("model_type", "num_attention_heads", "n_heads", "hidden_act", "activation")
"""Settings that give weights of equal shapes another meaning."""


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
    headless = []
    for number, checkpoint in enumerate(checkpoints):
        model = _load(checkpoint.name, base.labels, spec.model, 0) if number else base.model
        _check_tensors(model, checkpoint.name, base, names[0])
        keep(checkpoint.key, Genes(model, base.evolving))
        if models.own_labels(models.read_config(checkpoint.name, "founders")) is None:
            headless.append(checkpoint.key)
    genes = Genes(base.model, base.evolving)
    size = sum(tensor.numel() for tensor in genes.tensors.values())
    return base, CheckpointSet(
        checkpoints, headless, base.labels, base.evolving, len(genes.layers), size, base.model.num_parameters()
    )


def load_base(names: Sequence[str], spec: WeightSearchSpec | TrainSpec, labels: Sequence[str], seed: int = 0) -> Base:
    """The first of `names`, or with none the paper's encoder. What needs no weights is checked for them all."""
    encoder, configs = spec.model, {name: models.read_config(name, _setting(name, spec.model)) for name in names}
    _check_configs(configs)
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
        return models.load(name, labels, encoder.pooling == "mean", seed)


def _setting(name: str | None, encoder: Encoder) -> str:
    return "model.name" if name == encoder.name else "founders"


def _misfit(first: str, other: str, difference: str) -> InputError:
    return InputError(f"founders: {first} and {other} do not fit together: {difference}.")


def _check_configs(configs: Mapping[str, PretrainedConfig]) -> None:
    for key in COMPUTES:
        values = {getattr(config, key, None): name for name, config in configs.items()}
        if len(values) > 1:
            (one, first), (two, other), *_ = values.items()
            raise _misfit(first, other, f"{key} is {one} in the first and {two} in the second")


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
                    "or for a new head give the encoder that it was fine-tuned from."
                )
            orders[order] = name
    if len(orders) > 1:
        (one, first), (two, other), *_ = orders.items()
        raise _misfit(first, other, f"the label order is {listed(one)} in the first and {listed(two)} in the second")
    return list(next(iter(orders), data_labels))


def _tokenizer(names: Sequence[str], encoder: Encoder) -> PreTrainedTokenizerBase:
    sources: list[str | None] = list(dict.fromkeys(filter(None, [encoder.name, *names]))) or [None]
    having = filter(models.has_tokenizer, sources)
    if not (tokenizers := {str(name): models.read_tokenizer(name, _setting(name, encoder)) for name in having}):
        cure = "Save one there, or give it as a founder with its base as model.name."
        raise InputError(f"{names[0]} has no tokenizer. {cure}")
    (first, tokenizer), *others = tokenizers.items()
    if tokenizer.pad_token is None:
        raise InputError(f"Expected a text encoder such as BERT, but the tokenizer of {first} has no padding token.")
    for other, theirs in others:
        if different := tokenizer.get_vocab().items() ^ theirs.get_vocab().items():
            token, number = min(different, key=lambda entry: entry[::-1])
            raise _misfit(first, other, f"their vocabularies differ, first at token {number}, {token!r}")
    return tokenizer


def _check_tensors(model: PreTrainedModel, name: str, base: Base, first: str) -> None:
    ours, theirs = dict(base.model.named_parameters()), dict(model.named_parameters())
    for key in ours | theirs:
        shapes = [tuple(side[key].shape) if key in side else "absent" for side in (ours, theirs)]
        if shapes[0] != shapes[1]:
            raise _misfit(first, name, f"{key} is {shapes[0]} in the first and {shapes[1]} in the second")
    for key in ours:
        if key not in base.evolving and not torch.equal(ours[key], theirs[key]):
            raise _misfit(first, name, f"they differ in {key}, which does not evolve. Set evolve=all")
