"""From a recipe, a YAML file or a mapping to the checked spec of a registered method."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from evoray.engine.definition import Definition
from evoray.errors import InputError
from evoray.methods import DEFAULT_METHOD, METHODS
from evoray.spec.common import Spec
from evoray.spec.reading import Source, keys, merged, read_settings, values_in, with_prompt_files


def definition_of(method: str) -> Definition[Any]:
    if method not in METHODS:
        raise InputError(f"method: expected one of {', '.join(METHODS)}, but found {method!r}.")
    return import_module(f"evoray.methods.{method}.definition").DEFINITION


def read_spec(source: Source, overrides: Mapping[str, Any] | None = None) -> Any:
    """Read a spec as a user gives it. An instruction may be a file's name, and a method's name is an empty spec."""
    values = values_in(source, METHODS)
    return recorded_spec(values if "instructions" in (overrides or {}) else with_prompt_files(values), overrides)


def recorded_spec(source: Source, overrides: Mapping[str, Any] | None = None) -> Any:
    """Read a spec that evoray has written down, whose instructions are texts whatever they look like."""
    values, overrides = values_in(source, METHODS), with_prompt_files(overrides or {})
    kind: type[Spec] = definition_of(str({**values, **overrides}.get("method") or DEFAULT_METHOD)).spec
    return read_settings(kind, merged(merged({}, values, kind), overrides, kind), _methods_with)


def _methods_with(key: str) -> list[str]:
    return [method for method in METHODS if key in keys(definition_of(method).spec)]
