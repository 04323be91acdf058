"""The user's own functions travel to the actors as code, since those may not have their files."""

import inspect
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType

from ray import cloudpickle

from evoray.errors import InputError


def carry_code(functions: Iterable[Callable[..., object]]) -> None:
    """Have Ray send the functions by value, with whatever they use of the modules that lie beside theirs."""
    functions = list(functions)
    homes = (inspect.getmodule(getattr(function, "func", function)) for function in functions)
    roots = {_root(module) for module in homes if module} - {None}
    for module in list(sys.modules.values()):
        if roots and isinstance(module, ModuleType) and _root(module) in roots:
            cloudpickle.register_pickle_by_value(module)
    try:
        cloudpickle.dumps(functions)
    except Exception as error:
        raise InputError(
            f"Your code cannot be sent to the actors: {error}\n"
            "It uses an object such as a client, a lock or an open file. Make that inside the function."
        ) from error


def _root(module: ModuleType) -> Path | None:
    """The folder from which a module of the user's was imported. One that is installed has none."""
    names = vars(module).get("__name__", "").split(".")
    path = Path(vars(module).get("__file__") or ("notebook.py" if names == ["__main__"] else ""))
    installed = names[0] in {*sys.stdlib_module_names, "evoray"} or {"site-packages", "dist-packages"} & {*path.parts}
    if installed or path.suffix != ".py" or sys.modules.get(".".join(names)) is not module:
        return None
    parents = path.absolute().parents
    return parents[min(len(names) - (path.stem != "__init__"), len(parents) - 1)]
