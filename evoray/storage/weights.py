"""Weights in a run folder: a folder for each individual, and in it a safetensors file for each layer."""

import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from evoray.errors import InputError
from evoray.storage.files import write_files
from evoray.storage.folder import WEIGHTS

Layer = Mapping[str, NDArray[np.float32]]
BASE = "base"
"""A whole model with its tokenizer, which supplies the tensors that do not evolve."""


def path_of(key: str) -> str:
    return f"{WEIGHTS}/{key}"


def write_layers(folder: Path, layers: Iterable[Layer], count: int) -> None:
    """Write an individual's layers, with only one of them in memory at a time."""
    for number, layer in enumerate(layers, start=1):
        write_files(folder, {_file(number, count): safetensors.numpy.save(dict(layer))})


def count_layers(folder: Path) -> int:
    return max((int(path.stem.rpartition("-")[2]) for path in folder.glob("*-of-*.safetensors")), default=1)


def read_layers(folder: Path) -> Iterator[Layer]:
    count = count_layers(folder)
    for path in (folder / _file(number, count) for number in range(1, count + 1)):
        try:
            yield safetensors.numpy.load_file(path)
        except (OSError, safetensors.SafetensorError) as error:
            raise InputError(f"{path} is missing or damaged, and the run needs it: {error}") from error


def _file(number: int, count: int) -> str:
    return f"layer-{number}-of-{count}.safetensors"


def prune(run: Path, keep: Collection[str]) -> None:
    for folder in (run / WEIGHTS).iterdir():
        if folder.is_dir() and folder.name not in (BASE, *keep):
            shutil.rmtree(folder)
