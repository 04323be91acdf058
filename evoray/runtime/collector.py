"""torch and transformers create a million permanent objects. Garbage collection is a third of their import time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_is_own_process = False


def own_this_process() -> None:
    """Mark this process as evoray's own. It has no user objects to collect, so all objects may be frozen."""
    global _is_own_process
    _is_own_process = True


@contextmanager
def lasting_objects() -> Iterator[None]:
    """Pause garbage collection in this block. In a process of evoray's own, then freeze all objects that exist."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if _is_own_process:
            gc.freeze()
        if was_enabled:
            gc.enable()
