"""How a model reaches an actor: by its hub id, or as a copy of its folder on the driver's machine."""

import os
from pathlib import Path

DRIVER_NODE = "EVORAY_DRIVER_NODE"
"""The environment variable that tells an actor which node the spec's paths are on."""


def located(name: str) -> str:
    """The name under which this process can load a model that the driver calls `name`."""
    if DRIVER_NODE not in os.environ or not Path(name).is_absolute():
        return name
    from evoray.runtime.folders import from_node

    return from_node(os.environ[DRIVER_NODE], name)
