"""The user's own functions, which a spec names as `module:function`."""

import os
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from evoray.errors import InputError


def tried(name: str, trial: Callable[[Any], object], expected: str) -> Callable[..., float]:
    """Import a function, and give it a trial before anything costly starts."""
    # A command, unlike a script, does not look for modules where it was started.
    if os.getcwd() not in sys.path:  # noqa: PTH109
        sys.path.append(os.getcwd())  # noqa: PTH109
    try:
        function = pkgutil.resolve_name(name)
        trial(function)
    except Exception as error:
        raise InputError(
            f"objectives: {name} failed with {type(error).__name__}: {error}\nExpected a function from {expected}."
        ) from error
    return function
