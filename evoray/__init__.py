"""Evolve prompts against several objectives on Ray, and get the Pareto front."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evoray import recipes
from evoray.errors import InputError, RunError

if TYPE_CHECKING:
    from evoray.api import load, resume, run
    from evoray.report.summary import show
    from evoray.runs.result import Member, Result

__all__ = ["InputError", "Member", "Result", "RunError", "load", "recipes", "resume", "run", "show"]

_HOMES = {"load": "api", "resume": "api", "run": "api", "show": "report.summary"}
_HOMES |= {"Member": "runs.result", "Result": "runs.result"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `evoray --help` and each actor load only what they need."""
    if name not in _HOMES:
        raise AttributeError(f"module 'evoray' has no attribute {name!r}")
    return getattr(import_module(f"evoray.{_HOMES[name]}"), name)
