"""Finding a transformers model, and what it needs from the hardware."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers
from accelerate import init_empty_weights
from safetensors import SafetensorError

from evoray.errors import InputError

FILES = ["model*.safetensors", "*.json", "*.jinja", "*.model", "*.txt"]
ACTIVATIONS = 0.3 * 2**30
"""A rough allowance for one batch, beside the part that grows with the model."""


def silence() -> None:
    """Keep load reports, progress bars and deprecation notes off the screen."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    warnings.filterwarnings("ignore", message=".*past_key_values", category=FutureWarning)


def device() -> torch.device:
    # Ray's GPUs may be logical ones, so torch decides.
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def dtype(precision: str) -> torch.dtype:
    """`auto` is bf16 only where the hardware has it: emulated bf16 is several times slower than fp32."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    return torch.bfloat16 if precision == "bf16" or (precision == "auto" and native) else torch.float32


def generator_class(config: transformers.PretrainedConfig) -> Any:
    return transformers.AutoModelForSeq2SeqLM if config.is_encoder_decoder else transformers.AutoModelForCausalLM


def fetch(name: str, setting: str, masked: bool = False) -> int:
    """Download a model unless it is here, check that it is of the needed kind, and count its parameters."""
    silence()
    with explained(name, setting, " A model behind an endpoint needs its base_url too."):
        config = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
    if masked:
        kind, suits = "masked language model", type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    else:
        endings = ("ForCausalLM", "ForConditionalGeneration", "LMHeadModel")
        kind, suits = "model that writes text", any(each.endswith(endings) for each in config.architectures or ())
    if not suits:
        raise InputError(f"{setting}: expected a {kind}, but {name!r} is a {config.model_type} model that is none.")
    download(name, setting)
    with explained(name, setting), init_empty_weights():
        model = (transformers.AutoModelForMaskedLM if masked else generator_class(config)).from_config(config)
    return model.num_parameters()


def download(name: str, setting: str) -> None:
    if not Path(name).is_dir() and not huggingface_hub.is_offline_mode():
        with explained(name, setting):
            huggingface_hub.snapshot_download(name, allow_patterns=FILES, ignore_patterns=["*/*"])


@contextmanager
def explained(name: str, setting: str, hint: str = "") -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise InputError(
            f"{setting}: cannot load {name!r}. {str(error).splitlines()[0]}\n"
            f"Give a Hugging Face id or a model's folder.{hint}"
        ) from error


def memory(parameters: int, precision: str, trained: bool = False) -> float:
    """Estimated bytes. `auto` counts as fp32 unless this machine's own GPU has bf16, since the actors' may lack it."""
    half = precision == "bf16" or (torch.cuda.is_available() and dtype(precision) == torch.bfloat16)
    inference = 1.2 * parameters * (2 if half else 4) + ACTIVATIONS
    # Weights, gradients and Adam's two moments, all in fp32, and the activations kept for the backward pass.
    return inference + (16 * parameters + 3 * ACTIVATIONS if trained else 0)
