"""Evolve prompts and Transformer weights against several objectives on Ray, and get the Pareto front."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evoray import recipes
from evoray.errors import InputError, RunError

if TYPE_CHECKING:
    from evoray.api import evaluate, export, load, pretrain, resume, run, train
    from evoray.report.summary import show
    from evoray.runs.result import Member, Result
    from evoray.search.custom import Problem

__all__ = [
    "InputError",
    "Member",
    "Problem",
    "Result",
    "RunError",
    "evaluate",
    "export",
    "load",
    "pretrain",
    "recipes",
    "resume",
    "run",
    "show",
    "train",
]

_HOMES = {"Member": "runs.result", "Problem": "search.custom", "Result": "runs.result", "show": "report.summary"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `evoray --help` and each actor load only what they need."""
    if name not in __all__:
        raise AttributeError(f"module 'evoray' has no attribute {name!r}")
    return getattr(import_module(f"evoray.{_HOMES.get(name, 'api')}"), name)
