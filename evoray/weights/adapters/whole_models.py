"""The founders of a merge of whole models. Every merge has their configuration and tokenizer, and not the base's."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from transformers import PretrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

from evoray.errors import InputError
from evoray.models import hub
from evoray.storage import weights as disk
from evoray.weights.agreement import config_difference, misfit, tokenizer_difference
from evoray.weights.problem import ORIGIN, Checkpoint

Shapes = Mapping[str, tuple[int, ...]]
MODEL = f"{disk.path_of(disk.BASE)}/model"
"""In a run folder, the model into which a merge's weights are written, in an actor and for an export."""


def load(name: str, base: str, dtype: torch.dtype | str = "auto") -> PreTrainedModel:
    if hub.is_adapter(name):
        from evoray.weights.adapters.peft_files import merged_into

        return merged_into(load(base, base, torch.float32), name)
    loader = hub.generator_class(hub.read_config(name, "founders", hint=""))
    with hub.explained(name, "founders"):
        return hub.pretrained(loader, name, dtype=dtype)


def tokenizer_of(name: str, base: str) -> PreTrainedTokenizerBase:
    """A founder that was saved without a tokenizer has its base's."""
    with hub.explained(name, "founders"):
        files = ("tokenizer_config.json", "tokenizer.json")
        has_own = any(
            transformers.utils.cached_file(name, e, _raise_exceptions_for_missing_entries=False) for e in files
        )
        return transformers.AutoTokenizer.from_pretrained(name if has_own else base, trust_remote_code=False)


def shared_config(names: Sequence[str], base: str) -> PretrainedConfig:
    """The configuration that the founders agree on. An adapter has its base's, but may have added tokens."""
    configs = {name: hub.read_config(base if hub.is_adapter(name) else name, "founders", hint="") for name in names}
    if quantised := [name for name, config in configs.items() if getattr(config, "quantization_config", None)]:
        raise InputError(f"founders: {quantised[0]} is quantised. Give the model in bf16 or fp32.")
    for config in configs.values():
        # The loaded embeddings are compared in its place.
        config.get_text_config().vocab_size = configs[names[0]].get_text_config().vocab_size
    for name in names[1:]:
        if difference := config_difference(configs[names[0]], configs[name]):
            raise misfit(names[0], name, f"{difference}, and one model cannot compute as both do")
    return configs[names[0]]


def check_tokenizers(names: Sequence[str], base: str) -> None:
    first = tokenizer_of(names[0], base)
    for name in names[1:]:
        if difference := tokenizer_difference(first, tokenizer_of(name, base)):
            remedy = "If one tokenizer suits both, save it in both folders"
            raise misfit(names[0], name, f"{difference}, and a merge can have only one. {remedy}")


def save_model(names: Sequence[str], base: str, folder: Path) -> Shapes:
    """Save the founder that has room for any merge, with the end tokens of all, and give the shapes of its tensors.

    Where one founder's head is not tied to its embeddings, no merge's is.
    """
    first: dict[str, Any] = {}
    shapes: Shapes = {}
    ends: list[int] = []
    for name in names:
        model = load(name, base)
        first = first or _fixed_parts(model)
        _check_fixed_parts(first, _fixed_parts(model), names[0], name)
        own = model.generation_config.eos_token_id
        ends += [*(own if isinstance(own, list) else [own]), tokenizer_of(name, base).eos_token_id]
        if len(distinct := {key: tuple(each.shape) for key, each in model.named_parameters()}) > len(shapes):
            shapes, generation = distinct, model.generation_config
            # T5 also reads that setting as a scale of its logits, and unties a head that differs by itself.
            if _has_own_head(model) and not model.config.is_encoder_decoder:
                model.config.tie_word_embeddings = False
            model.save_pretrained(folder)
            tokenizer_of(name, base).save_pretrained(folder)
    if len(ends := [each for each in dict.fromkeys(ends) if each is not None]) > 1:
        generation.eos_token_id = ends
        generation.save_pretrained(folder)
    return shapes


def tensors_of(checkpoints: Sequence[Checkpoint], base: str, shapes: Shapes) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """Each founder's key and tensors, and then the origin's. For tokens that the base lacks, that has their mean."""
    model = load(base, base)
    origin, tables = _tensors(model), (model.get_input_embeddings().weight, model.get_output_embeddings().weight)
    by_token = {key for key, each in model.named_parameters(remove_duplicate=False) if any(each is t for t in tables)}
    for key, shape in shapes.items():
        same = int(key in by_token)
        if key not in origin or origin[key].shape[same:] != shape[same:]:
            raise InputError(
                f"founders: {checkpoints[0].name} does not fit {base}, which has no {key} of the shape {shape}."
            )
    added = {key: torch.zeros(shapes[key])[len(origin[key]) :].clone() for key in by_token.intersection(shapes)}
    for checkpoint in checkpoints:
        own = _tensors(load(checkpoint.name, base))
        for key, mean in added.items():
            mean += own[key][len(origin[key]) :] / len(checkpoints)
        yield checkpoint.key, own
    yield ORIGIN, origin | {key: torch.cat([origin[key][: shapes[key][0]], mean]) for key, mean in added.items()}


def _tensors(model: PreTrainedModel) -> dict[str, Tensor]:
    return {key: each.detach() for key, each in model.named_parameters(remove_duplicate=False)}


def _has_own_head(model: PreTrainedModel) -> bool:
    return model.get_output_embeddings().weight is not model.get_input_embeddings().weight


def _fixed_parts(model: PreTrainedModel) -> dict[str, Any]:
    """What a merge cannot mix: the shape of each parameter, and the values of each saved buffer."""
    shapes = {key: tuple(each.shape) for key, each in _tensors(model).items()}
    return {key: shapes[key] if key in shapes else each.float() for key, each in model.state_dict().items()}


def _check_fixed_parts(ours: Mapping[str, Any], theirs: Mapping[str, Any], first: str, other: str) -> None:
    for key in {**ours, **theirs}:
        one, two = ours.get(key, "absent"), theirs.get(key, "absent")
        if isinstance(one, Tensor) and isinstance(two, Tensor):
            if not torch.equal(one, two):
                raise misfit(first, other, f"they differ in {key}, which is no weight and is not merged")
        elif one != two:
            raise misfit(first, other, f"{key} is {one} in the first and {two} in the second")
