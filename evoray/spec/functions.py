"""The user's own functions and classes, which a spec names as `module:function`."""

import os
import pkgutil
import sys
from collections.abc import Callable
from functools import partial
from inspect import iscode
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any

from pydantic import BeforeValidator

from evoray.errors import InputError
from evoray.search.candidates import digest
from evoray.spec.fields import Text

_passed_in: dict[str, Callable[..., Any]] = {}
"""Functions passed from Python in place of their names. A notebook's or a local one could not be imported."""


def name_of(value: Any) -> Any:
    if not callable(value):
        return value
    named = getattr(value, "func", value)
    name = f"{getattr(named, '__module__', '')}:{getattr(named, '__qualname__', type(named).__qualname__)}"
    # Lambdas share a name, as do partials of one function. A digest distinguishes them and hides the arguments.
    if isinstance(value, partial):
        name += f"<{digest(repr(value.args), repr(value.keywords))[:6]}>"
    elif name.endswith("<lambda>"):
        code = value.__code__
        name += digest(code.co_code.hex(), code.co_names, [repr(c) for c in code.co_consts if not iscode(c)])[:6]
    _passed_in[name] = value
    return name


Function = Annotated[Text, BeforeValidator(name_of)]


def imported(name: str, key: str) -> Callable[..., Any]:
    # A command, unlike a script, does not look for modules where it was started.
    if os.getcwd() not in sys.path:  # noqa: PTH109
        sys.path.append(os.getcwd())  # noqa: PTH109
    try:
        return _passed_in[name] if name in _passed_in else pkgutil.resolve_name(name)
    except Exception as error:
        again = f"Pass it again, as in evoray.resume(DIR, {{{key!r}: ...}})."
        remedy = again if "__main__" in name or "<" in name else "Expected module:function."
        raise InputError(f"{key}: {name} failed with {type(error).__name__}: {error}\n{remedy}") from error


def tried(name: str, trial: Callable[[Any], object], expected: str) -> Callable[..., float]:
    """Import an objective, and call it once before anything expensive starts."""
    function = imported(name, "objectives")
    try:
        trial(function)
    except Exception as error:
        raise InputError(
            f"objectives: {name} failed with {type(error).__name__}: {error}\nExpected a function from {expected}."
        ) from error
    return function


def is_installed(package: str, path: Path) -> bool:
    return package in {*sys.stdlib_module_names, "evoray"} or bool({"site-packages", "dist-packages"} & {*path.parts})


def home_of(module: ModuleType) -> Path | None:
    """The folder from which a user's module was imported, or None for an installed module."""
    names = vars(module).get("__name__", "").split(".")
    path = Path(vars(module).get("__file__") or ("notebook.py" if names == ["__main__"] else ""))
    if is_installed(names[0], path) or path.suffix != ".py" or sys.modules.get(".".join(names)) is not module:
        return None
    parents = path.absolute().parents
    return parents[min(len(names) - (path.stem != "__init__"), len(parents) - 1)]
