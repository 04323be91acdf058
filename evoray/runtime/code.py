"""The user's functions are sent to the actors by value, since the actors may not have their files."""

import inspect
import sys
from collections.abc import Callable, Iterable
from types import ModuleType

from ray import cloudpickle

from evoray.errors import InputError
from evoray.spec.functions import home_of


def carry_code(functions: Iterable[Callable[..., object]]) -> None:
    """Have Ray send the functions by value, along with whatever they use from modules in the same folder."""
    functions = list(functions)
    homes = (inspect.getmodule(getattr(function, "func", function)) for function in functions)
    roots = {home_of(module) for module in homes if module} - {None}
    for module in list(sys.modules.values()):
        if roots and isinstance(module, ModuleType) and home_of(module) in roots:
            cloudpickle.register_pickle_by_value(module)
    try:
        cloudpickle.dumps(functions)
    except Exception as error:
        raise InputError(
            f"Your code cannot be sent to the actors: {error}\n"
            "It uses an object such as a client, a lock or an open file. Create it inside the function."
        ) from error
