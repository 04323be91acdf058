"""The user's functions are sent to the actors by value, since the actors may not have their files."""

import inspect
import sys
from collections.abc import Callable, Iterable
from types import ModuleType

import cloudpickle
import ray.cloudpickle

from evoray.errors import InputError
from evoray.spec.functions import home_of


def carry_code(functions: Iterable[Callable[..., object]]) -> None:
    """Have Ray send the functions by value, along with whatever they use from modules in the same folder."""
    _by_value(ray.cloudpickle, functions := list(functions), functions)


def packed(holder: object, function: Callable[..., object]) -> bytes:
    """An object that holds a user's function, for a process that does not import Ray."""
    return _by_value(cloudpickle, [function], holder)


def _by_value(pickler: ModuleType, functions: Iterable[Callable[..., object]], whole: object) -> bytes:
    homes = (inspect.getmodule(getattr(function, "func", function)) for function in functions)
    roots = {home_of(module) for module in homes if module} - {None}
    for module in list(sys.modules.values()):
        if roots and isinstance(module, ModuleType) and home_of(module) in roots:
            pickler.register_pickle_by_value(module)
    try:
        return pickler.dumps(whole)
    except Exception as error:
        raise InputError(
            f"Your code cannot be sent to the actors: {error}\n"
            "It uses an object such as a client, a lock or an open file. Create it inside the function."
        ) from error
