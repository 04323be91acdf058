"""Finding a transformers model, and what it needs from the hardware."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from accelerate import init_empty_weights
from safetensors import SafetensorError

from evoray.errors import InputError
from evoray.runtime.location import located

ENDPOINT_HINT = " A model behind an endpoint needs its base_url too."
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"


def silence() -> None:
    """Keep load reports, progress bars and deprecation notes off the screen."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", message=".*past_key_values", category=FutureWarning)


def device() -> torch.device:
    """The device for all models. Ray's GPUs may be logical ones, so torch decides.

    On a GPU this turns cuDNN's attention off. It plans anew for each shape, and our batches come in many shapes.
    """
    if not torch.cuda.is_available():
        return torch.device("cpu")
    torch.backends.cuda.enable_cudnn_sdp(False)
    return torch.device("cuda")


def pretrained(loader: Any, name: str, **options: Any) -> Any:
    """Load a model's weights. By default, transformers would download kernels from the hub and run them."""
    return loader.from_pretrained(name, use_kernels=False, **options)


def dtype(precision: str) -> torch.dtype:
    """`auto` is bf16 only where the hardware has it: emulated bf16 is several times slower than fp32."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if precision == "bf16" or (precision == "auto" and native) else torch.float32


def generator_class(config: transformers.PretrainedConfig) -> Any:
    """A model that also reads images, such as Mistral 3, may have no class for text alone."""
    if config.is_encoder_decoder:
        return transformers.AutoModelForSeq2SeqLM
    is_causal = type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    return transformers.AutoModelForCausalLM if is_causal else transformers.AutoModelForImageTextToText


def read_config(name: str, setting: str, hint: str = ENDPOINT_HINT) -> transformers.PretrainedConfig:
    silence()
    with explained(name, setting, hint):
        return transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)


def load_masked(name: str, precision: str) -> tuple[Any, Any]:
    """A masked language model on its device, and its tokenizer."""
    silence()
    model = pretrained(transformers.AutoModelForMaskedLM, name := located(name), dtype=dtype(precision))
    return model.to(device()).eval(), transformers.AutoTokenizer.from_pretrained(name)


def size(config: transformers.PretrainedConfig) -> int:
    """Count a model's parameters without its head, and without reading any weights."""
    with init_empty_weights():
        return transformers.AutoModel.from_config(config).num_parameters()


def layer_configs(config: transformers.PretrainedConfig) -> list[transformers.PretrainedConfig]:
    """The settings of each layer that reads text. In some models, such as Gemma 4, they differ from layer to layer."""
    text = config.get_text_config()
    if getattr(text, "is_heterogeneous", False):
        return list(text.per_layer_config)
    return [text] * getattr(text, "num_hidden_layers", 1)


def writes_text(config: transformers.PretrainedConfig) -> bool:
    endings = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")
    return any(each.endswith(endings) for each in config.architectures or ())


def revision(name: str) -> object:
    """What identifies a model's current files: the path of its commit in the hub cache, or a folder's file stamps."""
    if not (folder := Path(name)).is_dir():
        return str(huggingface_hub.try_to_load_from_cache(name, "config.json"))
    return sorted(
        (each.name, each.stat().st_size, each.stat().st_mtime_ns) for each in folder.iterdir() if each.is_file()
    )


def is_adapter(name: str) -> bool:
    """Whether a folder or a hub id holds an adapter in peft's form."""
    silence()
    with explained(name, "model.name or founders"):
        return transformers.utils.find_adapter_config_file(name) is not None


def fetch(name: str, setting: str, masked: bool = False) -> None:
    """Download a model if it is missing, and check that it is the right kind."""
    config = read_config(name, setting)
    if masked:
        kind, suits = "masked language model", type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    else:
        kind, suits = "text generation model", writes_text(config)
    if not suits:
        raise InputError(f"{setting}: expected a {kind}, but {name!r} is a {config.model_type} model of another kind.")
    download(name, setting)


def may_be_had(name: str) -> bool:
    """Whether the weights are available. Offline they must be cached, and a dry run caches only the configuration."""
    if Path(name).is_dir() or not huggingface_hub.is_offline_mode():
        return True
    return any(isinstance(huggingface_hub.try_to_load_from_cache(name, each), str) for each in (WEIGHTS, INDEX))


def download(name: str, setting: str) -> None:
    """Fetch a model's weights by the names of their files, since a mirror of the hub may be unable to list them."""
    if Path(name).is_dir() or huggingface_hub.is_offline_mode():
        return
    optional = partial(transformers.utils.cached_file, name, _raise_exceptions_for_missing_entries=False)
    with explained(name, setting):
        if not optional(WEIGHTS) and (index := optional(INDEX)):
            for shard in set(json.loads(Path(index).read_bytes())["weight_map"].values()):
                transformers.utils.cached_file(name, shard)


@contextmanager
def explained(name: str, setting: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"{setting}: cannot load {name!r}. {str(error).splitlines()[0]}\n"
            f"Give a Hugging Face id or a model's folder.{hint}"
        ) from error
