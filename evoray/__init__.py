"""Evolve prompts and Transformer weights against several objectives on Ray, and get the Pareto front."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evoray import recipes
from evoray.errors import InputError, RunError

if TYPE_CHECKING:
    from evoray.api import evaluate, export, load, optimize, pretrain, resume, run, show, train
    from evoray.methods.custom.problem import Problem
    from evoray.storage.result import Member, Result

__all__ = ["InputError", "Member", "Problem", "Result", "RunError"]
__all__ += ["evaluate", "export", "load", "optimize", "pretrain", "recipes", "resume", "run", "show", "train"]

_HOMES = {"Member": "storage.result", "Problem": "methods.custom.problem", "Result": "storage.result"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `evoray --help` and each actor load only what they need."""
    if name not in __all__:
        raise AttributeError(f"module 'evoray' has no attribute {name!r}")
    return getattr(import_module(f"evoray.{_HOMES.get(name, 'api')}"), name)
