"""Telling the user which key goes to which server."""

import os
from collections.abc import Iterable

from evoray.spec.text import Model


def key_lines(models: Iterable[Model]) -> list[str]:
    """A line for each URL. It names the variable, and never shows the key."""
    return list(dict.fromkeys(_line(model) for model in models if model.base_url))


def _line(model: Model) -> str:
    if not (variable := model.key_variable):
        return f"Key: none goes to {model.base_url}. If it needs one, name its variable with api_key_env."
    if not os.environ.get(variable, "").strip():
        return f"Key: {variable} is not set, so none goes to {model.base_url}."
    return f"Key: that in {variable} goes to {model.base_url}."
