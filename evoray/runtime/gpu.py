"""What torch can use of this machine's GPUs, and why it cannot use them."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

NVIDIA, DISPLAY = "0x10de", "0x03"
"""NVIDIA's number on the PCI bus, and the class of its GPUs."""


@dataclass(frozen=True)
class Gpus:
    free: tuple[float, ...] = ()
    """The free bytes of each GPU that torch can use."""
    fault: str | None = None
    """If torch can use none, the cause and its fix."""
    is_installed: bool = False
    """Whether the machine has a GPU, whether or not its driver works. Ray's GPUs may be only logical ones."""


def usable_gpus() -> Gpus:
    import torch

    if not torch.version.cuda:
        return Gpus((), f"torch {torch.__version__} is built without CUDA. Install a CUDA build.", is_installed())
    try:
        # With too old a driver, torch counts the GPUs and fails only here.
        torch.cuda.init()
        return Gpus(tuple(torch.cuda.mem_get_info(gpu)[0] for gpu in range(torch.cuda.device_count())), None, True)
    except RuntimeError as error:
        cause = f"torch is built for CUDA {torch.version.cuda}, and says: {str(error).splitlines()[0]}"
        remedy = "CUDA 13 needs NVIDIA's driver 580 or later. Update it, or install a torch for an older CUDA."
        return Gpus((), f"{cause}\n{remedy} In a container, put its libraries on LD_LIBRARY_PATH.", is_installed())


def free_memory() -> tuple[float, ...]:
    """The free bytes of each usable GPU. A subprocess measures, since a CUDA context never releases its memory."""
    code = f"from {__name__} import usable_gpus; print(list(usable_gpus().free))"
    lines = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False
    ).stdout.splitlines()
    return tuple(json.loads(lines[-1])) if lines else ()


def is_installed() -> bool:
    kinds = ((each / "vendor", each / "class") for each in Path("/sys/bus/pci/devices").glob("*"))
    return any(vendor.read_text().startswith(NVIDIA) and kind.read_text().startswith(DISPLAY) for vendor, kind in kinds)
