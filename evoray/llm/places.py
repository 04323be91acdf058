"""Where a model is on this machine. An actor may share no disk with the driver, whose paths the spec holds."""

from collections.abc import Callable
from pathlib import Path

courier: Callable[[str], str] | None = None
"""In an actor: from a folder of the driver's to the same files here."""


def located(name: str) -> str:
    return courier(name) if courier and Path(name).is_absolute() else name
