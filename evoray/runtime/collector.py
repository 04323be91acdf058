"""torch and transformers make a million objects that never die. A third of their import is a search for cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_own_process = False


def own_this_process() -> None:
    """The command and the actors say so, since they have no user's objects that might have to be collected later."""
    global _is_own_process
    _is_own_process = True


@contextmanager
def lasting_objects() -> Iterator[None]:
    """The collector rests meanwhile. In a process of evoray's own, it never looks at what is there by the end."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if _is_own_process:
            gc.freeze()
        if was_enabled:
            gc.enable()
